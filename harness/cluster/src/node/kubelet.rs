//! Starts and stops the pods that are bound to a node.

use driftsim_core::{
    object::{Object, items},
    pods::inputs,
    recording::{Obstacle, Provider, StandIn},
};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::{
    action::{NodeAction, NodeOperation},
    conditions::{Blocked, Stage, first_failed},
    made_up,
    pass::{NodePass, PodStep},
    status::{PodState, says_the_same, status},
    sweep,
};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{PodExt, ReplicatedWorkload, SpecAndStatus, is, lineage},
    simulation::{Pruning, Simulation, seconds_ago},
};

/// How long ago a failed pod is said to have ended. The Job controller counts its back-off, of ten minutes at most,
/// from the end of the last failed pod.
const JOB_BACKOFF_SECONDS: i64 = 601;

/// Returns the state that the kubelet brings a pod to, once it can start it.
pub fn desired_state(simulation: &Simulation, objects: &Snapshot, pod: &Typed<Pod>) -> PodState {
    let ends = pod.runs_to_completion();
    match pod.phase() {
        "Succeeded" => PodState::Succeeded,
        "Failed" => PodState::Failed,
        _ if ends && simulation.scripted_state_of(&pod.object) == Some("fail") => PodState::Failed,
        _ if simulation.keeps_unready(objects, &pod.object) => PodState::Unready,
        _ if ends => PodState::Succeeded,
        _ => PodState::Ready,
    }
}

/// Returns what comes next for a pod that has a node or is being deleted, or `None` if the pod is as it should be.
pub(super) fn next(pass: &NodePass, pod: &Typed<Pod>) -> Option<PodStep> {
    let simulation = pass.simulation;
    let object = &pod.object;
    let act = |state, operation| Some(PodStep::Act(NodeAction::new(object, state, operation)));
    if object.is_terminating() {
        // The Job controller lets go of a pod only once it has ended.
        return if !pod.has_ended() && object.finalizers().next().is_some() {
            act("is stopping", NodeOperation::Status(json!(status(pod, PodState::Failed, None, &seconds_ago(0)))))
        } else {
            act("is stopping", NodeOperation::Delete).filter(|_| pod.metadata.deletion_grace_period_seconds != Some(0))
        };
    }
    let desired = desired_state(simulation, pass.objects, pod);
    if pod.has_ended() || desired == PodState::Ready && object.is_ready_pod() {
        return None;
    }
    if let Some(message) = simulation.copied.get().and_then(|copied| copied.failure(object)) {
        return Some(PodStep::Stuck(Obstacle::Reported { message: message.clone() }, Provider::Nobody.into()));
    }
    let images = simulation.images.lock().unwrap().clone();
    let blocked = first_failed(pass.objects, object, &|need| simulation.needs().is_met(need), &images);
    let stand_in = blocked.as_ref().and_then(|blocked| stand_in(pass, object, blocked));
    if let Some(stand_in) = stand_in.clone().filter(|stand_in| stand_in.evidence.provider().is_stood_in_for()) {
        return act("has not started", NodeOperation::StandIn(stand_in, None));
    }
    if blocked.is_none() && pod.phase() != "Running" && is_starting(pass, pod, desired) {
        return act("has not started", NodeOperation::Wait);
    }
    if blocked.is_none()
        && desired == PodState::Succeeded
        && let Some(operation) = sweep::next(pass, object)
    {
        return act("has not finished", operation);
    }
    let age = match (desired, &blocked) {
        (_, Some(_)) => 0,
        (PodState::Failed, _) => JOB_BACKOFF_SECONDS,
        _ => min_ready_seconds(pass.objects, object),
    };
    // Containers that run beside one that cannot start are left running.
    let state = if blocked.is_some() && pod.runs_to_completion() { PodState::Unready } else { desired };
    let status = status(pod, state, blocked.as_ref(), &seconds_ago(age));
    if !says_the_same(&status, pod.status()) {
        let has_started =
            blocked.as_ref().is_none_or(|blocked| !matches!(blocked.stage, Stage::Mount | Stage::Container(_)));
        let event = blocked.and_then(|blocked| blocked.event());
        let started = has_started.then(|| pass.workload_of(object));
        return act("has not started", NodeOperation::Report { status: json!(status), event, started });
    }
    Some(PodStep::Stuck(blocked?.obstacle, stand_in.map_or(Provider::Nobody.into(), |stand_in| stand_in.evidence)))
}

