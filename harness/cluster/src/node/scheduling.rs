//! Pods that the real scheduler cannot place. The trial stands in for the node that the user's cluster may have.

use std::collections::BTreeSet;

use driftsim_core::{
    object::{Object, items, text},
    pods::{host_ports, inputs, pod_of, replicas},
    recording::{Need, Obstacle, Provider},
};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::{Value, json};

use super::{
    action::{NodeAction, NodeOperation},
    admission::{self, admission_obstacle, labelled_node},
    machine::{NODES, NodeSelector},
    pass::{NodePass, PodStep},
    volumes::{missing_class, volume_for},
};
use crate::{
    mirror::Typed,
    objects::{PodExt, SpecAndStatus, awaits_consumer, class_of, has_volume, is, needs_new_volume},
};

/// Returns what comes next for a pod without a node: a wait for the scheduler, a stand-in, or an obstacle.
pub(super) fn next(pass: &NodePass, pod: &Typed<Pod>) -> Option<PodStep> {
    let object = &pod.object;
    let act = |operation| Some(PodStep::Act(NodeAction::new(object, "is not scheduled", operation)));
    let stand_in = |need, then| act(NodeOperation::StandIn(pass.stand_in(object, need, false), Some(Box::new(then))));
    let selector = NodeSelector::of(object);
    let nodes: Vec<&Object> = pass.objects.of_kind("", "Node").filter(|node| selector.picks(node)).collect();
    if let Some(action) = labelled_node(pass, object).filter(|_| nodes.is_empty()) {
        return Some(PodStep::Act(action));
    }
    let bind = || {
        NodeOperation::Bind(pinned_node(object).or(nodes.first().map(|node| node.name())).unwrap_or(NODES[0]).into())
    };
    if let Some(name) = pod.spec().scheduler_name.as_ref().filter(|name| *name != "default-scheduler") {
        return stand_in(Need::Scheduler(name.clone()), bind());
    }
    let Some(reasons) = reasons(pod).filter(|_| !is_about_to_change(pass, pod)) else {
        return act(NodeOperation::Wait);
    };
    // The scheduler writes nothing when it tries again and comes to the same verdict, so only time tells that it has.
    let is_final =
        || pass.simulation.has_waited(Wait::SchedulerVerdict, &format!("{} {}", object.uid(), last_change(pass)));
    if let Some(stuck) = diagnose(pass, pod) {
        return if matches!(stuck, PodStep::Stuck(Obstacle::Lacks(_), _)) || is_final() {
            Some(stuck)
        } else {
            act(NodeOperation::Wait)
        };
    }
    // The scheduler can miss that a claim was bound, and then tries again only after minutes.
    if is_outdated(&reasons, claims(pass, object)) && admission::needs(pass.objects, object).is_empty() {
        return act(if is_final() { bind() } else { NodeOperation::Wait });
    }
    if let Some(obstacle) = obstacle_on_copy(pass, pod) {
        let is_sure = matches!(obstacle, Obstacle::Lacks(_)) || is_final();
        return if is_sure {
            Some(PodStep::Stuck(obstacle, Provider::Nobody.into()))
        } else {
            act(NodeOperation::Wait)
        };
    }
    // A node that is drained gets a replacement with the same labels and volumes, which it stands for itself.
    if let Some(drained) = nodes.iter().find(|node| node["spec"]["unschedulable"] == true) {
        return act(NodeOperation::Bind(drained.name().into()));
    }
    let siblings = pass
        .objects
        .list::<Pod>()
        .filter(|other| keeps_its_node(other) && pass.workload_of(&other.object) == pass.workload_of(object));
    let placed = siblings.count();
    let wanted = pass.objects.get(&pass.workload_of(object)).map_or(1, replicas) as usize;
    let (need, is_certain, then) = match claims(pass, object)
        .find(|claim| is(&claim.status().phase, "Pending") && !is_served(pass, claim))
    {
        Some(claim) => {
            (Need::Volume(claim.object.key()), false, NodeOperation::Create(json!(volume_for(pass.objects, &claim))))
        }
        None if reasons.contains("anti-affinity") || reasons.contains("free ports") => {
            (Need::Nodes((placed.max(nodes.len()) + 1).max(wanted)), placed >= nodes.len(), bind())
        }
        None => (
            Need::Placement(reasons.clone()),
            reasons.contains("Insufficient") || reasons.contains("missing required label"),
            bind(),
        ),
    };
    let is_known = pass.simulation.needs().is_met(&need);
    if is_certain || is_known || is_final() { stand_in(need, then) } else { act(NodeOperation::Wait) }
}

