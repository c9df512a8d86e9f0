//! Rollouts, Jobs and autoscalers.

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

use super::pending::{Need, Outlook, Pending};
use crate::cluster::{
    node::{Fate, fate, is_marked},
    owners::{owner_key, pods_by_workload, pods_of, template_pod, workloads},
    scene::Scene,
};

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn rollouts(scene: &Scene) -> Vec<Pending> {
    let mut workloads = workloads(&scene.mirror);
    // A Deployment speaks for its ReplicaSets.
    workloads.retain(|workload| {
        !workload.is_terminating() && !workload.owners().iter().any(|owner| owner["kind"] == "Deployment")
    });
    let pods = pods_by_workload(&scene.mirror);
    let own = |workload: &Object| pods.get(&workload.key()).map_or(&[][..], Vec::as_slice);
    workloads.iter().filter_map(|workload| rollout(scene, workload, own(workload))).collect()
}

fn rollout(scene: &Scene, workload: &Object, pods: &[Object]) -> Option<Pending> {
    let pending = |state: String, outlook| Some(Pending::new(workload, state, outlook));
    let observed = count(&workload["status"]["observedGeneration"]) >= count(&workload["metadata"]["generation"]);
    let progress = Progress::of(workload);
    let ready = pods.iter().filter(|pod| pod.is_ready_pod()).count() as u64;
    if observed && ready != progress.ready {
        return pending(format!("its status counts {} ready pods of {ready}", progress.ready), Outlook::Certain);
    }
    if observed && progress.is_complete() {
        return None;
    }
    // A Deployment replaces unready pods of an older template. The other kinds may wait for them.
    let lasting =
        workload.kind() != "Deployment" || scene.is_down(workload) || is_marked(scene, &template_pod(workload));
    let gated = |pod: &Object| !items(&pod["spec"]["schedulingGates"]).is_empty();
    let held = pods.iter().any(|pod| gated(pod) || lasting && fate(scene, pod) == Fate::Unready);
    let Progress { wanted, updated, available, .. } = progress;
    let state = format!("wants {wanted} pods; {updated} are up to date and {available} available");
    if observed && (held || workload["spec"]["paused"] == true) {
        return pending(state, Outlook::Intended);
    }
    if let Some(pod) = pods.iter().find(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0) {
        return pending(format!("{state}; a finalizer holds {}", pod.key()), Outlook::Doubtful);
    }
    if let Some(failure) = workload.condition("Progressing").filter(|state| state["reason"] == "ReplicaSetCreateError")
    {
        return pending(text(&failure["message"]).into(), Outlook::Doubtful);
    }
    match workload.condition("ReplicaFailure") {
        Some(failure) => pending(text(&failure["message"]).into(), Outlook::Needs(Need::NewPod)),
        None => pending(state, Outlook::Needs(Need::NewPod)),
    }
}

/// A workload's own account of its pods.
#[derive(Debug)]
struct Progress {
    wanted: u64,
    /// How many its strategy brings up to date by itself.
    to_update: u64,
    present: u64,
    updated: u64,
    ready: u64,
    available: u64,
}

impl Progress {
    fn of(workload: &Object) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        let (wanted, fields) = match workload.kind() {
            "DaemonSet" => (
                count(&status["desiredNumberScheduled"]),
                ["currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"],
            ),
            "Deployment" | "StatefulSet" => {
                (count(&spec["replicas"]), ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"])
            }
            _ => (count(&spec["replicas"]), ["replicas", "replicas", "readyReplicas", "availableReplicas"]),
        };
        let [present, updated, ready, available] = fields.map(|field| count(&status[field]));
        let strategy = &spec["updateStrategy"];
        let to_update = if strategy["type"] == "OnDelete" || spec["paused"] == true {
            0
        } else {
            wanted.saturating_sub(count(&strategy["rollingUpdate"]["partition"]))
        };
        Self { wanted, to_update, present, updated, ready, available }
    }

    fn is_complete(&self) -> bool {
        self.present == self.wanted && self.available == self.wanted && self.updated >= self.to_update
    }
}

/// The position in `status.conditions` of the condition that ended a Job.
pub fn end_of(job: &Object) -> Option<usize> {
    let ends =
        |condition: &Value| matches!(text(&condition["type"]), "Complete" | "Failed") && condition["status"] == "True";
    items(&job["status"]["conditions"]).iter().position(ends)
}

pub fn job(scene: &Scene, job: &Object) -> Option<Pending> {
    let spec = &job["spec"];
    let foreign = spec["managedBy"].as_str().is_some_and(|name| name != "kubernetes.io/job-controller");
    if job.is_terminating() || foreign {
        return None;
    }
    if end_of(job).is_some() {
        let state = "has finished, and its time to live has passed";
        return spec["ttlSecondsAfterFinished"]
            .is_u64()
            .then(|| Pending::new(job, state, Outlook::Needs(Need::Delete)));
    }
    let held = pods_of(&scene.mirror, job).iter().any(|pod| fate(scene, pod) == Fate::Unready);
    let idle = spec["suspend"] == true || spec["parallelism"] == 0;
    Some(Pending::new(
        job,
        "has not finished",
        if held || idle { Outlook::Intended } else { Outlook::Needs(Need::NewPod) },
    ))
}

/// Without metrics an autoscaler only brings its target within bounds, and it leaves one that is scaled to zero.
pub fn autoscaler(scene: &Scene, autoscaler: &Object) -> Option<Pending> {
    let spec = &autoscaler["spec"];
    let target = scene.mirror.get(&owner_key(autoscaler, &spec["scaleTargetRef"]))?;
    let replicas = target["spec"]["replicas"].as_u64().filter(|replicas| *replicas > 0)?;
    let (least, most) = (count(&spec["minReplicas"]), count(&spec["maxReplicas"]));
    if (least..=most).contains(&replicas) || autoscaler.is_terminating() || target.is_terminating() {
        return None;
    }
    let state = format!("{} has {replicas} replicas, not {least} to {most}", target.key());
    Some(match autoscaler.condition("AbleToScale").filter(|able| able["status"] == "False") {
        Some(unable) => Pending::new(autoscaler, format!("{state}: {}", text(&unable["message"])), Outlook::Doubtful),
        None => Pending::new(autoscaler, state, Outlook::Certain),
    })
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
            let set = Object::from(json!({
                "kind": "StatefulSet",
                "spec": {"replicas": 3, "updateStrategy": strategy},
                "status": {"replicas": 3, "availableReplicas": 3, "updatedReplicas": updated},
            }));
            assert_eq!(Progress::of(&set).is_complete(), expected, "{strategy} {updated}");
        }
    }
}
