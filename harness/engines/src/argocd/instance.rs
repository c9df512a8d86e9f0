//! A running Argo CD, and access to its Applications.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use driftsim_cluster::{Cluster, api::Write};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Actor,
};
use driftsim_host::{clock::Wait, process::pause};
use serde_json::{Value, json};

use super::{
    application::{self, end_back_off, request_refresh},
    hold::end_hold,
    parameters::Parameters,
    servers::{ServerBinaries, Servers},
    settings::{self, ArgoCdConfig, NAMESPACE},
    status::App,
};

pub(super) const WRITE: Write = Write::by("driftsim");

/// Argo CD's processes on one cluster, with the `argocd-cm` that they run with.
pub(super) struct Instance {
    pub servers: Servers,
    pub cluster: Arc<Cluster>,
    config: ArgoCdConfig,
    parameters: Parameters,
    /// The name and the generation of each stand-in CRD that was there when the controller was last configured.
    known_stand_ins: Vec<(String, Option<u64>)>,
}

impl Instance {
    pub fn start(
        cluster: Arc<Cluster>,
        binaries: &ServerBinaries,
        config: ArgoCdConfig,
        parameters: Parameters,
    ) -> Result<Self> {
        let servers = std::thread::scope(|scope| {
            let servers = scope.spawn(|| Servers::start(&cluster, binaries));
            create_own_objects(&cluster).and(servers.join().expect("starting a program does not panic"))
        })?;
        let mut instance =
            Self { servers, cluster, config: ArgoCdConfig::new(), parameters, known_stand_ins: Vec::new() };
        instance.configure(config)?;
        Ok(instance)
    }

    pub fn config(&self) -> &ArgoCdConfig {
        &self.config
    }

    /// Leaves the controller running with `config`. It is restarted for a change, since nothing tells when it has read one.
    ///
    /// It is also restarted for a new stand-in CRD. Of a CRD that comes while it runs, Argo CD tells charts late or not at
    /// all, and never under the right kind. The user's has long known the real one.
    pub fn configure(&mut self, config: ArgoCdConfig) -> Result<()> {
        let objects = self.cluster.mirror().snapshot();
        let crds = objects.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        let stand_ins = crds.filter(|crd| crd.label(driftsim_cluster::STAND_IN).is_some());
        let stand_ins =
            Vec::from_iter(stand_ins.map(|crd| (crd.name().to_string(), crd["metadata"]["generation"].as_u64())));
        if stand_ins != self.known_stand_ins {
            self.servers.kill_controller();
            self.known_stand_ins = stand_ins;
        }
        if config != self.config {
            self.servers.kill_controller();
            let map = settings::object("ConfigMap", "argocd-cm", json!({"data": config}));
            self.cluster.api(Actor::Harness).apply(&map, true, WRITE)?.context("cannot write argocd-cm")?;
            self.config = config;
        }
        self.start_controller()
    }

    /// Returns the Application as the API server has it now.
    pub fn get(&self, name: &str) -> Result<Option<App>> {
        Ok(self.cluster.api(Actor::Harness).get(&application::key(name))?.map(App))
    }

    /// Changes the Application in one write, based on its latest state. `None` if there is none.
    pub fn try_edit(&self, name: &str, change: impl Fn(&mut Value)) -> Result<Option<App>> {
        let deadline = self.cluster.clock().start(Wait::ArgoCdAnswer);
        while let Some(app) = self.get(name)? {
            let mut value = app.0.to_value();
            end_hold(&mut value);
            change(&mut value);
            self.parameters.conceal(&mut value["spec"])?;
            match self.cluster.api(Actor::Harness).replace(&value, WRITE)? {
                Err(refusal) if [404, 409].contains(&refusal.code) && !deadline.has_expired() => {
                    pause(Duration::from_millis(5))?;
                }
                reply => return Ok(Some(App(reply.with_context(|| format!("cannot edit Application {name}"))?))),
            }
        }
        Ok(None)
    }

    pub fn edit(&self, name: &str, change: impl Fn(&mut Value)) -> Result<App> {
        self.try_edit(name, change)?.with_context(|| format!("Application {name} is gone"))
    }

    fn edit_or_create(&self, name: &str, change: impl Fn(&mut Value)) -> Result<App> {
        if let Some(app) = self.try_edit(name, &change)? {
            return Ok(app);
        }
        let mut value = application::blank(name);
        change(&mut value);
        self.parameters.conceal(&mut value["spec"])?;
        let created = self.cluster.api(Actor::Harness).create(&value, WRITE)?;
        Ok(App(created.with_context(|| format!("cannot create Application {name}"))?))
    }

    /// The latest state that the mirror has seen, but none older than `since`.
    pub fn latest(&self, since: &App) -> App {
        let seen = self.cluster.mirror().get(&since.0.key());
        seen.filter(|app| app.resource_version() >= since.0.resource_version()).map_or_else(|| since.clone(), App)
    }

    /// Makes `change` and asks for a comparison, creating the Application if need be. Argo CD may then self-heal once.
    pub fn refresh(&self, name: &str, change: impl Fn(&mut Value)) -> Result<App> {
        self.edit_or_create(name, |app| {
            change(app);
            end_back_off(app);
            request_refresh(app);
        })
    }

    /// Does what `argocd app terminate-op` does, and waits until the operation has ended.
    pub fn terminate(&self, app: &App) -> Result<()> {
        let has_started = |app: &App| !app.is_operating() || app.operation().is_object();
        self.wait_until("start the sync of", app, has_started)?;
        let written = self.edit(app.0.name(), |app| {
            if app["operation"].is_object() {
                app["status"]["operationState"]["phase"] = "Terminating".into();
            }
        })?;
        self.wait_until("terminate the sync of", &written, |app| !app.is_operating()).map(drop)
    }

    /// Returns the first state from `since` on that `holds`. Argo CD must get to `what` whatever the chart holds, so the
    /// end of the wait is an error of the engine.
    pub fn wait_until(&self, what: &str, since: &App, holds: impl Fn(&App) -> bool) -> Result<App> {
        let limit = self.cluster.clock().duration(Wait::ArgoCdAnswer);
        let reached = self.cluster.mirror().wait_for(limit, || {
            self.ensure_running()?;
            Ok(Some(self.latest(since)).filter(&holds))
        })?;
        reached.with_context(|| {
            let app = self.latest(since);
            format!("waited {} s for Argo CD to {what} {}; {}", limit.as_secs(), app.0.key(), app.last_words())
        })
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.cluster.ensure_running()?;
        self.servers.ensure_running()
    }
}

/// Creates Argo CD's CRDs, its namespace and its own objects, unless an earlier version has.
fn create_own_objects(cluster: &Cluster) -> Result<()> {
    let api = cluster.api(Actor::Harness);
    if cluster.mirror().get(&ObjectKey::new("", "Namespace", None, NAMESPACE)).is_some() {
        return Ok(());
    }
    let mut crds = Vec::from(settings::KINDS.map(|kind| Object::from(settings::crd(kind))));
    // A repository has brought stricter CRDs of its own.
    crds.retain(|crd| cluster.mirror().get(&crd.key()).is_none());
    for crd in &crds {
        api.create(crd, WRITE)?.context("cannot create Argo CD's CRDs")?;
    }
    cluster.await_served(api, &crds)?;
    for object in settings::fixed_objects() {
        api.create(&object, WRITE)?.context("cannot create Argo CD's own objects")?;
    }
    Ok(())
}