/// Returns the obstacle of an unschedulable pod that no further node would help.
pub(super) fn diagnose(pass: &NodePass, pod: &Typed<Pod>) -> Option<PodStep> {
    let object = &pod.object;
    let message = reasons(pod)?;
    if let Some((obstacle, evidence)) = admission_obstacle(pass, object) {
        return Some(PodStep::Stuck(obstacle, evidence));
    }
    let takes_its_port = |daemons: &Object| {
        let has_pods = daemons["status"]["currentNumberScheduled"].as_u64() > Some(0);
        has_pods && pod_of(daemons).is_some_and(|(_, other)| !host_ports(other).is_disjoint(&host_ports(object)))
    };
    let names_a_taken_volume = |claim: Typed<PersistentVolumeClaim>| {
        let name = claim.spec().volume_name.as_deref().unwrap_or_default();
        is(&claim.status().phase, "Pending")
            && pass.objects.of_kind("", "PersistentVolume").any(|volume| volume.name() == name)
    };
    let is_unfixable = message.contains("ReadWriteOncePod")
        || message.contains("is being deleted")
        || message.contains("free ports")
            && (pinned_node(object).is_some() || pass.objects.of_kind("apps", "DaemonSet").any(takes_its_port))
        || claims(pass, object).any(names_a_taken_volume);
    is_unfixable.then_some(PodStep::Stuck(Obstacle::Unschedulable { message }, Provider::Nobody.into()))
}

/// Returns why the user's cluster cannot place a pod, where this is a copy that knows. A pod with a priority might push
/// out pods that were not copied.
fn obstacle_on_copy(pass: &NodePass, pod: &Typed<Pod>) -> Option<Obstacle> {
    if let Some(class) =
        claims(pass, &pod.object).find_map(|claim| missing_class(pass.simulation, pass.objects, &claim))
    {
        return Some(Obstacle::Lacks(Need::Object(class)));
    }
    let message = pod.unschedulable()?.message.as_deref()?.split(". ").next()?.trim_end_matches('.');
    let may_preempt = pod.spec().priority > Some(0) && message.contains("Insufficient");
    (pass.simulation.has_all_nodes() && !may_preempt).then(|| Obstacle::Unschedulable { message: message.into() })
}

/// Returns the scheduler's reasons without their counts, which depend on where other pods are.
fn reasons(pod: &Pod) -> Option<String> {
    let message = pod.unschedulable()?.message.as_deref().unwrap_or_default();
    let list = message.split_once("available: ").map_or(message, |(_, list)| list).split(". ").next()?;
    let all = list
        .trim_end_matches('.')
        .split(", ")
        .map(|reason| reason.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' '));
    let is_of_other_nodes = |reason: &str| {
        ["node affinity/selector", "NodeAffinity", "were unschedulable"].iter().any(|words| reason.contains(words))
    };
    let reasons: BTreeSet<&str> = all.filter(|reason| !is_of_other_nodes(reason)).collect();
    Some(Vec::from_iter(reasons).join(", "))
}

/// Returns the node for which the DaemonSet controller has made a pod.
fn pinned_node(pod: &Value) -> Option<&str> {
    let terms =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    Some(text(&items(terms).first()?["matchFields"][0]["values"][0])).filter(|name| !name.is_empty())
}

/// Returns the claims that a pod mounts and that exist.
fn claims<'a>(pass: &'a NodePass, pod: &'a Object) -> impl Iterator<Item = Typed<PersistentVolumeClaim>> {
    inputs(pod).into_iter().filter_map(|input| pass.objects.typed(pass.objects.get(&input.object)?))
}

/// Whether the scheduler waits for claims or volumes that are there and bound.
fn is_outdated(reasons: &str, mut claims: impl Iterator<Item = Typed<PersistentVolumeClaim>>) -> bool {
    let is_not_found = reasons.starts_with("persistentvolume") && reasons.ends_with("not found");
    (is_not_found || reasons.contains("unbound immediate")) && claims.all(|claim| is(&claim.status().phase, "Bound"))
}

/// Whether a provisioner will see to the claim.
fn is_served(pass: &NodePass, claim: &PersistentVolumeClaim) -> bool {
    let has_none =
        class_of(pass.objects, claim).is_some_and(|class| class.provisioner == "kubernetes.io/no-provisioner");
    needs_new_volume(pass.objects, claim) && !(has_none && awaits_consumer(pass.objects, claim))
}

