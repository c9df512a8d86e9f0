//! One pass over one HelmRelease: its finalizer, and all that must be in place before the release is looked at.

use std::time::Duration;

use anyhow::Result;
use driftsim_cluster::Stop;
use driftsim_core::object::{Object, ObjectKey, text};
use driftsim_host::clock::Wait;
use serde_json::json;

use super::{
    ModelEnvironment,
    actions::ActionProgress,
    decide::{DesiredRelease, Requeue},
    release::{AS_CONTROLLER, ReleasePass, digest},
    target::ReleaseTarget,
};
use crate::flux::{
    objects::{
        CHART_NAME, CHART_VERSION, REQUESTED_AT, RESET_AT, ReleaseAddress, SOURCE_GROUP, chart_source, generation,
        is_observed,
    },
    policy::on,
    status::{READY, RECONCILING, RELEASED, ReleaseSnapshot, Truth},
    values,
};

const FINALIZER: &str = "finalizers.fluxcd.io";
/// How soon a pass is repeated that waits for a dependency or for its chart.
const AWAIT: Requeue = Requeue::Await(Duration::from_millis(500));

/// Makes one pass over a HelmRelease, and returns when the next is due.
pub fn run(environment: &ModelEnvironment, stop: &Stop, object: Object) -> Result<Requeue> {
    let mut release = ReleasePass::new(environment, stop, object)?;
    let mut finalizers: Vec<String> = release.object.finalizers().map(Into::into).collect();
    let held = finalizers.iter().any(|name| name == FINALIZER);
    let suspended = on(release.options.suspend);
    let next = if release.object.is_terminating() {
        if !held || suspended || release.finalize()? {
            finalizers.retain(|name| name != FINALIZER);
            release.patch("/metadata/finalizers", json!(finalizers), AS_CONTROLLER)?;
            return Ok(Requeue::Never);
        }
        Requeue::Retry
    } else {
        if !held {
            finalizers.push(FINALIZER.into());
            release.patch("/metadata/finalizers", json!(finalizers), AS_CONTROLLER)?;
        }
        if suspended { Requeue::Never } else { release.reconcile()? }
    };
    release.status.last_handled_reconcile_at = release.object.annotation(REQUESTED_AT).unwrap_or_default().into();
    if matches!(next, Requeue::After(_) | Requeue::Never) {
        release.status.observed_generation = release.generation();
    }
    release.save()?;
    Ok(next)
}

