//! Workloads that cannot run on kind through no fault of the change. Their pods are simulated, so that no engine waits
//! for them and the others are still judged.
//!
//! A kubelet would overwrite the status of a pod on its node, and a change to the workload would be drift. So a pod of
//! driftsim's own, which never starts, keeps these pods off the node by an anti-affinity.

use anyhow::{Context, Result, bail};
use driftsim_core::{
    object::{Object, ObjectKey, items},
    recording::probe::UnrunWorkload,
};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use serde_json::json;

use super::{
    action::{NodeAction, NodeOperation, WRITE},
    kubelet::{desired_state, min_ready_seconds},
    pass::NodePass,
    pod::{lasting_failures, pod_obstacle},
    status::{says_the_same, status},
};
use crate::{
    mirror::Typed,
    objects::{PodExt, SpecAndStatus},
    pods::failed_pulls,
    simulation::seconds_ago,
};

/// How the name of each pod starts that keeps a workload off the node.
const GUARD: &str = "driftsim-guard-";
/// Where those pods are. Only there may a pod have the priority that keeps it from being pushed out.
const GUARD_NAMESPACE: &str = "kube-system";

/// Whether the object is a pod that keeps a workload off the node, which belongs in no recording.
pub fn is_guard(key: &ObjectKey) -> bool {
    key.is("", "Pod") && key.namespace.as_deref() == Some(GUARD_NAMESPACE) && key.name.starts_with(GUARD)
}

/// Gives up on each workload whose image or room the node cannot get, and on each of a baseline that fails for good.
pub(super) fn give_up(pass: &NodePass) -> Result<()> {
    let simulation = pass.simulation;
    let failing = if simulation.excuses_failures() { lasting_failures(pass) } else { Default::default() };
    for pod in pass.objects.list::<Pod>().filter(|pod| !pod.object.is_terminating() && !pod.object.is_ready_pod()) {
        let workload = pass.workload_of(&pod.object);
        let reason = match failing.get(&workload) {
            Some(container) => Some(format!("its container {container} fails in the old version too")),
            None => lack_of_node(pass, &pod).filter(|_| pod_obstacle(pass, &pod).is_none()),
        };
        // A bare pod cannot be made again, and a CronJob holds nothing up.
        let owner = pass.objects.get(&workload).filter(|owner| !matches!(owner.kind(), "Pod" | "CronJob"));
        let Some((reason, owner)) = reason.zip(owner) else { continue };
        if simulation.unrun.lock().unwrap().all.contains(&workload) {
            continue;
        }
        if let Some(configuration) = webhook_served_by(pass, &pod.object) {
            bail!("{workload} serves {configuration}, and cannot run here: {reason}");
        }
        simulation.note_unready(pass.objects, &pod);
        simulation.api.create(&guard(pass, owner), WRITE)?.with_context(|| format!("cannot set {workload} aside"))?;
        simulation.disclose(&format!("the pods of {workload}"), "they turn ready or succeed without running");
        let mut unrun = simulation.unrun.lock().unwrap();
        unrun.all.insert(workload.clone());
        unrun.unrecorded.push(UnrunWorkload { workload, reason });
    }
    Ok(())
}

/// Returns what the node cannot give a pod, as a clause.
fn lack_of_node(pass: &NodePass, pod: &Typed<Pod>) -> Option<String> {
    let has_waited = |wait| pass.simulation.has_waited(wait, pod.object.uid());
    if let Some((image, message)) = failed_pulls(pod).next() {
        let cause = message.rsplit(": ").next().unwrap_or_default();
        return Some(format!("its image {image} cannot be pulled ({cause}); `--load-image` loads one from Docker"));
    }
    let Some(verdict) = pod.unschedulable() else {
        let awaits_volume = !pod.is_scheduled() && !pod.is_gated() && has_waited(Wait::Provisioning);
        return awaits_volume.then(|| "its pods get no node, or no volume of the kind that they claim".into());
    };
    let message = verdict.message.as_deref()?.split(". ").next()?;
    let is_making_room = pass.objects.list::<Pod>().any(|other| other.object.is_terminating());
    let is_too_small = message.contains("Insufficient") || message.contains("free ports");
    (!is_making_room && has_waited(if is_too_small { Wait::SchedulerVerdict } else { Wait::Provisioning }))
        .then(|| format!("the one node has no place for it ({message})"))
}

