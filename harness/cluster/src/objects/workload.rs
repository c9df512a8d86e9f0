//! Reads the five kinds of workload in the same terms.

use std::collections::BTreeSet;

use driftsim_core::{
    object::{Object, ObjectKey},
    pods::max_unavailable,
};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    core::v1::ReplicationController,
};

use super::{
    owners::pods_by_workload,
    spec_and_status::{SpecAndStatus, is},
};
use crate::mirror::{Snapshot, Typed};

/// An object that keeps pods running from a template, with its own account of them in the same terms for every kind.
pub struct ReplicatedWorkload {
    pub object: Object,
    pub observed_generation: Option<i64>,
    pub min_ready_seconds: i32,
    pub paused: bool,
    pub wanted: i32,
    /// How many pods the workload's strategy brings up to date by itself.
    to_update: i32,
    /// How many pods exist, of any template.
    present: i32,
    pub updated: i32,
    pub ready: i32,
    pub available: i32,
}

/// Reads the fields that every kind but DaemonSet has under the same names.
macro_rules! replicated {
    ($workload:expr, $present:expr, $updated:expr) => {{
        let spec = $workload.spec();
        let status = $workload.status();
        ReplicatedWorkload {
            object: $workload.object.clone(),
            observed_generation: status.observed_generation,
            min_ready_seconds: spec.min_ready_seconds.unwrap_or(0),
            paused: false,
            wanted: spec.replicas.unwrap_or(0),
            to_update: spec.replicas.unwrap_or(0),
            present: $present,
            updated: $updated,
            ready: status.ready_replicas.unwrap_or(0),
            available: status.available_replicas.unwrap_or(0),
        }
    }};
}

impl ReplicatedWorkload {
    /// Reads an object as a workload. Returns `None` for an object of another kind.
    pub fn of(objects: &Snapshot, object: &Object) -> Option<Self> {
        match object.kind() {
            "Deployment" => objects.typed(object).map(Self::deployment),
            "StatefulSet" => objects.typed(object).map(Self::stateful_set),
            "DaemonSet" => objects.typed(object).map(Self::daemon_set),
            "ReplicaSet" => (objects.typed::<ReplicaSet>(object))
                .map(|set| replicated!(set, set.status().replicas, set.status().replicas)),
            _ => (objects.typed::<ReplicationController>(object))
                .map(|set| replicated!(set, set.status().replicas, set.status().replicas)),
        }
    }

    fn deployment(deployment: Typed<Deployment>) -> Self {
        let paused = deployment.spec().paused == Some(true);
        let status = deployment.status();
        let own = replicated!(deployment, status.replicas.unwrap_or(0), status.updated_replicas.unwrap_or(0));
        Self { paused, to_update: if paused { 0 } else { own.wanted }, ..own }
    }

    fn stateful_set(set: Typed<StatefulSet>) -> Self {
        let own = replicated!(set, set.status().replicas, set.status().updated_replicas.unwrap_or(0));
        let spared = match &set.spec().update_strategy {
            Some(strategy) if is(&strategy.type_, "OnDelete") => own.wanted,
            strategy => strategy.as_ref().and_then(|strategy| strategy.rolling_update.as_ref()?.partition).unwrap_or(0),
        };
        Self { to_update: own.wanted - spared, ..own }
    }

    fn daemon_set(set: Typed<DaemonSet>) -> Self {
        let spec = set.spec();
        let status = set.status();
        let on_delete = spec.update_strategy.as_ref().is_some_and(|strategy| is(&strategy.type_, "OnDelete"));
        Self {
            object: set.object.clone(),
            observed_generation: status.observed_generation,
            min_ready_seconds: spec.min_ready_seconds.unwrap_or(0),
            paused: false,
            wanted: status.desired_number_scheduled,
            to_update: if on_delete { 0 } else { status.desired_number_scheduled },
            present: status.current_number_scheduled,
            updated: status.updated_number_scheduled.unwrap_or(0),
            ready: status.number_ready,
            available: status.number_available.unwrap_or(0),
        }
    }

    /// Whether the workload's status is of its present spec.
    pub fn is_observed(&self) -> bool {
        self.observed_generation >= self.object["metadata"]["generation"].as_i64()
    }

    /// Whether all wanted pods are available, and the strategy has no more to update.
    pub fn is_rolled_out(&self) -> bool {
        self.present == self.wanted && self.available == self.wanted && self.updated >= self.to_update
    }
}

/// Returns the workloads of all five kinds. Jobs are not among them.
pub fn workloads(objects: &Snapshot) -> impl Iterator<Item = ReplicatedWorkload> {
    [("apps", "Deployment"), ("apps", "ReplicaSet"), ("apps", "StatefulSet"), ("apps", "DaemonSet")]
        .into_iter()
        .chain([("", "ReplicationController")])
        .flat_map(|(group, kind)| objects.of_kind(group, kind))
        .filter_map(|object| ReplicatedWorkload::of(objects, object))
}

/// Builds a pod as the workload or Job would make it, without a name. The pod stays JSON, so that a dry run loses no
/// newer field.
pub fn template_pod(workload: &Object) -> Object {
    let mut pod = workload["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["namespace"] = workload.namespace().into();
    pod.into()
}

/// Returns the Deployments whose controller is about to stop an old pod, or has yet to see their latest spec.
pub fn deployments_stopping_old_pods(objects: &Snapshot) -> BTreeSet<ObjectKey> {
    let all_pods = pods_by_workload(objects);
    let stops_old_pod = |deployment: &&Object| {
        let Some(workload) = ReplicatedWorkload::of(objects, deployment).filter(|workload| !workload.paused) else {
            return false;
        };
        let pods = all_pods.get(&deployment.key()).into_iter().flatten().filter(|pod| !pod.object.is_terminating());
        let templates: BTreeSet<_> = pods.clone().map(|pod| pod.object.label("pod-template-hash")).collect();
        let ready = pods.filter(|pod| pod.object.is_ready_pod()).count() as u64;
        let can_spare_one = |unavailable| ready + unavailable > u64::from(workload.wanted.unsigned_abs());
        !workload.is_observed() || templates.len() > 1 && max_unavailable(deployment).is_some_and(can_spare_one)
    };
    objects.of_kind("apps", "Deployment").filter(stops_old_pod).map(Object::key).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_complete_when_its_strategy_has_no_more_to_do() {
        for (strategy, updated, expected) in [
            (json!({"type": "RollingUpdate"}), 2, false),
            (json!({"type": "RollingUpdate"}), 3, true),
            (json!({"type": "OnDelete"}), 0, true),
            (json!({"rollingUpdate": {"partition": 2}}), 0, false),
            (json!({"rollingUpdate": {"partition": 2}}), 1, true),
            (json!({"rollingUpdate": {"partition": 9}}), 0, true),
        ] {
            let set = json!({
                "spec": {"replicas": 3, "updateStrategy": strategy},
                "status": {"replicas": 3, "availableReplicas": 3, "updatedReplicas": updated},
            });
            let workload = ReplicatedWorkload::stateful_set(Typed::new(set.into()));
            assert_eq!(workload.is_rolled_out(), expected, "{strategy} {updated}");
        }
    }
}