impl ReleasePass<'_> {
    /// Uninstalls the release of a deleted HelmRelease, and deletes its HelmChart. Returns whether the HelmRelease may
    /// go. If its ServiceAccount is gone, the release is left in place.
    fn finalize(&mut self) -> Result<bool> {
        let account = self.environment.account_of(&self.object);
        let account = account.map(|name| ObjectKey::new("", "ServiceAccount", Some(&self.address.namespace), &name));
        let can_act = match account {
            Some(key) => self.own_api().get(&key)?.is_some(),
            None => true,
        };
        if can_act && self.uninstall(RELEASED)? != ActionProgress::Fully {
            return Ok(false);
        }
        if self.options.chart_ref.is_none() {
            let _ = self.own_api().delete(&chart_source(&self.object))?;
        }
        Ok(true)
    }

    /// Checks the dependencies, gets the chart and composes the values, and then converges the release on them.
    fn reconcile(&mut self) -> Result<Requeue> {
        let chart = self.apply_chart()?;
        self.mark(RECONCILING, Truth::True, "Progressing", "looking at what the release needs");
        self.save()?;
        if let Some(message) = self.unready_dependency()? {
            self.announce(READY, Truth::False, "DependencyNotReady", &message)?;
            return Ok(AWAIT);
        }
        let Some(chart) = chart.map(|chart| self.await_artifact(&chart)).transpose()?.flatten() else {
            let message = format!("{} has no artifact for its spec", chart_source(&self.object));
            self.mark(READY, Truth::False, "SourceNotReady", &message);
            return Ok(AWAIT);
        };
        let references = self.options.values_from.as_deref().unwrap_or_default();
        let inline = self.options.values.clone();
        let values = match values::compose(
            &|key| self.own_api().get(key),
            &self.address.namespace,
            references,
            &inline.unwrap_or(json!({})),
        )? {
            Ok(values) => values,
            Err(message) => {
                return self.announce(READY, Truth::False, "ValuesError", &message).map(|()| Requeue::Retry);
            }
        };
        if ["DependencyNotReady", "SourceNotReady", "ValuesError"].contains(&self.status.reason(READY)) {
            self.mark(READY, Truth::Unknown, "Progressing", "the release has what it needs");
        }
        let artifact = &chart["status"]["artifact"];
        let archive = text(&artifact["path"]).into();
        let field = |own, asked| artifact["metadata"][own].as_str().unwrap_or(text(&chart["spec"][asked]));
        let wanted = DesiredRelease {
            chart_name: field(CHART_NAME, "chart").into(),
            chart_version: field(CHART_VERSION, "version").into(),
            config_digest: digest(&values),
            edits_changed: false,
        };
        let storage = self.options.storage_namespace.clone().unwrap_or(self.address.namespace.clone());
        let stores_elsewhere = self.status.storage_namespace.as_ref().is_some_and(|old| *old != storage);
        let is_other = |old: &ReleaseSnapshot| {
            (&old.name, &old.namespace, &old.chart_name) != (&self.name, &self.namespace, &wanted.chart_name)
        };
        if self.status.latest().is_some_and(|old| is_other(old) || stores_elsewhere) {
            if self.uninstall(RELEASED)? == ActionProgress::Fully {
                self.status.history.clear();
                self.status.clear_failures();
            }
            return Ok(Requeue::Retry);
        }
        self.status.storage_namespace = Some(storage);
        self.note_attempt(&wanted);
        self.converge(ReleaseTarget { archive, values, wanted })
    }

    /// Applies the HelmChart that the spec describes and returns it, or reads the source that `chartRef` names.
    fn apply_chart(&self) -> Result<Option<Object>> {
        let key = chart_source(&self.object);
        let template = &self.object["spec"]["chart"];
        if self.options.chart_ref.is_some() {
            return self.own_api().get(&key);
        }
        let mut chart = json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"), "kind": key.kind, "spec": template["spec"],
            "metadata": {"name": key.name, "namespace": key.namespace, "labels": template["metadata"]["labels"]},
        });
        chart["spec"]["interval"] = self.object["spec"]["interval"].clone();
        if let Some(reference) = chart["spec"]["sourceRef"].as_object_mut() {
            reference.remove("namespace");
        }
        Ok(Some(self.own_api().apply(&chart, true, AS_CONTROLLER)??))
    }

    /// A message about the first entry of `dependsOn` that is missing or not ready.
    fn unready_dependency(&self) -> Result<Option<String>> {
        for dependency in self.options.depends_on.iter().flatten() {
            let namespace = dependency.namespace.as_ref().unwrap_or(&self.address.namespace);
            let state = match self.own_api().get(&ReleaseAddress::new(namespace, &dependency.name).release_key())? {
                None => "was not found",
                Some(other) if !is_observed(&other) || !other.condition_is_true(READY) => "is not ready",
                Some(_) => continue,
            };
            return Ok(Some(format!("the dependency {namespace}/{} {state}", dependency.name)));
        }
        Ok(None)
    }

    /// Returns the chart once source-controller has stored its artifact. Waiting a moment here spares a second pass.
    fn await_artifact(&self, chart: &Object) -> Result<Option<Object>> {
        let mirror = self.environment.cluster.mirror();
        let current = |live: &Object| {
            live.uid() == chart.uid()
                && generation(live) == generation(chart)
                && is_observed(live)
                && live.resource_version() >= chart.resource_version()
        };
        let limit = self.environment.cluster.clock().duration(Wait::ChartArtifact);
        let built = mirror.wait_for(limit, || self.stop.check().map(|()| mirror.get(&chart.key()).filter(current)))?;
        Ok(built.filter(|built| built["status"]["artifact"]["path"].is_string()))
    }

    /// Records what this pass attempts. A new generation, chart or set of values gets a fresh budget of retries, as
    /// does a `resetAt` request.
    fn note_attempt(&mut self, wanted: &DesiredRelease) {
        let (token, reset) = self.request(RESET_AT, &self.status.last_handled_reset_at);
        let generation = self.generation();
        let status = &mut self.status;
        let is_repeat = status.last_attempted_generation == generation
            && status.last_attempted_revision == wanted.chart_version
            && status.last_attempted_config_digest == wanted.config_digest;
        if reset || !is_repeat {
            status.clear_failures();
        }
        status.last_attempted_generation = generation;
        status.last_attempted_revision.clone_from(&wanted.chart_version);
        status.last_attempted_config_digest.clone_from(&wanted.config_digest);
        status.last_handled_reset_at = token;
    }
}