/// Whether some pod is about to go or a claim to be bound, which may be all that this pod waits for.
fn is_about_to_change(pass: &NodePass, pod: &Typed<Pod>) -> bool {
    let is_being_bound = |claim: Typed<PersistentVolumeClaim>| {
        is(&claim.status().phase, "Pending")
            && missing_class(pass.simulation, pass.objects, &claim).is_none()
            && (has_volume(pass.objects, &claim)
                || needs_new_volume(pass.objects, &claim) && !awaits_consumer(pass.objects, &claim))
    };
    pass.objects.list::<Pod>().any(|other| is_about_to_go(&other))
        || pass.stopping_old_pods().contains(&pass.workload_of(&pod.object))
        || claims(pass, &pod.object).any(is_being_bound)
}

/// Whether a pod is being deleted and no finalizer holds it after its stop. The API server sets the grace period to 0
/// before it removes a pod, and a watch shows that state too.
fn is_about_to_go(pod: &Typed<Pod>) -> bool {
    let is_held = pod.object.finalizers().next().is_some();
    pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0 || !is_held)
}

fn keeps_its_node(pod: &Typed<Pod>) -> bool {
    pod.is_scheduled() && !pod.has_ended() && !pod.object.is_terminating()
}

/// Returns a text that changes with everything that the scheduler looks at.
fn last_change(pass: &NodePass) -> String {
    let kinds = ["Pod", "Node", "PersistentVolumeClaim"].into_iter().flat_map(|kind| pass.objects.of_kind("", kind));
    let (count, newest) =
        kinds.fold((0, 0), |(count, newest), object| (count + 1, object.resource_version().max(newest)));
    format!("{count} {newest}")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::{OfflineSimulation, SCALES, changed, object};

    #[test]
    fn a_node_is_stood_in_for_at_once_if_none_can_fit_and_else_only_after_the_schedulers_retry() {
        for scale in SCALES {
            for (reason, is_certain) in
                [("3 Insufficient example.com/gpu", true), ("3 node(s) had untolerated taint", false)]
            {
                let test = OfflineSimulation::new(scale);
                let message = format!("0/3 nodes are available: {reason}.");
                let verdict =
                    json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
                let pod = object("v1", "Pod", "web", json!({"status": {"conditions": [verdict]}}));
                let stands_in = || {
                    let objects = test.0.mirror.snapshot();
                    let step = next(&NodePass::new(&test.0, &objects), &Typed::new(pod.clone()));
                    matches!(step, Some(PodStep::Act(NodeAction { operation: NodeOperation::StandIn(..), .. })))
                };
                test.put(&[&pod]);
                assert_eq!(stands_in(), is_certain);
                // A change makes the scheduler try again, so the wait starts over.
                test.0.clock.advance(Duration::from_secs(2));
                assert_eq!(stands_in(), is_certain);
                test.put(&[&changed(&pod, json!({"metadata": {"resourceVersion": "2"}}))]);
                let expected = if is_certain { Duration::ZERO } else { test.0.clock.duration(Wait::SchedulerVerdict) };
                assert_eq!(test.time_until(stands_in), Some(expected), "{reason} at {scale}");
            }
        }
    }

    fn pod(metadata: Value) -> Typed<Pod> {
        Typed::new(json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": []}}).into())
    }

    #[test]
    fn a_wait_for_claims_that_are_bound_is_no_need() {
        let outdated = |(reasons, phase): (&str, &str)| {
            let claim = |phase| {
                let value = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": phase}});
                Typed::new(value.into())
            };
            is_outdated(reasons, ["Bound", phase].map(claim).into_iter())
        };
        let unbound = "pod has unbound immediate PersistentVolumeClaims";
        let cases = [
            (unbound, "Bound"),
            ("persistentvolumeclaim \"files\" not found", "Bound"),
            (unbound, "Pending"),
            ("Insufficient example.com/gpu", "Bound"),
        ];
        assert_eq!(cases.map(outdated), [true, true, false, false]);
    }

    #[test]
    fn a_pod_that_is_being_deleted_asks_for_no_further_node() {
        let deleted = |seconds: u8, finalizers: &[&str]| {
            pod(json!({
                "deletionTimestamp": "2025-01-01T00:00:00Z",
                "deletionGracePeriodSeconds": seconds,
                "finalizers": finalizers,
            }))
        };
        let pods = [pod(json!({})), deleted(30, &[]), deleted(0, &[]), deleted(30, &["a/b"]), deleted(0, &["a/b"])];
        assert_eq!(pods.each_ref().map(is_about_to_go), [false, true, true, true, false]);
        assert_eq!(pods.each_ref().map(keeps_its_node), [true, false, false, false, false]);
    }
}
