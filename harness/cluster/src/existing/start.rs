//! Connects to the user's cluster, and gives the trial a mirror of only its own part.

use std::{
    collections::BTreeMap,
    fs::File,
    path::Path,
    sync::{Arc, Mutex, Once},
};

use anyhow::{Result, bail, ensure};
use driftsim_core::{
    object::{Object, text},
    plan::Plan,
    recording::{Actor, Fidelity, Verb},
};
use driftsim_host::{clock::Clock, process::Workspace, programs::Programs, runtime::runtime};
use http::Method;

use super::{
    Upstream,
    gateway::{ClusterGateway, GatewayState},
    remove,
    resource_path::ResourcePath,
    scope::TrialScope,
    writes::{AuditEntry, Writes},
};
use crate::{
    access::Access,
    api::{Api, Resource},
    authority::Authority,
    credentials::{AUDIT_LOG, Tokens},
    mirror::{Mirror, Notice},
    simulation::Simulation,
    state_file::{Record, StateFile},
    worker::Worker,
};

/// A trial's part of the user's cluster. Dropping it deletes what the trial made.
pub struct ExistingCluster {
    worker: Worker,
    filter: Arc<ChangeFilter>,
    gateway: ClusterGateway,
    cleaned_up: Once,
}

/// Passes the trial's part of the whole cluster's changes on to the trial's mirror.
struct ChangeFilter {
    /// The mirror of the whole cluster.
    whole: Mirror,
    proxy: Arc<GatewayState>,
    api: Api,
    /// The resources that have been looked up, by group and kind. The lock also keeps two passes from crossing.
    resources: Mutex<BTreeMap<(String, String), Resource>>,
}

impl ExistingCluster {
    pub fn start(programs: &Programs, kubeconfig: &Path, context: &str, plan: &Plan) -> Result<(Self, Access)> {
        let upstream = Upstream::connect(kubeconfig, context)?;
        let (code, answer) = runtime().block_on(upstream.ask(Method::GET, "/api/v1/namespaces?limit=1", None))?;
        ensure!(code == 200, "context {context} needs an administrator's rights: {}", text(&answer["message"]));

        let workspace = Workspace::new()?;
        let authority = Authority::new()?;
        let tokens = Tokens::new()?;
        let record = Record::Existing { kubeconfig: std::path::absolute(kubeconfig)?, context: context.into() };
        let proxy = Arc::new(GatewayState {
            upstream,
            tokens: tokens.0.clone(),
            scope: Mutex::default(),
            writes: Writes::new(File::options().append(true).open(workspace.write(AUDIT_LOG, "")?)?),
            state: StateFile::create(programs.cache(), &record)?,
            foreign_write: Default::default(),
        });
        let gateway = ClusterGateway::listen(proxy.clone(), &authority.issue(vec!["127.0.0.1".into()])?)?;
        let apis = tokens.connect(&workspace, &authority.pem(), gateway.port)?;
        let api = apis[&Actor::Harness].clone();
        let version = api.server_version()?;
        let whole = Mirror::start(&api).inspect_err(|_| proxy.state.close())?;
        *proxy.scope.lock().unwrap() = TrialScope::new(&whole.all(), plan.namespaces.values().map(String::as_str));

        let filter =
            Arc::new(ChangeFilter { whole: whole.clone(), proxy, api: api.clone(), resources: Mutex::default() });
        let for_barrier = filter.clone();
        let for_worker = filter.clone();
        let view = Mirror::view(&api, move |view| for_barrier.whole.barrier().and_then(|()| for_barrier.pass(view)));
        filter.pass(&view)?;
        let simulation = Simulation::new(
            Clock::from_env()?,
            Fidelity::RealPods,
            false,
            apis[&Actor::Kubernetes].clone(),
            view.clone(),
            authority,
        );
        let worker = Worker::on_change("the filter of the cluster's changes", &whole, move || for_worker.pass(&view));
        let existing = Self { worker, filter, gateway, cleaned_up: Once::new() };
        let programs = [("kube-apiserver".into(), version.clone())].into();
        Ok((existing, Access { apis, version, programs, simulation, workspace }))
    }

