//! Flux at work on one cluster, and the requests that can be made of it.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use driftsim_cluster::{
    Cluster,
    api::{Api, Patch, Reply, Write},
};
use driftsim_core::{
    object::Object,
    recording::{Actor, Declared, Simulated},
    stored_release::StoredRelease,
};
use driftsim_host::{
    clock::Wait,
    process::Network,
    programs::{Program, Programs},
};
use serde_json::{Value, json};

use super::{
    builder::KustomizationBuilder,
    controllers::FluxControllers,
    crds::Crds,
    events::Events,
    model::ModelEnvironment,
    objects::{HELM_GROUP, REQUESTED_AT, ReleaseAddress, WATCHED, is_observed},
    policy::FACTS,
    server::{ChartServer, Package},
    setup::Setup,
};
use crate::{
    ControllerChoice, Description, ForcedPass,
    helm::{Helm, Renderer, stored_releases},
};

/// The name that kustomize-controller writes HelmReleases under, when they come from git.
const WRITE: Write = Write::by("kustomize-controller");
const SOURCE_LIMIT: Duration = Wait::FluxSource.unscaled();

/// Flux's CRDs and controllers on one cluster, with the server that gives them charts and takes their events.
pub struct Installation {
    controllers: Mutex<FluxControllers>,
    pub server: ChartServer,
    /// Counts the values of `requestedAt` that have been used.
    tokens: AtomicU64,
    pub events: Events,
    pub crds: Crds,
    pub version: String,
    pub helm: Helm,
    pub cluster: Arc<Cluster>,
}

impl Installation {
    /// Starts Flux with helm-controller and source-controller.
    pub fn start(
        cluster: Arc<Cluster>,
        programs: Arc<Programs>,
        choice: ControllerChoice,
        network: &Network,
    ) -> Result<Self> {
        Self::start_for(None, cluster, programs, choice, network)
    }

    /// Starts Flux. For a repository it has kustomize-controller, and the caller stands in for source-controller.
    pub fn start_for(
        repository: Option<(Arc<KustomizationBuilder>, &Setup)>,
        cluster: Arc<Cluster>,
        programs: Arc<Programs>,
        choice: ControllerChoice,
        network: &Network,
    ) -> Result<Self> {
        let flux = programs.get(Program::Flux, None)?;
        let (repository, setup) = repository.unzip();
        let helm = Helm::new(programs.get(Program::Helm, Some("4"))?, &cluster)?.through(network);
        let crds = Crds::install(&cluster, &programs, &flux, setup)?;
        let events = Events::default();
        let server = ChartServer::start(events.clone())?;
        let environment = ModelEnvironment {
            cluster: cluster.clone(),
            programs,
            helm: helm.clone(),
            events: events.clone(),
            default_account: Mutex::default(),
        };
        let controllers =
            FluxControllers::start(Arc::new(environment), choice, &server.events_url(), repository)?.into();
        Ok(Self { controllers, server, tokens: AtomicU64::new(1), events, crds, version: flux.version, helm, cluster })
    }

    /// Gives the CRDs and helm-controller the setup that a repository declares.
    pub fn adopt(&self, setup: &Setup) -> Result<()> {
        self.crds.adopt(&self.cluster, setup)?;
        self.controllers().set_default_account(setup.default_account(HELM_GROUP))
    }

    pub fn describe(&self) -> Description {
        let controllers = self.controllers();
        let mut programs = controllers.versions.clone();
        programs.insert("flux".into(), self.version.clone());
        programs.extend(controllers.is_model().then(|| ("helm".into(), self.helm.program.version.clone())));
        let detail = "a model of Flux's helm-controller 1.5 ran the real Helm; `--controllers real` runs Flux's own";
        Description {
            facts: FACTS,
            passes: vec![ForcedPass::PLAIN],
            helm_version: Some(self.helm.program.version.clone()),
            programs,
            simulated: controllers.is_model().then(|| Simulated::new("helm-controller", detail)).into_iter().collect(),
            remarks: controllers.exposed.iter().cloned().collect(),
        }
    }

