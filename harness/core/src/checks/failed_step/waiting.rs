//! What a step that ran out of time was waiting for.

use std::collections::BTreeMap;

use crate::{
    history::{History, Provenance, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Verb},
};

/// Each object that had not come to rest when the step ended, with its state: deletions first.
pub(super) fn pending<'a>(history: &History, step: &'a Step) -> Vec<(&'a ObjectKey, String)> {
    let mut states: BTreeMap<&ObjectKey, String> =
        step.unsettled.iter().map(|(key, state)| (*key, state.to_string())).collect();
    for (key, object) in step.after.iter() {
        let state = match history.provenance(object) {
            Provenance::Kubernetes => None,
            _ if object.is_terminating() => Some(match object.finalizers().collect::<Vec<_>>().join(", ") {
                finalizers if finalizers.is_empty() => "terminating".into(),
                finalizers => format!("held by the finalizer {finalizers}"),
            }),
            Provenance::Chart { release, .. } if Some(release) == step.unit.as_deref() => unready(object),
            _ => None,
        };
        states.extend(state.map(|state| (key, state)));
    }
    let mut pending: Vec<_> = states.into_iter().collect();
    pending.sort_by_key(|(key, _)| (!is_held(step, key), matches!(key.kind.as_str(), "Pod" | "ReplicaSet")));
    pending
}

/// Whether the object is still being deleted after the step.
pub(super) fn is_held(step: &Step, key: &ObjectKey) -> bool {
    step.after.get(key).is_some_and(|object| object.is_terminating())
}

/// Whether `key` is a Job that completed in this step, and then went because of its time to live.
pub(super) fn has_expired(step: &Step, key: &ObjectKey) -> bool {
    let last = step.changes_to(key).next_back().filter(|change| change.verb == Verb::Deleted);
    last.is_some_and(|last| last.object.as_job().time_to_live().is_some() && last.object.condition_is_true("Complete"))
        && step.deleter(key).is_some_and(|request| request.actor == Actor::Kubernetes)
}

/// The state of a workload, Job or claim in words, if it is not ready.
fn unready(object: &Object) -> Option<String> {
    let workload = object.as_workload();
    let (wanted, updated) = match (object.group(), object.kind()) {
        ("apps", "Deployment" | "StatefulSet") => (workload.replicas().unwrap_or(1), workload.updated_replicas()),
        ("apps", "DaemonSet") => (workload.wanted_daemons().unwrap_or_default(), workload.updated_daemons()),
        ("batch", "Job") if object.condition_is_true("Failed") => return Some("failed".into()),
        ("batch", "Job") => return (!object.condition_is_true("Complete")).then(|| "not finished".into()),
        ("", "PersistentVolumeClaim") => return (object.as_claim().phase() == "Pending").then(|| "not bound".into()),
        _ => return None,
    };
    let ready = workload.ready_pods();
    if ready < wanted {
        return Some(format!("{ready} of {wanted} pods ready"));
    }
    // In a rollout that hangs, the pods that are ready are the old ones.
    (updated < wanted || workload.existing_replicas() > wanted)
        .then(|| "its new pods have not replaced the old ones".into())
}