/// Returns the obstacle of a pod on which a real kubelet has reported. A need that has a creator is none, because a
/// real creator takes its own time.
pub(super) fn diagnose(pass: &NodePass, pod: &Typed<Pod>) -> Option<PodStep> {
    let images = pass.simulation.images.lock().unwrap().clone();
    let blocked = first_failed(pass.objects, &pod.object, &|_| false, &images)
        .filter(|blocked| has_reached(pod, blocked.stage))?;
    let evidence = stand_in(pass, &pod.object, &blocked).map_or(Provider::Nobody.into(), |stand_in| stand_in.evidence);
    let is_coming = matches!(evidence.provider(), Provider::Creator(_))
        || pass.simulation.is_kind() && made_up::is_due(pass, &blocked.obstacle, &evidence);
    (!is_coming).then_some(PodStep::Stuck(blocked.obstacle, evidence))
}

/// Whether a real kubelet's status shows that the pod has come to this stage. The kubelet writes why a container cannot
/// start only at its next sync, up to 15 s after the Event.
fn has_reached(pod: &Typed<Pod>, stage: Stage) -> bool {
    let state = |name| pod.container_statuses().find(|status| status.name == name)?.state.as_ref();
    match stage {
        Stage::Mount => pod.container_statuses().next().is_some(),
        Stage::Container(name) => state(name).and_then(|state| state.waiting.as_ref()).is_some_and(|waiting| {
            ["CreateContainerConfigError", "InvalidImageName", "ErrImagePull", "ImagePullBackOff"]
                .iter()
                .any(|reason| is(&waiting.reason, reason))
        }),
        Stage::Probe(name) => state(name).is_some_and(|state| state.running.is_some()),
        Stage::ReadinessGate => false,
    }
}

/// Returns the stand-in that would help a blocked pod, if what blocks it is a need.
fn stand_in(pass: &NodePass, pod: &Object, blocked: &Blocked) -> Option<StandIn> {
    let Obstacle::Lacks(need) = &blocked.obstacle else { return None };
    Some(pass.stand_in(pod, need.clone(), blocked.is_after_init(pod)))
}

/// Whether a pod that could start must wait for old pods to stop. A real pod takes longer to start than controllers and
/// engines take to stop the old ones. Here it takes just that long, so that the order of events is the real one and does
/// not depend on the machine's load.
fn is_starting(pass: &NodePass, pod: &Typed<Pod>, desired: PodState) -> bool {
    let simulation = pass.simulation;
    // Whoever would stop the old pods may be the one whose request waits for this pod's webhook.
    if simulation.called_services.lock().unwrap().iter().any(|service| service.selects(&pod.object)) {
        return false;
    }
    let is_rolling_out = || pass.stopping_old_pods().contains(&pass.workload_of(&pod.object));
    let is_pruning = || match simulation.pruning(pass.objects) {
        Pruning::Done => false,
        Pruning::AwaitsEngine => !simulation.has_waited(Wait::EngineBeforePrune, &pass.engine_progress().to_string()),
        Pruning::AwaitsGarbageCollector => true,
    };
    let awaits_old_pods = desired == PodState::Ready && (is_rolling_out() || is_pruning());
    (awaits_old_pods || awaits_volume(pass.objects, pod))
        && !simulation.has_waited(Wait::OldPodsStopping, pod.object.uid())
}

/// Whether a pod that is stopping on another node holds one of this pod's ReadWriteOnce claims. A holder that stays is
/// taken to be on this node, because the verdict must not depend on the scheduler's choice. `stuck-rollout` warns of
/// that from the templates.
fn awaits_volume(objects: &Snapshot, pod: &Typed<Pod>) -> bool {
    let claims = inputs(&pod.object).into_iter().filter_map(|input| objects.get(&input.object));
    claims.filter(|claim| items(&claim["spec"]["accessModes"]) == ["ReadWriteOnce"]).any(|claim| {
        let mut others = objects.list::<Pod>().filter(|other| other.spec().node_name != pod.spec().node_name);
        others.any(|other| {
            other.object.is_terminating() && !other.has_ended() && other.mounts(claim.namespace(), claim.name())
        })
    })
}

