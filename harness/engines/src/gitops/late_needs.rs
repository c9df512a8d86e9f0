//! Objects that a pod needs before its unit delivers them. A running cluster has them from an earlier sync, while an empty
//! one waits for ever.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Write};
use driftsim_core::{
    object::{Object, ObjectKey},
    pods::{account_of, inputs},
    recording::{Actor, UnitState, UnitStatus},
    scenario::EngineKind,
    values::merge,
};
use serde_json::json;

use crate::repository::{Content, StepScope};

/// The phases of a delivery, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SyncPhase {
    Before,
    Main,
    /// After the main phase, or no part of an install at all.
    After,
}

/// Creates by hand what the base's pods need too early. Returns a state for each unit that could not come up without.
pub(super) fn create_ahead(cluster: &Cluster, scope: &StepScope) -> Result<Vec<UnitState>> {
    let engine = scope.unit_graph.engine;
    let api = cluster.api(Actor::Harness);
    let mut helped = Vec::new();
    let mut created = BTreeSet::new();
    for (unit, content) in &scope.running {
        let mut clauses = Vec::new();
        for (workload, need) in late_needs(content, engine) {
            if cluster.mirror().get(&need.key()).is_some() || !created.insert(need.key()) {
                continue;
            }
            let mut object = need.to_value();
            if let Some(chart) = content.charts.first().filter(|_| engine == EngineKind::Flux) {
                let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
                let owner = json!({"meta.helm.sh/release-name": chart.release, "meta.helm.sh/release-namespace": chart.namespace});
                merge(&mut object, &json!({"metadata": {"labels": labels, "annotations": owner}}));
            }
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": need.namespace()}});
            // After a refusal the engine meets the lack, and tells of it.
            let _ = api.create(&namespace, Write::by("driftsim"))?;
            if api.create(&object, Write::by("driftsim"))?.is_ok() {
                clauses.push(format!("{} needs {}", workload.key(), need.key()));
            }
        }
        if !clauses.is_empty() {
            let reason = format!(
                "it cannot be rebuilt on an empty cluster, because {} before that is delivered. driftsim created it by hand",
                clauses.join(", and ")
            );
            let status = UnitStatus::FailsInBase;
            helped.push(UnitState { unit: unit.clone(), status, changed: false, reason, oversights: Vec::new() });
        }
    }
    cluster.mirror().barrier().map(|()| helped)
}

/// Each workload of a unit with an ordinary object that it needs, and that the unit delivers only once the workload is done.
fn late_needs(content: &Content, engine: EngineKind) -> Vec<(&Object, &Object)> {
    // Flux keeps no order among plain objects.
    let objects = Vec::from_iter(content.all().filter(|_| engine == EngineKind::ArgoCd || !content.charts.is_empty()));
    let mut found = Vec::new();
    for workload in objects.iter().filter(|object| object.kind() != "CronJob") {
        let read = inputs(workload).into_iter().filter(|input| !input.optional).map(|input| input.object);
        let needs: Vec<ObjectKey> = read.chain(account_of(workload)).collect();
        let is_late = |need: &&&Object| {
            let turn = turn_of(need, engine);
            let (phase, _) = turn;
            needs.contains(&need.key()) && phase == SyncPhase::Main && turn > turn_of(workload, engine)
        };
        // A chart may ship a need twice, once as a hook.
        let has_early_twin = |need: &&&Object| objects.iter().any(|own| own.key() == need.key() && !is_late(&own));
        found
            .extend(objects.iter().filter(is_late).filter(|need| !has_early_twin(need)).map(|need| (*workload, *need)));
    }
    found
}

/// The phase and the wave in which an install delivers an object.
fn turn_of(object: &Object, engine: EngineKind) -> (SyncPhase, i64) {
    let of_argo_cd =
        |name: &str| object.annotation(&format!("argocd.argoproj.io/{name}")).filter(|_| engine == EngineKind::ArgoCd);
    let is_before = |event: &str| {
        matches!(event, "PreSync" | "pre-install") || (event == "pre-upgrade" && engine == EngineKind::ArgoCd)
    };
    let phase = match of_argo_cd("hook").or(object.annotation("helm.sh/hook")) {
        Some(events) if events.split(',').map(str::trim).any(is_before) => SyncPhase::Before,
        None | Some("Sync") => SyncPhase::Main,
        Some(_) => SyncPhase::After,
    };
    (phase, of_argo_cd("sync-wave").and_then(|wave| wave.parse().ok()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_need_is_late_only_if_its_turn_comes_after_the_pods() {
        let hook = json!({"argocd.argoproj.io/hook": "PreSync"});
        let wave = |number: &str| json!({"argocd.argoproj.io/sync-wave": number});
        for (of_job, of_claim, is_late) in [
            (hook.clone(), json!({}), true),
            (hook.clone(), hook, false),
            (json!({}), wave("1"), true),
            (wave("1"), wave("1"), false),
            (json!({"helm.sh/hook": "post-install"}), json!({}), false),
        ] {
            let object = |version: &str, kind: &str, annotations: &Value, spec: Value| {
                let metadata = json!({"name": "data", "namespace": "shop", "annotations": annotations});
                Object::from(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
            };
            let pod = json!({"containers": [{}], "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
            let job = object("batch/v1", "Job", &of_job, json!({"template": {"spec": pod}}));
            let claim = object("v1", "PersistentVolumeClaim", &of_claim, json!({}));
            let content = Content { rendered: vec![job, claim], ..Content::default() };
            assert_eq!(late_needs(&content, EngineKind::ArgoCd).len(), usize::from(is_late), "{of_job} {of_claim}");
        }
    }
}
