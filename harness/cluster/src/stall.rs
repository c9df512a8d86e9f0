//! Workloads that cannot get their pods running, and the engine's wait for them that can only time out.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, is_kubernetes_finalizer},
    recording::{Fidelity, Obstacle, Provider, ProviderEvidence, Role, Stuck},
};
use k8s_openapi::api::core::v1::Pod;

use crate::{
    handle::Cluster,
    mirror::{Snapshot, Typed},
    node::{self, NodePass},
    objects::{PodExt, lineage, pods_by_workload},
    pods::{NotReady, last_warning},
    settle::{ControllerWrite, WaitsFor, unfinished},
};

const LOOK: Duration = Duration::from_millis(300);
/// Longer than the two seconds between Helm's looks.
const PATIENCE: Duration = Duration::from_secs(3);
/// For when the engine may not have got as far as its wait, and for real pods, whose makers take their time.
const LONG_PATIENCE: Duration = Duration::from_secs(12);

/// What an engine waits for beside its hooks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Awaited {
    pub workloads: bool,
    pub jobs: bool,
}

/// Watches the cluster during one of an engine's commands.
pub struct StallWatch<'a> {
    cluster: &'a Cluster,
    awaited: Awaited,
    start: Snapshot,
    looked: Instant,
    /// What was stuck at the last look, and since when.
    stuck: (Vec<Stuck>, Instant),
}

impl Cluster {
    pub fn watch_for_stall(&self, awaited: Awaited) -> StallWatch<'_> {
        let start = self.mirror().snapshot();
        let now = Instant::now();
        StallWatch { cluster: self, awaited, start, looked: now, stuck: (Vec::new(), now) }
    }

    /// What is stuck now that the cluster has settled, and what has stalled an engine since the last call.
    pub fn take_stuck(&self) -> Result<Vec<Stuck>> {
        let stalled = std::mem::take(&mut *self.simulation().stalled.lock().unwrap());
        let all = self.stuck(&self.mirror().snapshot(), true)?.into_iter().flatten().chain(stalled);
        Ok(all.map(|stuck| (stuck.workload.clone(), stuck)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// One entry for each workload, Job and bare pod that is not done: `None` for one that may still get there.
    fn stuck(&self, objects: &Snapshot, has_settled: bool) -> Result<Vec<Option<Stuck>>> {
        let simulation = self.simulation();
        let mut found = Vec::new();
        let unfinished = unfinished(simulation, objects);
        if unfinished.is_empty() {
            return Ok(found);
        }
        let known = self.with_foreign_inputs(objects);
        let pass = NodePass::new(simulation, &known);
        let pods = pods_by_workload(objects);
        for pending in unfinished {
            let workload = pending.object.key();
            let own = pods.get(&pending.object.key()).map_or(&[][..], Vec::as_slice);
            let mut obstacle = newest_first(objects, own).into_iter().find_map(|pod| node::pod_obstacle(&pass, pod));
            if obstacle.is_none() && pending.wait == WaitsFor::Write(ControllerWrite::CreatePod) {
                let refusal = ControllerWrite::CreatePod.refusal(&simulation.api, &pending.object)?;
                obstacle = refusal.map(|refusal| {
                    node::admission_obstacle(&pass, &pending.object).unwrap_or_else(|| refused(&refusal))
                });
            }
            let held = own.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds == Some(0));
            let finalizer = held.flat_map(|pod| pod.object.finalizers()).find(|name| !is_kubernetes_finalizer(name));
            let old_pod = finalizer.map(|name| (Obstacle::OldPod { finalizer: name.into() }, Provider::Nobody.into()));
            let reported = || {
                let mut real = own.iter().filter(|_| has_settled && simulation.fidelity == Fidelity::RealPods);
                let (pod, reason) = real.find_map(|pod| Some((pod, NotReady::of(pod)?.reason)))?;
                // A Job's own failure or slowness is the step's.
                let has_run = pod.runs_to_completion() && pod.phase() != "Pending";
                let warning = last_warning(&simulation.api, &pod.object).filter(|warning| !reason.contains(warning));
                let message =
                    warning.map_or(reason.clone(), |warning| format!("{reason}; its last warning: {warning}"));
                let is_placement = pod.unschedulable().is_some() || message.contains("Multi-Attach");
                let provider = if is_placement { Provider::Assumed } else { Provider::Nobody };
                (!has_run).then_some((Obstacle::Reported { message }, provider.into()))
            };
            found.push(obstacle.or(old_pod).or_else(reported).map(|(obstacle, evidence)| Stuck {
                workload,
                obstacle,
                evidence,
            }));
        }
        Ok(found)
    }

    /// The workloads with a pod that no wait will help.
    pub(crate) fn stuck_workloads(&self, objects: &Snapshot, workloads: &[&Object]) -> Vec<ObjectKey> {
        if workloads.is_empty() {
            return Vec::new();
        }
        let known = self.with_foreign_inputs(objects);
        let pods = pods_by_workload(objects);
        let pass = NodePass::new(self.simulation(), &known);
        let is_lasting = |(_, evidence): (Obstacle, ProviderEvidence)| evidence.provider() != Provider::Environment;
        let is_stuck = |key: &ObjectKey| {
            pods.get(key).into_iter().flatten().filter_map(|pod| node::pod_obstacle(&pass, pod)).any(is_lasting)
        };
        workloads.iter().map(|workload| workload.key()).filter(is_stuck).collect()
    }

    /// On an existing cluster, pods also find what the trial did not make.
    fn with_foreign_inputs(&self, objects: &Snapshot) -> Snapshot {
        let kinds = ["Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim", "PriorityClass", "RuntimeClass"];
        let mut foreign = self.foreign_objects();
        foreign.retain(|object| kinds.contains(&object.kind()));
        if foreign.is_empty() { objects.clone() } else { objects.all().cloned().chain(foreign).collect() }
    }
}

/// A Deployment keeps a stuck pod of an older template while the new one is stuck too, and it is the new one that counts.
fn newest_first<'a>(objects: &Snapshot, pods: &'a [Typed<Pod>]) -> Vec<&'a Typed<Pod>> {
    let revision = |pod: &Object| {
        let set = objects.get(lineage(objects, pod).get(1)?)?;
        set.annotation("deployment.kubernetes.io/revision")?.parse::<u64>().ok()
    };
    let mut pods = Vec::from_iter(pods);
    pods.sort_by_cached_key(|pod| Reverse(revision(&pod.object)));
    pods
}