    pub fn controllers(&self) -> MutexGuard<'_, FluxControllers> {
        self.controllers.lock().unwrap()
    }

    pub fn api(&self) -> &Api {
        self.cluster.api(Actor::Engine)
    }

    /// Returns a value for `requestedAt` that has not been used yet.
    pub fn token(&self) -> String {
        self.tokens.fetch_add(1, Ordering::Relaxed).to_string()
    }

    /// As [`Mirror::wait_for`](driftsim_cluster::mirror::Mirror::wait_for), but fails as soon as a program has stopped.
    pub fn wait_for<T>(&self, limit: Duration, mut look: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        self.cluster.mirror().wait_for(limit, || {
            self.cluster.ensure_running()?;
            self.controllers().ensure_running()?;
            look()
        })
    }

    /// Serves the chart, and returns when the release's HelmRepository has read the new index.
    pub fn publish(&self, release: &ReleaseAddress, package: Package) -> Result<Reply<()>> {
        let url = self.server.publish(release, package);
        let token = self.token();
        if let Err(refusal) = self.write(&release.repository(&url, &token))? {
            return Ok(Err(refusal));
        }
        let repository = || self.cluster.mirror().get(&release.repository_key());
        let refreshed = |source: &Object| {
            source["status"]["lastHandledReconcileAt"] == *token
                && is_observed(source)
                && source.condition_is_true("Ready")
        };
        if self.wait_for(SOURCE_LIMIT, || Ok(repository().filter(refreshed)))?.is_none() {
            let state =
                repository().and_then(|source| source.condition("Ready").map(|ready| ready["message"].to_string()));
            let state = state.unwrap_or("it has no status".into());
            bail!("source-controller did not read HelmRepository/{} in {SOURCE_LIMIT:?}: {state}", release.name);
        }
        Ok(Ok(()))
    }

    /// Makes source-controller fetch the chart anew. It reuses an archive for as long as name and version stay the same.
    pub fn drop_cached_chart(&self, release: &ReleaseAddress) -> Result<()> {
        let key = release.chart_key();
        let Some(old) = self.api().get(&key)? else { return Ok(()) };
        self.api().delete(&key)?.with_context(|| format!("cannot delete {key}"))?;
        let gone = || Ok(self.api().get(&key)?.is_none_or(|chart| chart.uid() != old.uid()).then_some(()));
        self.wait_for(SOURCE_LIMIT, gone)?.with_context(|| format!("source-controller did not let {key} go"))
    }

    /// Creates the object, or gives it exactly this spec, these labels and these annotations.
    pub fn write(&self, object: &Value) -> Result<Reply<Object>> {
        match self.api().create(object, WRITE)? {
            Err(refusal) if refusal.code == 409 => {}
            created => return Ok(created),
        }
        // Neither a merge patch nor an apply would do: in them, a null among the values means something else.
        let add = |path, value: &Value| json!({"op": "add", "path": path, "value": value});
        let metadata = &object["metadata"];
        let patch = json!([
            add("/spec", &object["spec"]),
            add("/metadata/labels", &metadata["labels"]),
            add("/metadata/annotations", &metadata["annotations"]),
        ]);
        self.api().patch_as(object, Patch::Json(&patch), WRITE)
    }

    /// Applies a merge patch to a HelmRelease, as the flux program would.
    pub fn edit(&self, release: &ReleaseAddress, patch: &Value) -> Result<Reply<Object>> {
        // kustomize-controller takes back whatever else is written under its own name.
        self.api().patch(&release.release_key(), Patch::Merge(patch), Write::by("flux"))
    }

    /// Asks for a pass, and ends a [`hide`](Self::hide).
    pub fn poke(&self, release: &ReleaseAddress) -> Result<Reply<Object>> {
        self.edit(
            release,
            &json!({"metadata": {"labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: self.token()}}}),
        )
    }

    /// Takes the HelmRelease out of helm-controller's sight, so that the running pass is the last.
    /// `suspend` would do the same, but also zero the counters and call off the uninstall.
    pub fn hide(&self, release: &ReleaseAddress) -> Result<Reply<Object>> {
        self.edit(release, &json!({"metadata": {"labels": {WATCHED: null}}}))
    }

    /// Returns the newest revision of a Helm release whose storage is in its own namespace.
    pub fn newest_revision(&self, release: &ReleaseAddress) -> Result<Option<StoredRelease>> {
        Ok(stored_releases(self.api(), &release.namespace, &release.name)?.pop())
    }

    /// Returns the newest revision of the Helm release that a HelmRelease makes.
    pub fn newest_revision_of(&self, release: &Object) -> Result<Option<StoredRelease>> {
        let mut storage = ReleaseAddress::of_release(release);
        // The model runs the helm program, which keeps its storage beside the objects.
        if !self.controllers().is_model() {
            let namespace = release["spec"]["storageNamespace"].as_str().or(release.namespace());
            storage.namespace = namespace.unwrap_or_default().into();
        }
        self.newest_revision(&storage)
    }

    /// Returns the objects and hooks of a HelmRelease's newest revision, or none if it has no revision.
    pub fn stored_objects(&self, release: &Object) -> Result<Vec<Declared>> {
        let Some(stored) = self.newest_revision_of(release)? else { return Ok(Vec::new()) };
        let renderer = Renderer::new(&self.cluster, FACTS)?;
        let namespace = ReleaseAddress::of_release(release).namespace;
        renderer.parse(&stored.text()?, &namespace).map_err(anyhow::Error::msg)
    }
}
