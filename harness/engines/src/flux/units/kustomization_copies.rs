//! Gives kustomize-controller a copy of each of the user's Kustomizations, and reads the copy's progress.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use driftsim_cluster::{
    api::{Api, Write},
    mirror::Snapshot,
};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::unit_name,
};
use serde_json::{Value, json};

use super::{health_checks, house_rules, kustomization, sources::SourceStatuses};
use crate::{
    driver::{Retry, StartOrder, UnitProgress},
    flux::{
        health,
        objects::{KUSTOMIZE_GROUP, WATCHED, dependencies, generation, is_observed},
        setup::Setup,
        status::{HEALTH_CHECKS, READY, RECONCILING},
    },
    repository::{StepScope, digest, is_engines},
};

/// The annotations on a copy that hold the UID and the name of the user's Kustomization.
const ORIGINAL: &str = "driftsim/original";
const ORIGINAL_NAME: &str = "driftsim/name";

/// What a copy is made from, beside its original.
pub(super) struct CopyInputs<'a> {
    pub scope: &'a StepScope,
    pub previous: Option<&'a StepScope>,
    pub setup: &'a Setup,
    pub order: &'a StartOrder,
}

/// A Kustomization that has been handed over.
struct GivenKustomization {
    /// The generation of the original that the copy was made from.
    generation: i64,
    copy: Object,
}

/// The Kustomizations that have been handed over since the step or the pass began.
#[derive(Default)]
pub(super) struct KustomizationCopies {
    given: BTreeMap<ObjectKey, GivenKustomization>,
    /// The Kustomizations that have applied and pruned, although their health checks may still run.
    applied: BTreeSet<ObjectKey>,
}

pub(super) fn is_copy(kustomization: &Object) -> bool {
    kustomization.annotation(ORIGINAL).is_some()
}

impl KustomizationCopies {
    /// Whether this generation of a Kustomization has its copy.
    pub fn has(&self, original: &Object) -> bool {
        self.given.get(&original.key()).is_some_and(|given| given.generation >= generation(original))
    }

    pub fn has_applied(&self, unit: &ObjectKey) -> bool {
        self.applied.contains(unit)
    }

    /// Has a Kustomization handed over again. Returns whether it had been.
    pub fn forget(&mut self, unit: &ObjectKey) -> bool {
        self.given.remove(unit).is_some()
    }

    /// Has all Kustomizations but `kept` handed over again.
    pub fn forget_all_but(&mut self, kept: &BTreeSet<ObjectKey>) {
        self.given.retain(|unit, _| kept.contains(unit));
        self.applied.retain(|unit| kept.contains(unit));
    }

    /// Deletes the copies whose originals are going or gone. Returns the units whose copies are still there.
    pub fn delete_orphans(&mut self, api: &Api, live: &Snapshot) -> Result<Vec<ObjectKey>> {
        let mut going = Vec::new();
        for copy in live.of_kind(KUSTOMIZE_GROUP, "Kustomization").filter(|object| is_copy(object)) {
            let unit = ObjectKey { name: copy.annotation(ORIGINAL_NAME).unwrap_or_default().into(), ..copy.key() };
            let original = live.get(&unit).filter(|original| copy.annotation(ORIGINAL) == Some(original.uid()));
            if original.is_none_or(Object::is_terminating) {
                if !copy.is_terminating() {
                    let _ = api.delete(&copy.key())?;
                }
                self.given.remove(&unit);
                going.push(unit);
            }
        }
        Ok(going)
    }