/// Returns a configuration with a webhook that only this pod's workload would answer, and that refuses writes without it.
fn webhook_served_by(pass: &NodePass, pod: &Object) -> Option<ObjectKey> {
    let is_served = |webhook: &serde_json::Value| {
        let target = &webhook["clientConfig"]["service"];
        let key =
            ObjectKey::new("", "Service", target["namespace"].as_str(), target["name"].as_str().unwrap_or_default());
        webhook["failurePolicy"] != "Ignore" && pass.objects.get(&key).is_some_and(|service| service.selects(pod))
    };
    let calls = |object: &&Object| match object.key() {
        key if key.is_crd() => is_served(&object["spec"]["conversion"]["webhook"]),
        key => key.is_webhook_configuration() && items(&object["webhooks"]).iter().any(is_served),
    };
    pass.objects.all().find(calls).map(Object::key)
}

/// Builds the pod that keeps the workload's pods off the node. Its image has no valid name, so nothing is pulled or run.
fn guard(pass: &NodePass, workload: &Object) -> serde_json::Value {
    // A Job's selector holds its UID, and the next hook of that name has another.
    let selector = match workload.kind() {
        "Job" => json!({"matchLabels": {"job-name": workload.name()}}),
        _ => workload["spec"]["selector"].clone(),
    };
    let term = json!({"labelSelector": selector, "namespaces": [workload.namespace()], "topologyKey": "kubernetes.io/hostname"});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("{GUARD}{}", workload.uid()), "namespace": GUARD_NAMESPACE},
        "spec": {
            "nodeName": pass.objects.of_kind("", "Node").next().map(Object::name),
            "priorityClassName": "system-node-critical",
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
            "containers": [{"name": "none", "image": "DRIFTSIM-GUARD"}],
        },
    })
}

/// Whether the pod belongs to a workload that has been given up on.
pub(super) fn is_unrun(pass: &NodePass, pod: &Object) -> bool {
    let unrun = pass.simulation.unrun.lock().unwrap();
    !unrun.all.is_empty() && unrun.all.contains(&pass.workload_of(pod))
}

/// Returns the write that takes such a pod off the node, or that reports it as ready or done.
pub(super) fn action(pass: &NodePass, pod: &Typed<Pod>) -> Option<NodeAction> {
    let object = &pod.object;
    if object.is_terminating() || pod.has_ended() {
        return None;
    }
    if pod.is_scheduled() {
        return Some(NodeAction::new(object, "is still on the node", NodeOperation::Delete));
    }
    // The scheduler writes its verdict into the status too, and would undo a status that came before it.
    if pod.unschedulable().is_none() {
        return Some(NodeAction::new(object, "is not scheduled", NodeOperation::Wait));
    }
    let state = desired_state(pass.simulation, pass.objects, pod);
    let simulated = status(pod, state, None, &seconds_ago(min_ready_seconds(pass.objects, object)));
    let others = simulated.conditions.iter().flatten().filter(|condition| condition.type_ != "PodScheduled");
    let conditions = Some(others.chain(pod.unschedulable()).cloned().collect());
    // Without an address, the pod is no endpoint that a real one could be sent to.
    let simulated = PodStatus { conditions, host_ip: None, pod_ip: None, pod_ips: None, ..simulated };
    let report =
        NodeOperation::Report { status: json!(simulated), event: None, started: Some(pass.workload_of(object)) };
    (!says_the_same(&simulated, pod.status())).then(|| NodeAction::new(object, "has not started", report))
}
