//! kustomize-controller: one pass for each generation of a Kustomization. The real `flux` program builds.

mod apply;
mod in_sync;
mod managers;
mod normalize;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use driftsim_cluster::{
    Stop, Worker,
    api::{Patch, Write},
};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Actor,
};
use serde_json::{Value, json};

use self::{apply::Applier, in_sync::InSyncCache};
use super::ModelEnvironment;
use crate::flux::{
    builder::{Keeping, KustomizationBuilder},
    health,
    objects::{KUSTOMIZE_GROUP, deletes_its_objects, dependencies, generation, is_observed, is_watched, source_key},
    status::{HEALTH_CHECKS, READY, RECONCILING, ReleaseStatus, Truth},
    values,
};

const FINALIZER: &str = "finalizers.fluxcd.io";
const WRITE: Write = Write::by("kustomize-controller");

/// How a pass over a Kustomization has ended, which decides its Ready condition.
enum KustomizeOutcome {
    Succeeded,
    /// The objects are applied, and their health checks are running.
    CheckingHealth,
    Failed {
        reason: &'static str,
        message: String,
    },
}

impl KustomizeOutcome {
    fn failed(reason: &'static str, message: String) -> Self {
        Self::Failed { reason, message }
    }
}

/// What the model remembers of its last pass over one Kustomization.
#[derive(Clone, Copy, Default)]
struct LastPass {
    generation: i64,
    /// The resource version of the status that the pass wrote. An older copy in the mirror is out of date.
    status_version: u64,
}

/// Starts the model of kustomize-controller, which runs until the worker is dropped.
pub fn kustomize_controller(environment: Arc<ModelEnvironment>, builder: Arc<KustomizationBuilder>) -> Worker {
    Worker::spawn("the model of kustomize-controller", move |stop| {
        let model =
            KustomizeModel { environment: &environment, builder: &builder, stop, in_sync: InSyncCache::default() };
        let mirror = environment.cluster.mirror();
        let mut last_pass_by_uid: BTreeMap<String, LastPass> = BTreeMap::new();
        while !stop.is_set() {
            let seen = mirror.generation();
            for unit in mirror.of_kind(KUSTOMIZE_GROUP, "Kustomization").into_iter().filter(is_watched) {
                let last = last_pass_by_uid.get(unit.uid()).copied().unwrap_or_default();
                let status_version = if unit.resource_version() < last.status_version {
                    continue;
                } else if unit.is_terminating() {
                    model.finalize(&unit).map(|()| u64::MAX)?
                } else if last.generation != generation(&unit)
                    || unit.condition(READY).is_some_and(|ready| ready["reason"] == "DependencyNotReady")
                {
                    model.pass(&unit)?
                } else if unit.condition_is_true(RECONCILING) && health::unhealthy(&unit, &mirror.snapshot()).is_empty()
                {
                    model.report(&unit, KustomizeOutcome::Succeeded, json!({}))?
                } else {
                    continue;
                };
                last_pass_by_uid.insert(unit.uid().into(), LastPass { generation: generation(&unit), status_version });
            }
            std::thread::sleep(Duration::from_millis(10));
            mirror.wait_for_change(seen, Duration::from_millis(100));
        }
        Ok(())
    })
}

/// What the passes over all Kustomizations share.
struct KustomizeModel<'a> {
    environment: &'a ModelEnvironment,
    builder: &'a KustomizationBuilder,
    stop: &'a Stop,
    in_sync: InSyncCache,
}

