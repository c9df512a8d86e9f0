//! Finds the workloads that cannot get their pods running, each with its obstacle.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, is_kubernetes_finalizer},
    recording::{Fidelity, Obstacle, Provider, ProviderEvidence, Stuck},
};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::Pod;

use crate::{
    mirror::{Snapshot, Typed},
    node::{NodePass, admission_obstacle, lasting_failures, pod_obstacle},
    objects::{PodExt, lineage, pods_by_workload},
    pods::{NotReady, last_warning},
    settle::{ControllerWrite, WaitsFor, unfinished},
    simulation::Simulation,
};

/// The kinds of an existing cluster's own objects that a trial's pod may use.
const POD_INPUTS: [&str; 6] =
    ["Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim", "PriorityClass", "RuntimeClass"];

/// One look for obstacles at a snapshot of the cluster.
pub struct ObstacleSearch<'a> {
    pub simulation: &'a Simulation,
    pub objects: &'a Snapshot,
    /// Lists what an existing cluster holds that the trial did not make.
    pub foreign_objects: &'a dyn Fn() -> Vec<Object>,
}

impl ObstacleSearch<'_> {
    /// Returns an entry for each workload, Job and bare pod that is not done: `None` for one that may still get there.
    /// What a real kubelet merely reports is an obstacle only once the cluster `has_settled`.
    pub fn unfinished(&self, has_settled: bool) -> Result<Vec<Option<Stuck>>> {
        let unfinished = unfinished(self.simulation, self.objects);
        if unfinished.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.with_foreign_inputs();
        let pass = NodePass::new(self.simulation, &known);
        let all_pods = pods_by_workload(self.objects);
        let takes_reports = has_settled && self.simulation.fidelity == Fidelity::RealPods;
        let failing = self.failing(&pass);
        let mut found = Vec::new();
        for pending in unfinished {
            let workload = pending.object.key();
            let pods = all_pods.get(&workload).map_or(&[][..], Vec::as_slice);
            let mut obstacle = newest_first(self.objects, pods).into_iter().find_map(|pod| pod_obstacle(&pass, pod));
            if obstacle.is_none()
                && pending.wait == WaitsFor::Write(ControllerWrite::CreatePod)
                && let Some(refusal) = ControllerWrite::CreatePod.refusal(&self.simulation.api, &pending.object)?
            {
                obstacle = admission_obstacle(&pass, &pending.object).or_else(|| Some(refused(&refusal)));
            }
            obstacle = obstacle.or_else(|| held_old_pod(pods)).or_else(|| failing.get(&workload).map(fails));
            if obstacle.is_none() && takes_reports {
                obstacle = self.reported(pods);
            }
            found.push(obstacle.map(|(obstacle, evidence)| Stuck { workload, obstacle, evidence }));
        }
        Ok(found)
    }

    /// Returns the workloads whose real containers fail for good. One of a baseline on kind is about to be set aside.
    fn failing(&self, pass: &NodePass) -> BTreeMap<ObjectKey, String> {
        let mut failing = lasting_failures(pass);
        failing.retain(|workload, _| workload.kind == "Pod" || !self.simulation.excuses_failures());
        failing
    }

    /// Returns [`Self::failing`] as obstacles. Between two exits, such a workload may look finished.
    pub fn failed_containers(&self) -> Vec<Stuck> {
        let stuck = |(workload, container): (&ObjectKey, &String)| {
            let (obstacle, evidence) = fails(container);
            Stuck { workload: workload.clone(), obstacle, evidence }
        };
        self.failing(&NodePass::new(self.simulation, self.objects)).iter().map(stuck).collect()
    }

    /// Returns those of `workloads` with a pod that no wait will help, each with the time that the others get.
    pub fn stuck_among(&self, workloads: &[&Object]) -> BTreeMap<ObjectKey, Wait> {
        if workloads.is_empty() {
            return BTreeMap::new();
        }
        let known = self.with_foreign_inputs();
        let pass = NodePass::new(self.simulation, &known);
        let all_pods = pods_by_workload(self.objects);
        let is_stuck = |workload: &ObjectKey| {
            let pods = all_pods.get(workload).into_iter().flatten();
            let mut obstacles = pods.filter_map(|pod| pod_obstacle(&pass, pod));
            obstacles.any(|(_, evidence)| evidence.provider() != Provider::Environment)
        };
        let last_turn =
            if self.simulation.fidelity == Fidelity::RealPods { Wait::KubeletEvents } else { Wait::ControllersTurn };
        let blocked = workloads.iter().map(|workload| workload.key()).filter(is_stuck).map(|key| (key, last_turn));
        blocked.chain(self.failing(&pass).into_keys().map(|key| (key, Wait::ControllersTurn))).collect()
    }

    /// Returns what a real kubelet or scheduler says of the first pod that is not ready.
    fn reported(&self, pods: &[Typed<Pod>]) -> Option<(Obstacle, ProviderEvidence)> {
        let (pod, reason) = pods.iter().find_map(|pod| Some((pod, NotReady::of(pod)?.reason)))?;
        // A Job's own failure or slowness is the step's.
        if pod.runs_to_completion() && pod.phase() != "Pending" {
            return None;
        }
        let message = match last_warning(&self.simulation.api, &pod.object) {
            Some(warning) if !reason.contains(&warning) => format!("{reason}; its last warning: {warning}"),
            _ => reason,
        };
        let is_placement = pod.unschedulable().is_some() || message.contains("Multi-Attach");
        let provider = if is_placement { Provider::Assumed } else { Provider::Nobody };
        Some((Obstacle::Reported { message }, provider.into()))
    }

    /// Adds the objects of an existing cluster that pods find although the trial did not make them.
    fn with_foreign_inputs(&self) -> Snapshot {
        let mut foreign = (self.foreign_objects)();
        foreign.retain(|object| POD_INPUTS.contains(&object.kind()));
        if foreign.is_empty() { self.objects.clone() } else { self.objects.all().cloned().chain(foreign).collect() }
    }
}