    /// Writes the copy of `original`. The inner error is the API server's refusal.
    pub fn hand_over(
        &mut self,
        api: &Api,
        sources: &mut SourceStatuses,
        original: &Object,
        inputs: &CopyInputs,
    ) -> Result<Result<(), String>> {
        let unit = original.key();
        let content = &inputs.scope.running[&unit];
        let plan = content.kustomization.as_ref().context("a Kustomization has no artifact")?;
        let mut spec = kustomization::spec_of(original, plan, &content.stand_ins);
        let entries = items(&original["spec"]["dependsOn"]).iter().zip(dependencies(original));
        let awaited = entries.filter(|(_, dependency)| !inputs.order.not_awaited.contains(dependency));
        spec["dependsOn"] = awaited.map(|(entry, _)| entry.clone()).collect();
        // Only a new request starts a pass.
        spec["interval"] = "24h".into();
        spec["retryInterval"] = "24h".into();
        spec["sourceRef"] = sources.publish(&plan.artifact)?;
        let is_binding = |check: &&Value| health_checks::is_binding(check, &unit, inputs.scope, inputs.previous);
        spec["healthChecks"] = items(&spec["healthChecks"]).iter().filter(is_binding).cloned().collect();
        if let Some(account) = house_rules::account_of(original, inputs.setup) {
            spec["serviceAccountName"] = account.into();
        }
        let name = format!("{}-{}", &unit.name[..unit.name.len().min(50)], &digest(&unit.name)[..8]);
        let annotations = json!({ORIGINAL: original.uid(), ORIGINAL_NAME: unit.name});
        // A `readyExpr` may look at the labels of `self`.
        let mut labels = original["metadata"]["labels"].clone();
        labels[WATCHED] = "true".into();
        let metadata = json!({"name": name, "namespace": unit.namespace, "labels": labels, "annotations": annotations});
        let copy = json!({"apiVersion": format!("{KUSTOMIZE_GROUP}/v1"), "kind": unit.kind, "metadata": metadata, "spec": spec});
        self.applied.remove(&unit);
        match api.apply(&copy, true, Write::by("driftsim"))? {
            Ok(copy) => self.given.insert(unit, GivenKustomization { generation: generation(original), copy }),
            Err(refusal) => return Ok(Err(refusal.message)),
        };
        Ok(Ok(()))
    }

    /// Returns the progress of a Kustomization that has been handed over, and passes its end back to the original.
    pub fn progress(
        &mut self,
        sources: &mut SourceStatuses,
        original: &Object,
        live: &Snapshot,
    ) -> Result<UnitProgress> {
        let unit = original.key();
        let written = &self.given[&unit].copy;
        let Some(copy) = live.get(&written.key()) else { return Ok(UnitProgress::Working) };
        let condition = |kind| copy.condition(kind).filter(|found| found["observedGeneration"] == generation(written));
        let ready = condition(READY).unwrap_or(&Value::Null);
        let message = text(&ready["message"]);
        let checks_health =
            condition(RECONCILING).is_some_and(|found| text(&found["message"]).starts_with(HEALTH_CHECKS));
        let progress = match (text(&ready["status"]), text(&ready["reason"])) {
            ("True", _) => UnitProgress::Ready,
            ("False", "DependencyNotReady") if !dependencies_are_ready(copy, live) => {
                UnitProgress::Waiting(message.into())
            }
            ("False", "DependencyNotReady" | "HealthCheckCanceled") => UnitProgress::Working,
            ("False", _) => UnitProgress::Failed(message.into(), Retry::Later),
            _ if checks_health => {
                self.applied.insert(unit.clone());
                health_progress(sources, &unit, copy, live)?
            }
            _ => UnitProgress::Working,
        };
        if progress == UnitProgress::Ready || ready["reason"] == "HealthCheckFailed" {
            self.applied.insert(unit);
        }
        match &progress {
            UnitProgress::Ready => sources.declare_ready(original)?,
            UnitProgress::Failed(message, _) => sources.declare_failed(original, message)?,
            UnitProgress::Working | UnitProgress::Waiting(_) => {}
        }
        Ok(progress)
    }
}

/// Whether the controller is sure to find every dependency ready when it next looks. A `readyExpr` leaves that open.
fn dependencies_are_ready(copy: &Object, live: &Snapshot) -> bool {
    let has_expression = items(&copy["spec"]["dependsOn"]).iter().any(|entry| entry["readyExpr"].is_string());
    let is_ready =
        |key: &ObjectKey| live.get(key).is_some_and(|other| is_observed(other) && other.condition_is_true(READY));
    !has_expression && dependencies(copy).iter().all(is_ready)
}

/// Returns the progress of a copy whose health checks run. It waits only if an object that it checks is not healthy.
fn health_progress(
    sources: &mut SourceStatuses,
    unit: &ObjectKey,
    copy: &Object,
    live: &Snapshot,
) -> Result<UnitProgress> {
    let unhealthy = health::unhealthy(copy, live);
    // A Kustomization does not wait for itself, and no operator is there to report on other projects' objects.
    let unreported = unhealthy.iter().filter(|key| *key == unit || (!key.is_built_in() && !is_engines(key)));
    for object in unreported.filter_map(|key| live.get(key)) {
        sources.declare_ready(object)?;
    }
    // Only the controller can tell what the user's own expressions say of an object.
    if unhealthy.is_empty() && items(&copy["spec"]["healthCheckExprs"]).is_empty() {
        return Ok(UnitProgress::Working);
    }
    let names = unhealthy.iter().map(unit_name).collect::<Vec<_>>().join(", ");
    Ok(UnitProgress::Waiting(format!("timed out waiting for the health of {names}")))
}