impl KustomizeModel<'_> {
    /// Builds, applies and prunes one Kustomization. Returns the resource version of the status that it wrote, or 0 if
    /// it wrote none.
    fn pass(&self, unit: &Object) -> Result<u64> {
        let api = self.environment.cluster.api(Actor::Engine);
        let mirror = self.environment.cluster.mirror();
        if unit.finalizers().next().is_none() {
            let _ = api.patch(&unit.key(), Patch::Merge(&json!({"metadata": {"finalizers": [FINALIZER]}})), WRITE)?;
        }
        let is_ready = |key: &ObjectKey| {
            mirror.get(key).is_some_and(|dependency| is_observed(&dependency) && dependency.condition_is_true(READY))
        };
        if let Some(key) = dependencies(unit).into_iter().find(|key| !is_ready(key)) {
            let is_known = unit.condition(READY).is_some_and(|ready| ready["observedGeneration"] == generation(unit));
            let failure = KustomizeOutcome::failed(
                "DependencyNotReady",
                format!("dependency '{}' is not ready, or was not found", key.name),
            );
            return if is_known { Ok(0) } else { self.report(unit, failure, json!({})) };
        }
        let objects = match self.build(unit)? {
            Ok(objects) => objects,
            Err(message) => return self.report(unit, KustomizeOutcome::failed("BuildFailed", message), json!({})),
        };
        let applier = Applier::new(self.environment, unit, self.stop)?;
        let applied = match applier.apply(objects, &self.in_sync)? {
            Ok(applied) => applied,
            Err(message) => {
                return self.report(unit, KustomizeOutcome::failed("ReconciliationFailed", message), json!({}));
            }
        };
        let inventory = json!({"inventory": {"entries": Vec::from_iter(applied.iter().map(health::entry))}});
        let mut stale = health::inventory(unit);
        stale.retain(|key| unit["spec"]["prune"] == true && applied.iter().all(|object| object.key() != *key));
        if let Err(message) = applier.delete(stale)? {
            return self.report(unit, KustomizeOutcome::failed("PruneFailed", message), inventory);
        }
        if unit["spec"]["wait"] != true && items(&unit["spec"]["healthChecks"]).is_empty() {
            return self.report(unit, KustomizeOutcome::Succeeded, inventory);
        }
        // The health checks must not see a workload as it was before.
        mirror.barrier()?;
        self.report(unit, KustomizeOutcome::CheckingHealth, inventory)
    }

    /// Builds the Kustomization's objects at its source's revision, with its variables substituted.
    fn build(&self, unit: &Object) -> Result<Result<Vec<Object>, String>> {
        let api = self.environment.cluster.api(Actor::Engine);
        let mut spec = unit["spec"].clone();
        let Some(source) = api.get(&source_key(&spec["sourceRef"], unit.namespace()))? else {
            return Ok(Err("its source was not found".into()));
        };
        if let Err(message) = values::substitute_from(&|key| api.get(key), unit.namespace(), &mut spec)? {
            return Ok(Err(message));
        }
        let commit = text(&source["status"]["artifact"]["revision"]).rsplit(':').next().unwrap_or_default();
        self.builder.build(commit, &spec, Keeping::ForThisRun)
    }

    /// Deletes the objects of a deleted Kustomization, if its policy says so, and then lets it go.
    fn finalize(&self, unit: &Object) -> Result<()> {
        if deletes_its_objects(unit) {
            // Flux lets a Kustomization go whose account cannot delete any more.
            let _ = Applier::new(self.environment, unit, self.stop)?.delete(health::inventory(unit))?;
        }
        let patch = json!({"metadata": {"finalizers": null}});
        self.environment.cluster.api(Actor::Engine).patch(&unit.key(), Patch::Merge(&patch), WRITE).map(drop)
    }

    /// Writes the outcome and the further status `fields`. Returns the new resource version, or 0 if the write was
    /// refused.
    fn report(&self, unit: &Object, outcome: KustomizeOutcome, mut fields: Value) -> Result<u64> {
        let mut status = ReleaseStatus::default();
        let generation = generation(unit);
        match outcome {
            KustomizeOutcome::Succeeded => {
                status.set(READY, Truth::True, "ReconciliationSucceeded", "the revision is applied", generation)
            }
            KustomizeOutcome::CheckingHealth => {
                status.set(READY, Truth::Unknown, "Progressing", "the pass goes on", generation);
                status.set(RECONCILING, Truth::True, "Progressing", HEALTH_CHECKS, generation);
            }
            KustomizeOutcome::Failed { reason, message } => {
                status.set(READY, Truth::False, reason, &message, generation)
            }
        }
        fields["conditions"] = json!(status.conditions);
        fields["observedGeneration"] = generation.into();
        let api = self.environment.cluster.api(Actor::Engine);
        let written = api.patch(&unit.key(), Patch::Merge(&json!({"status": fields})), WRITE.to("status"))?;
        Ok(written.map_or(0, |unit| unit.resource_version()))
    }
}