/// Sorts pods by their Deployment's revision, the newest first. A Deployment keeps a stuck pod of an older template
/// while the new one is stuck too, and it is the new one that counts.
fn newest_first<'a>(objects: &Snapshot, pods: &'a [Typed<Pod>]) -> Vec<&'a Typed<Pod>> {
    let revision = |pod: &Object| {
        let set = objects.get(lineage(objects, pod).get(1)?)?;
        set.annotation("deployment.kubernetes.io/revision")?.parse::<u64>().ok()
    };
    let mut pods = Vec::from_iter(pods);
    pods.sort_by_cached_key(|pod| Reverse(revision(&pod.object)));
    pods
}

fn fails(container: &String) -> (Obstacle, ProviderEvidence) {
    (Obstacle::Fails { container: container.into() }, Provider::Nobody.into())
}

/// Finds a pod that has stopped and that another program's finalizer keeps in the way.
fn held_old_pod(pods: &[Typed<Pod>]) -> Option<(Obstacle, ProviderEvidence)> {
    let stopped = pods.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds == Some(0));
    let finalizer = stopped.flat_map(|pod| pod.object.finalizers()).find(|name| !is_kubernetes_finalizer(name))?;
    Some((Obstacle::OldPod { finalizer: finalizer.into() }, Provider::Nobody.into()))
}

/// Turns the API server's refusal of a pod into an obstacle that holds only the cause.
fn refused(refusal: &str) -> (Obstacle, ProviderEvidence) {
    let cause =
        refusal.split_once("is forbidden: ").or(refusal.split_once("refused: ")).map_or(refusal, |(_, cause)| cause);
    (Obstacle::Refused { message: cause.into() }, Provider::Nobody.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_pods_of_a_deployments_latest_revision_come_first() {
        let set = |revision: &str| {
            let metadata = json!({"name": revision, "annotations": {"deployment.kubernetes.io/revision": revision}});
            Object::from(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata}))
        };
        let pod = |revision: &str| {
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": revision, "uid": "", "controller": true});
            Typed::new(json!({"metadata": {"name": revision, "ownerReferences": [owner]}}).into())
        };
        let revisions = ["9", "10", "2"];
        let pods = revisions.map(pod);
        let sorted = newest_first(&revisions.map(set).into_iter().collect(), &pods);
        assert_eq!(Vec::from_iter(sorted.iter().map(|pod| pod.object.name())), ["10", "9", "2"]);
    }
}
