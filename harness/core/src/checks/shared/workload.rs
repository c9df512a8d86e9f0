//! Workloads, their pods and the Services in front of them.

use super::last_declared;
use crate::{
    history::{History, Provenance, State, Step},
    object::{Object, ObjectKey, views::ServicePortView},
    recording::{Declared, Obstacle, StepKind, Stuck},
};

/// The running pods that a Service's selector picks, and the long-running workloads whose pods it would pick.
pub fn selected<'r>(state: &State<'r>, service: &Object) -> Vec<&'r Object> {
    let selector = service.as_service().selector();
    let picks = |object: &Object| {
        matches!(object.kind(), "Pod" | "Deployment" | "StatefulSet" | "DaemonSet")
            && object.namespace() == service.namespace()
            && !object.is_terminating()
            && !matches!(object.as_pod().phase(), "Succeeded" | "Failed")
            && object.pod().is_some_and(|pod| pod.has_labels(selector))
    };
    state.values().copied().filter(|object| picks(object)).collect()
}

/// Whether one of the `pods` has a Service port's target. A number always counts: containers need not list their ports.
pub fn has_target_port(pods: &[&Object], port: ServicePortView) -> bool {
    let Some(name) = port.target().as_str().filter(|name| !name.is_empty()) else { return true };
    pods.iter().filter_map(|object| object.pod()).any(|pod| pod.has_port_named(name))
}

/// The pods that ran all through the step, as pairs of the controlling workload and the pod.
pub fn surviving_pods<'r>(step: &Step<'r>) -> Vec<(&'r Object, &'r Object)> {
    let survives = |key: &ObjectKey, pod: &Object| {
        key.is("", "Pod")
            && pod.as_pod().runs_for_ever()
            && !pod.is_terminating()
            && step.before.get(key).is_some_and(|old| old.uid() == pod.uid() && old.as_pod().phase() == "Running")
    };
    let controller = |object: &Object| {
        let owner = object.as_any().owners().find(|owner| owner.is_controller())?;
        step.after.get(&ObjectKey::new("apps", owner.kind(), object.namespace(), owner.name())).copied()
    };
    let top = |pod: &'r Object| controller(pod).map_or(pod, |set| controller(set).unwrap_or(set));
    step.after.iter().filter(|(key, pod)| survives(key, pod)).map(|(_, pod)| (top(pod), *pod)).collect()
}

/// The units' own workloads that were stuck in the step, each with its template. One that has been so since a step of
/// the user's counts only if this step waited for it in vain.
pub fn stuck_workloads<'r>(history: &History<'r>, step: &Step<'r>) -> Vec<(&'r Stuck, &'r Declared)> {
    let is_engines_doing = |stuck: &Stuck| {
        let since =
            history.steps[..=step.index].iter().rev().take_while(|earlier| earlier.stuck.contains(&stuck)).last();
        !step.succeeded() || since.is_some_and(|first| first.kind.is_engine_step() || first.kind == StepKind::Platform)
    };
    // A task that runs and fails is told as the step's failure, or as a failed Job.
    let is_failed_task = |stuck: &Stuck, declared: &Declared| {
        matches!(stuck.obstacle, Obstacle::Fails { .. })
            && declared.object.pod().is_some_and(|pod| !pod.runs_for_ever())
    };
    let attempted = step.attempted();
    let template = |key: &ObjectKey| {
        let made = || match history.provenance(step.changes_to(key).next()?.object) {
            Provenance::Chart { declared, .. } => Some(declared),
            _ => None,
        };
        attempted.get(key).copied().or_else(made).or_else(|| Some(last_declared(history, step, key)?.1))
    };
    step.stuck
        .iter()
        .filter(|stuck| is_engines_doing(stuck))
        .filter_map(|stuck| Some((*stuck, template(&stuck.workload)?)))
        .filter(|(stuck, declared)| !is_failed_task(stuck, declared))
        .collect()
}