fn refused(refusal: &str) -> (Obstacle, ProviderEvidence) {
    let cause =
        refusal.split_once("is forbidden: ").or(refusal.split_once("refused: ")).map_or(refusal, |(_, cause)| cause);
    (Obstacle::Refused { message: cause.into() }, Provider::Nobody.into())
}

impl StallWatch<'_> {
    /// Once nothing can change any more, the error that the engine's time-out stands for. Cheap enough to call in a loop.
    pub fn poll(&mut self) -> Result<Option<String>> {
        if self.looked.elapsed() < LOOK {
            return Ok(None);
        }
        self.looked = Instant::now();
        let simulation = self.cluster.simulation();
        let objects = self.cluster.mirror().snapshot();
        let at_rest = node::actions(simulation, &objects).is_empty();
        let stuck: Option<Vec<Stuck>> =
            if at_rest { self.cluster.stuck(&objects, false)?.into_iter().collect() } else { None };
        let stuck = stuck
            .filter(|all| all.iter().all(|it| it.evidence.provider() != Provider::Environment))
            .unwrap_or_default();
        if stuck != self.stuck.0 {
            self.stuck = (stuck, Instant::now());
        }
        let stuck = &self.stuck.0;
        let waited = self.stuck.1.elapsed();
        let mut overdue =
            stuck.iter().filter(|it| self.patience(&objects, &it.workload).is_some_and(|most| waited > most));
        let Some(first) = overdue.next() else { return Ok(None) };
        simulation.stalled.lock().unwrap().clone_from(stuck);
        Ok(Some(format!(
            "timed out waiting for {}: driftsim ended the wait, because its pods cannot start",
            first.workload
        )))
    }

    /// `None` if the engine does not wait for it.
    fn patience(&self, objects: &Snapshot, key: &ObjectKey) -> Option<Duration> {
        let edition = |object: &Object| (object.uid().to_string(), object["metadata"]["generation"].as_u64());
        let object = objects.get(key)?;
        let simulation = self.cluster.simulation();
        let is_new = self.start.get(key).map(edition) != Some(edition(object));
        let is_sure = if object.annotation("helm.sh/hook").is_some() {
            is_new.then_some(true)?
        } else {
            let needs = simulation.needs();
            let mut own =
                needs.current()?.declared().iter().filter(|it| it.role == Role::Resource).map(|it| it.object.key());
            let waits = self.awaited.workloads && (self.awaited.jobs || key.kind != "Job");
            (waits && own.clone().any(|own| own == *key))
                .then(|| is_new && own.all(|own| objects.get(&own).is_some()))?
        };
        Some(if is_sure && simulation.fidelity == Fidelity::SimulatedPods { PATIENCE } else { LONG_PATIENCE })
    }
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
