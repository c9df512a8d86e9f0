//! Rollouts, Jobs and autoscalers.

use driftsim_core::object::{Object, ObjectKey, text};
use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, batch::v1::Job, core::v1::Pod};

use super::pending::{ControllerWrite, Pending, WaitsFor};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{PodExt, ReplicatedWorkload, SpecAndStatus, owner_key, pods_by_workload, template_pod, workloads},
    pods::NotReady,
    simulation::Simulation,
};

/// Returns the workloads, Jobs and autoscalers that are not at rest.
pub fn pending(simulation: &Simulation, objects: &Snapshot) -> Vec<Pending> {
    let all = pods_by_workload(objects);
    let pods =
        |owner: &Object| OwnedPods { simulation, objects, all: all.get(&owner.key()).map_or(&[][..], Vec::as_slice) };
    // A Deployment speaks for its ReplicaSets.
    let is_top_level =
        |workload: &ReplicatedWorkload| !workload.object.owners().iter().any(|owner| owner["kind"] == "Deployment");
    (workloads(objects).filter(is_top_level).filter_map(|workload| rollout(&workload, &pods(&workload.object))))
        .chain(objects.list::<Job>().filter_map(|one| job(&one, &pods(&one.object))))
        .chain(objects.list().filter_map(|one| autoscaler(objects, &one)))
        .filter(|pending| !pending.object.is_terminating())
        .collect()
}

/// The pods of one workload or Job.
struct OwnedPods<'a> {
    simulation: &'a Simulation,
    objects: &'a Snapshot,
    all: &'a [Typed<Pod>],
}

impl OwnedPods<'_> {
    fn is_kept_unready(&self, pod: &Typed<Pod>) -> bool {
        self.simulation.keeps_unready(self.objects, &pod.object)
    }

    fn any_stays_unready(&self) -> bool {
        self.all.iter().any(|pod| !pod.has_ended() && self.is_kept_unready(pod))
    }

    /// Returns the owner's wait: for a pod that a scheduler or kubelet has reported on, or else for its controller to
    /// make one.
    fn awaited_by(&self, owner: &Object, state: String) -> Pending {
        let is_reported =
            |pod: &&Typed<Pod>| pod.container_statuses().next().is_some() || pod.unschedulable().is_some();
        let reported = self.all.iter().filter(is_reported).filter(|pod| !self.is_kept_unready(pod));
        match reported.filter_map(NotReady::of).min_by_key(|not_ready| not_ready.timeout) {
            Some(NotReady { reason, timeout }) => {
                Pending::new(owner, format!("{state}; {reason}"), WaitsFor::Node(timeout))
            }
            None => Pending::new(owner, state, WaitsFor::Write(ControllerWrite::CreatePod)),
        }
    }
}

/// Returns the wait of a workload whose rollout is not complete, or whose status is behind its pods.
fn rollout(workload: &ReplicatedWorkload, pods: &OwnedPods) -> Option<Pending> {
    let ReplicatedWorkload { object, wanted, updated, available, .. } = workload;
    let pending = |state: String, wait| Some(Pending::new(object, state, wait));
    let observed = workload.is_observed();
    let ready = pods.all.iter().filter(|pod| pod.object.is_ready_pod()).count() as i32;
    if observed && ready != workload.ready {
        return pending(format!("its status counts {} ready pods of {ready}", workload.ready), WaitsFor::Controller);
    }
    if observed && workload.is_rolled_out() {
        return None;
    }
    // A Deployment replaces unready pods of an older template. The other kinds may wait for them.
    let lasting = object.kind() != "Deployment"
        || pods.simulation.is_down(pods.objects, object)
        || pods.simulation.scripted_state_of(&template_pod(object)).is_some();
    let held = pods.all.iter().any(|pod| pod.is_gated()) || lasting && pods.any_stays_unready();
    let state = format!("wants {wanted} pods; {updated} are up to date and {available} available");
    if observed && (held || workload.paused) {
        return pending(state, WaitsFor::Intended);
    }
    if let Some(pod) = pods.all.iter().find(|pod| pod.metadata.deletion_grace_period_seconds == Some(0)) {
        return pending(format!("{state}; a finalizer holds {}", pod.object.key()), WaitsFor::UncertainController);
    }
    if let Some(failure) = object.condition("Progressing").filter(|state| state["reason"] == "ReplicaSetCreateError") {
        return pending(text(&failure["message"]).into(), WaitsFor::UncertainController);
    }
    let failure = object.condition("ReplicaFailure").map(|failure| text(&failure["message"]).into());
    Some(pods.awaited_by(object, failure.unwrap_or(state)))
}

/// Returns the position in `status.conditions` of the condition that ended a Job.
pub fn end_of(job: &Job) -> Option<usize> {
    let mut conditions = job.status().conditions.iter().flatten();
    conditions.position(|condition| matches!(&*condition.type_, "Complete" | "Failed") && condition.status == "True")
}

/// Returns the wait of a Job that has not finished, or that is due to be deleted for its time to live.
fn job(job: &Typed<Job>, pods: &OwnedPods) -> Option<Pending> {
    let object = &job.object;
    let spec = job.spec();
    if spec.managed_by.as_ref().is_some_and(|name| name != "kubernetes.io/job-controller") {
        return None;
    }
    if end_of(job).is_some() {
        // A copied Job is as likely to be there at the real upgrade as it is now.
        if pods.simulation.copied.get().is_some_and(|copied| copied.holds(object.uid())) {
            return None;
        }
        let state = "has finished, and its time to live has passed";
        return spec
            .ttl_seconds_after_finished
            .map(|_| Pending::new(object, state, WaitsFor::Write(ControllerWrite::Delete)));
    }
    let idle = spec.suspend == Some(true) || spec.parallelism == Some(0);
    Some(match idle || pods.any_stays_unready() {
        true => Pending::new(object, "has not finished", WaitsFor::Intended),
        false => pods.awaited_by(object, "has not finished".into()),
    })
}

/// Returns the key of what an autoscaler scales.
pub fn scale_target(autoscaler: &Object) -> ObjectKey {
    owner_key(autoscaler, &autoscaler["spec"]["scaleTargetRef"])
}

/// Returns the wait of an autoscaler whose target is out of bounds. Without metrics an autoscaler only brings its
/// target within bounds, and it leaves one that is scaled to zero.
fn autoscaler(objects: &Snapshot, autoscaler: &Typed<HorizontalPodAutoscaler>) -> Option<Pending> {
    let object = &autoscaler.object;
    let spec = autoscaler.spec();
    // The target may be a custom resource.
    let target = objects.get(&scale_target(object))?;
    let replicas = target["spec"]["replicas"].as_i64().filter(|replicas| *replicas > 0)?;
    let least = i64::from(spec.min_replicas.unwrap_or(0));
    let most = i64::from(spec.max_replicas);
    if (least..=most).contains(&replicas) || target.is_terminating() {
        return None;
    }
    let state = format!("{} has {replicas} replicas, not {least} to {most}", target.key());
    Some(match object.condition("AbleToScale").filter(|able| able["status"] == "False") {
        Some(unable) => {
            Pending::new(object, format!("{state}: {}", text(&unable["message"])), WaitsFor::UncertainController)
        }
        None => Pending::new(object, state, WaitsFor::Controller),
    })
}
