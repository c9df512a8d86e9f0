//! source-controller, for HelmRepositories over plain HTTP and HelmCharts that name an exact version.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use driftsim_cluster::{
    Worker,
    api::{Patch, Write},
};
use driftsim_core::{
    object::{Object, items, text},
    recording::Actor,
};
use driftsim_host::runtime::install_tls_provider;
use serde_json::{Value, json};

use super::ModelEnvironment;
use crate::flux::{
    objects::{REQUESTED_AT, ReleaseAddress, SOURCE_GROUP, generation, is_observed, is_watched},
    status::{READY, ReleaseStatus, STALLED, Truth, now},
};

/// Starts the model of source-controller, which runs until the worker is dropped.
pub fn source_controller(environment: Arc<ModelEnvironment>) -> Result<Worker> {
    install_tls_provider();
    let client = reqwest::blocking::Client::builder().no_proxy().build()?;
    let mut sources = SourceModel { environment, client, indexes: BTreeMap::new() };
    Ok(Worker::spawn("the model of source-controller", move |stop| {
        let mirror = sources.environment.cluster.mirror().clone();
        while !stop.is_set() {
            let seen = mirror.generation();
            let watched = |kind| mirror.of_kind(SOURCE_GROUP, kind).into_iter().filter(is_watched);
            watched("HelmRepository").try_for_each(|repository| sources.refresh(&repository))?;
            watched("HelmChart").try_for_each(|chart| sources.build(&chart))?;
            std::thread::sleep(Duration::from_millis(10));
            mirror.wait_for_change(seen, Duration::from_millis(100));
        }
        Ok(())
    }))
}

/// Fetches the indexes of HelmRepositories and the archives of HelmCharts.
struct SourceModel {
    environment: Arc<ModelEnvironment>,
    client: reqwest::blocking::Client,
    /// Each HelmRepository's index as last read, by namespace and name.
    indexes: BTreeMap<(String, String), FetchedIndex>,
}

/// A Helm repository's `index.yaml`, and the address of that repository.
struct FetchedIndex {
    url: String,
    index: Value,
}

/// Whether a source has a new spec, or a request to reconcile that is still open.
fn is_due(source: &Object) -> bool {
    !is_observed(source) || source.annotation(REQUESTED_AT) != source["status"]["lastHandledReconcileAt"].as_str()
}

impl SourceModel {
    /// Reads a HelmRepository's index again, if that is due.
    fn refresh(&mut self, repository: &Object) -> Result<()> {
        if !is_due(repository) {
            return Ok(());
        }
        let url = text(&repository["spec"]["url"]);
        let ReleaseAddress { namespace, name } = repository.into();
        let index = serde_json::from_slice(&self.download(url, "index.yaml")?)?;
        self.indexes.insert((namespace, name), FetchedIndex { url: url.into(), index });
        self.report(repository, Ok(Value::Null))
    }

    /// Stores a HelmChart's archive as its artifact. The archive is fetched again only for a new spec, whatever the
    /// repository now holds under its version.
    fn build(&self, chart: &Object) -> Result<()> {
        let spec = &chart["spec"];
        let namespace = chart.namespace().unwrap_or_default();
        let name = text(&spec["chart"]);
        let version = text(&spec["version"]);
        let Some(FetchedIndex { url, index }) =
            self.indexes.get(&(namespace.into(), text(&spec["sourceRef"]["name"]).into()))
        else {
            return Ok(());
        };
        match items(&index["entries"][name]).iter().find(|entry| entry["version"] == version) {
            Some(entry) if !is_observed(chart) || !chart.condition_is_true(READY) => {
                let file = text(&entry["urls"][0]);
                let digest = text(&entry["digest"]);
                let place = format!("flux/artifacts/{}-{digest}.tgz", chart.uid());
                let path = self.environment.cluster.workspace().path().join(&place);
                if !path.exists() {
                    self.environment.cluster.workspace().write(&place, self.download(url, file)?)?;
                }
                let artifact = json!({
                    "path": path, "url": format!("{url}/{file}"), "revision": version,
                    "digest": format!("sha256:{digest}"), "lastUpdateTime": now(),
                });
                self.report(chart, Ok(artifact))
            }
            Some(_) if is_due(chart) => self.report(chart, Ok(chart["status"]["artifact"].clone())),
            None if is_due(chart) => self.report(chart, Err(format!("the index has no version {version} of {name}"))),
            _ => Ok(()),
        }
    }

    fn download(&self, repository: &str, file: &str) -> Result<Vec<u8>> {
        Ok(self.client.get(format!("{repository}/{file}")).send()?.error_for_status()?.bytes()?.into())
    }

    /// Writes a source's status, with its artifact or the reason why it has none.
    fn report(&self, source: &Object, artifact: Result<Value, String>) -> Result<()> {
        let mut status = ReleaseStatus::default();
        let generation = generation(source);
        match &artifact {
            Ok(_) => status.set(READY, Truth::True, "Succeeded", "the artifact is stored", generation),
            Err(why) => {
                status.set(READY, Truth::False, "InvalidChartReference", why, generation);
                status.set(STALLED, Truth::True, "InvalidChartReference", why, generation);
            }
        }
        let patch = json!({
            "metadata": {"resourceVersion": source["metadata"]["resourceVersion"]},
            "status": {
                "observedGeneration": generation, "lastHandledReconcileAt": source.annotation(REQUESTED_AT),
                "conditions": status.conditions, "artifact": artifact.unwrap_or_default(),
            },
        });
        let api = self.environment.cluster.api(Actor::Engine);
        // If the object has changed or gone, or the write is refused, the next round sees what is still due.
        let _ = api.patch_as(source, Patch::Merge(&patch), Write::by("source-controller").to("status"))?;
        Ok(())
    }
}
