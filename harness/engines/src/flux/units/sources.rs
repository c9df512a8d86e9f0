//! The statuses that source-controller, and the controllers that do not run, would write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result};
use driftsim_cluster::{
    api::{Patch, Write},
    mirror::Snapshot,
};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Actor, Simulated},
};
use driftsim_host::sources::Tree;
use serde_json::{Value, json};

use crate::{
    flux::{
        installation::Installation,
        objects::{CHART_NAME, CHART_VERSION, HELM_GROUP, SOURCE_GROUP, chart_source, generation},
        status::{READY, ReleaseStatus, Truth},
    },
    repository::{ChartUse, StepScope, is_engines},
};

/// The namespace that holds a source for each pass of a Kustomization.
pub(super) const NAMESPACE: &str = "driftsim-flux";
const WRITE: Write = Write::by("driftsim");

/// Writes the statuses of sources in source-controller's place, and of custom resources in their operators'.
pub(super) struct SourceStatuses {
    flux: Arc<Installation>,
    /// The `status.artifact` of each served tree, by commit.
    artifacts: BTreeMap<String, Value>,
    /// The generation and the gist of the last status written, by the object's UID.
    written: BTreeMap<String, (i64, String)>,
    /// The custom kinds that have been marked ready.
    assumed_healthy: BTreeSet<String>,
}

impl SourceStatuses {
    pub fn new(flux: Arc<Installation>) -> Result<Self> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        flux.cluster
            .api(Actor::Harness)
            .create(&namespace, WRITE)?
            .context("cannot create a namespace for Flux's sources")?;

        Ok(Self { flux, artifacts: BTreeMap::new(), written: BTreeMap::new(), assumed_healthy: BTreeSet::new() })
    }

    /// What the report must say about the statuses that driftsim wrote.
    pub fn simulated(&self) -> Vec<Simulated> {
        let mut all = vec![Simulated::new(
            "source-controller",
            "driftsim fetched the sources itself, with your logins and without verifying signatures",
        )];
        if !self.assumed_healthy.is_empty() {
            let kinds = Vec::from_iter(self.assumed_healthy.iter().cloned()).join(", ");
            all.push(Simulated::new(
                "health of custom resources",
                format!("no operator runs, so these kinds were marked ready: {kinds}"),
            ));
        }
        all
    }

    /// Makes a new source with these files, and returns its `sourceRef`. That lets the files and a new spec take effect
    /// in one write.
    pub fn publish(&mut self, tree: &Tree) -> Result<Value> {
        if !self.artifacts.contains_key(&tree.commit) {
            let artifact = self.flux.server.artifact(tree.archive()?, &format!("driftsim@sha1:{}", tree.commit));
            self.artifacts.insert(tree.commit.clone(), artifact);
        }
        let name = format!("pass-{}", self.flux.token());
        let source = json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"), "kind": "GitRepository", "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": {"url": "https://git.driftsim.invalid/repository", "interval": "24h"},
        });
        let source =
            self.flux.cluster.api(Actor::Harness).create(&source, WRITE)?.context("cannot create a GitRepository")?;
        self.write(&source, Ok(json!({"artifact": self.artifacts[&tree.commit]})), "artifact")?;
        Ok(json!({"kind": "GitRepository", "name": name, "namespace": NAMESPACE}))
    }

    /// Gives a HelmRelease's source its chart. As in Flux, a chart with the same version is not fetched again.
    pub fn provide(&mut self, release: &Object, chart: &ChartUse, live: &Snapshot) -> Result<()> {
        let key = chart_source(release);
        let info = &chart.chart.info;
        let gist = format!("{} {}", info.name, info.version);
        let Some(source) = live.get(&key).filter(|source| !self.has_written(source, &gist)) else { return Ok(()) };
        let path = self
            .flux
            .cluster
            .workspace()
            .write(&format!("flux/artifacts/{}.tgz", info.digest), chart.chart.archive()?)?;
        // The real helm-controller puts the digest into the version by itself.
        let mut artifact = match key.kind.as_str() {
            "OCIRepository" => {
                let published = &chart.published.info;
                self.flux.server.artifact(
                    chart.published.archive()?,
                    &format!("{}@sha256:{}", published.version.replace('+', "_"), published.digest),
                )
            }
            _ => self.flux.server.artifact(chart.chart.archive()?, &info.version),
        };
        artifact["path"] = json!(path);
        artifact["metadata"] = json!({CHART_NAME: info.name, CHART_VERSION: info.version});
        self.write(source, Ok(json!({"artifact": artifact})), &gist)
    }

    /// Marks the user's sources as ready, except those that a running HelmRelease waits for a chart from.
    pub fn declare_all_ready(&mut self, live: &Snapshot, scope: &StepScope) -> Result<()> {
        let releases =
            live.of_kind(HELM_GROUP, "HelmRelease").filter(|release| scope.running.contains_key(&release.key()));
        let awaited: BTreeSet<ObjectKey> = releases.map(chart_source).collect();
        let is_users = |source: &&Object| source.namespace() != Some(NAMESPACE) && !awaited.contains(&source.key());
        let kinds = ["Bucket", "GitRepository", "HelmChart", "HelmRepository", "OCIRepository"];
        let due: Vec<&Object> =
            kinds.iter().flat_map(|kind| live.of_kind(SOURCE_GROUP, kind)).filter(is_users).collect();
        // helm-controller's own HelmCharts get their status with their chart.
        due.into_iter()
            .filter(|source| source.kind() != "HelmChart" || scope.unit_graph.declared.contains_key(&source.key()))
            .try_for_each(|source| self.declare_ready(source))
    }

    pub fn declare_ready(&mut self, object: &Object) -> Result<()> {
        if !is_engines(&object.key()) {
            self.assumed_healthy.insert(object.kind().into());
        }
        self.write(object, Ok(json!({})), "ready")
    }

    pub fn declare_failed(&mut self, object: &Object, message: &str) -> Result<()> {
        self.write(object, Err(message), "failed")
    }

    fn has_written(&self, object: &Object, gist: &str) -> bool {
        self.written.get(object.uid()).is_some_and(|(at, last)| *at == generation(object) && last == gist)
    }

    /// Writes a Ready condition with `fields`, or a failed one with a message. A status with the same `gist` is not
    /// written twice.
    fn write(&mut self, object: &Object, fields: Result<Value, &str>, gist: &str) -> Result<()> {
        if self.has_written(object, gist) {
            return Ok(());
        }
        let mut status = ReleaseStatus::default();
        let generation = generation(object);
        match fields {
            Ok(_) => status.set(READY, Truth::True, "Succeeded", "driftsim says so", generation),
            Err(message) => status.set(READY, Truth::False, "ReconciliationFailed", message, generation),
        }
        let mut fields = fields.unwrap_or(json!({}));
        fields["observedGeneration"] = generation.into();
        fields["conditions"] = json!(status.conditions);
        // If the object has gone, or its schema is another, whoever waits for it says so.
        let _ = self.flux.cluster.api(Actor::Harness).patch(
            &object.key(),
            Patch::Merge(&json!({"status": fields})),
            WRITE.to("status"),
        )?;
        self.written.insert(object.uid().into(), (generation, gist.into()));
        Ok(())
    }
}