    /// Fails if the gateway has stopped, or has refused a write to an object that is not the trial's.
    pub fn ensure_running(&self) -> Result<()> {
        if let Some(foreign_write) = self.filter.proxy.foreign_write.get() {
            bail!("{foreign_write}");
        }
        self.gateway.ensure_running().and_then(|()| self.worker.ensure_running())
    }

    /// Returns the objects that the trial did not make.
    pub fn foreign_objects(&self) -> Vec<Object> {
        let mut objects = self.filter.whole.all();
        let scope = self.filter.proxy.scope.lock().unwrap();
        objects.retain(|object| !scope.has_claimed(object));
        objects
    }

    /// Returns the new Events of the whole cluster.
    pub fn take_events(&self) -> Vec<Object> {
        self.filter.whole.take_events()
    }

    /// Deletes what the trial made, and returns a line on each object that stays. Only the first call does anything.
    pub fn clean_up(&self) -> Vec<String> {
        let mut left = Vec::new();
        let proxy = &self.filter.proxy;
        self.cleaned_up.call_once(|| {
            left = remove(&proxy.upstream, &proxy.state).unwrap_or_else(|error| vec![format!("{error:#}")]);
            match left.is_empty() {
                true => proxy.state.close(),
                false => left.push("`driftsim clean --allow-changes` removes the rest".into()),
            }
        });
        left
    }
}

impl Drop for ExistingCluster {
    fn drop(&mut self) {
        for line in self.clean_up() {
            driftsim_host::stderr::say(format!("warning: {line}"));
        }
        self.filter.whole.stop();
    }
}

impl ChangeFilter {
    /// Feeds the trial's new changes to `view`, and logs the writes that were made from inside the cluster.
    fn pass(&self, view: &Mirror) -> Result<()> {
        let mut resources = self.resources.lock().unwrap();
        let mut path_for = |object: &Object| {
            let kind = (object.group().into(), object.kind().into());
            if !resources.contains_key(&kind) {
                let found = self.api.resource(object.group(), None, object.kind()).ok().flatten()?;
                resources.insert(kind.clone(), found);
            }
            ResourcePath::parse(&resources[&kind].object_path(object.namespace(), object.name()))
        };
        let mut changes = Vec::new();
        let mut adopted = Vec::new();
        for notice in self.whole.take_notices() {
            match notice {
                Notice::Change(verb, object) => changes.push((verb, object)),
                gap => view.feed(gap),
            }
        }
        let seen = self.proxy.scope.lock().unwrap().sift(changes, |object| adopted.push(object.clone()));
        // Every other adopted object goes with its namespace, its owner or its CRD.
        let stands_alone = |object: &&Object| {
            let key = object.key();
            key.is_webhook_configuration() || key.is_api_service() || key.is("", "PersistentVolumeClaim")
        };
        for (object, target) in
            adopted.iter().filter(stands_alone).filter_map(|object| Some((object, path_for(object)?)))
        {
            self.proxy.state.add(&Record::Made {
                path: target.path_of(object.name()),
                uid: object.uid().into(),
                by_user: false,
            })?;
        }
        for (change, object) in seen {
            let previous = view.get(&object.key()).filter(|_| change != Verb::Added);
            let (verb, code) = if change == Verb::Added { ("create", 201) } else { ("update", 200) };
            for (actor, agent) in self.proxy.writes.inside_writers(previous.as_ref(), &object) {
                let Some(target) = path_for(&object) else { continue };
                self.proxy.writes.log(AuditEntry {
                    actor,
                    verb,
                    target: &target,
                    name: object.name(),
                    query: "",
                    agent,
                    code,
                    message: "",
                })?;
            }
            view.feed(Notice::Change(change, object));
        }
        Ok(())
    }
}