/// Returns how long a pod must say that it has been ready for its workload to count it as available at once.
pub(super) fn min_ready_seconds(objects: &Snapshot, pod: &Object) -> i64 {
    let owners =
        lineage(objects, pod).into_iter().filter_map(|key| ReplicatedWorkload::of(objects, objects.get(&key)?));
    let longest = owners.map(|owner| i64::from(owner.min_ready_seconds)).max();
    longest.filter(|seconds| *seconds > 0).map_or(0, |seconds| seconds + 1)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::{OfflineSimulation, SCALES, changed, deployment, object, pod_of, ready};

    fn time_to_start(test: &OfflineSimulation, pod: &Object) -> Option<Duration> {
        test.time_until(|| has_started(test, pod))
    }

    fn has_started(test: &OfflineSimulation, pod: &Object) -> bool {
        let objects = test.0.mirror.snapshot();
        let step = next(&NodePass::new(&test.0, &objects), &Typed::new(pod.clone()));
        matches!(step, Some(PodStep::Act(NodeAction { operation: NodeOperation::Report { .. }, .. })))
    }

    /// An upgrade that replaces the Deployment `old`, which has a ready pod, with `new`. Returns the new pod.
    fn rename_workload(test: &OfflineSimulation) -> Object {
        let old = deployment("old");
        let new = deployment("new");
        test.expect(&[&old]);
        test.put(&[&old, &ready(&pod_of(&old, "old-1"))]);
        test.expect(&[&new]);
        let pod = pod_of(&new, "new-1");
        test.put(&[&new, &pod]);
        pod
    }

    #[test]
    fn a_new_pod_starts_only_after_the_old_one_that_its_rollout_can_spare_at_any_scale() {
        for scale in SCALES {
            let test = OfflineSimulation::new(scale);
            let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}});
            let web = changed(&deployment("web"), json!({"spec": {"strategy": strategy}}));
            let pod = |hash| changed(&pod_of(&web, hash), json!({"metadata": {"labels": {"pod-template-hash": hash}}}));
            test.put(&[&web, &ready(&pod("old")), &pod("new")]);
            assert!(!has_started(&test, &pod("new")));
            test.0.clock.advance(Duration::from_secs(9));
            assert!(!has_started(&test, &pod("new")), "{scale}");
            test.delete(&pod("old"));
            assert!(has_started(&test, &pod("new")));
        }
    }

    #[test]
    fn a_new_pod_gives_up_on_an_idle_engine_sooner_than_on_the_garbage_collector() {
        for scale in SCALES {
            for (is_deleted, wait) in [(false, Wait::EngineBeforePrune), (true, Wait::OldPodsStopping)] {
                let test = OfflineSimulation::new(scale);
                let pod = rename_workload(&test);
                if is_deleted {
                    test.delete(&deployment("old"));
                }
                assert_eq!(time_to_start(&test, &pod), Some(test.0.clock.duration(wait)), "{wait:?} at {scale}");
            }
        }
    }

    #[test]
    fn a_new_pod_waits_for_an_old_one_that_outlives_its_replica_set_but_not_for_an_orphan() {
        for is_orphaned in [false, true] {
            let test = OfflineSimulation::new(1.0);
            let old = deployment("old");
            let new = deployment("new");
            let owners = pod_of(&old, "any")["metadata"]["ownerReferences"].clone();
            let orphaned_set = object("apps/v1", "ReplicaSet", "old-a", json!({"spec": old["spec"]}));
            let set = changed(&orphaned_set, json!({"metadata": {"ownerReferences": owners}}));
            test.expect(&[&old]);
            test.put(&[&old, &set, &ready(&pod_of(&set, "old-1"))]);
            test.expect(&[&new]);
            let pod = pod_of(&new, "new-1");
            test.put(&[&new, &pod]);
            test.delete(&old);
            if is_orphaned {
                test.put(&[&orphaned_set])
            } else {
                test.delete(&set)
            }
            assert_eq!(has_started(&test, &pod), is_orphaned);
        }
    }

    #[test]
    fn an_engine_that_still_writes_keeps_the_new_pod_waiting() {
        let test = OfflineSimulation::new(0.25);
        let pod = rename_workload(&test);
        for generation in 2..10 {
            assert!(!has_started(&test, &pod));
            test.0.clock.advance(Duration::from_millis(400));
            let edition = json!({"metadata": {"generation": generation}, "status": {"observedGeneration": generation}});
            test.put(&[&changed(&deployment("new"), edition)]);
        }
    }

    #[test]
    fn a_pod_for_which_a_webhook_call_waits_starts_at_once() {
        let test = OfflineSimulation::new(4.0);
        let pod = rename_workload(&test);
        let service = object("v1", "Service", "hooks", json!({"spec": {"selector": {"app": "new"}}}));
        test.0.called_services.lock().unwrap().push(service);
        assert!(has_started(&test, &pod));
    }

    #[test]
    fn a_real_pod_is_stuck_only_once_its_kubelet_says_so() {
        let reached = |state, stage| {
            let pod = json!({"status": {"containerStatuses": [{"name": "main", "state": state}]}});
            has_reached(&Typed::new(pod.into()), stage)
        };
        let waiting = |reason| json!({"waiting": {"reason": reason}});
        assert!(!reached(waiting("PodInitializing"), Stage::Container("main")));
        assert!(reached(waiting("CreateContainerConfigError"), Stage::Container("main")));
        assert!(!reached(waiting("ContainerCreating"), Stage::Probe("main")));
        assert!(reached(json!({"running": {}}), Stage::Probe("main")));
        assert!(reached(waiting("ContainerCreating"), Stage::Mount));
    }
}
