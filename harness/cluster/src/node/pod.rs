//! Sends each pod to the scheduler's part or the kubelet's, by how far it has come.

use std::collections::BTreeMap;

use driftsim_core::{
    object::ObjectKey,
    recording::{Fidelity, Obstacle, ProviderEvidence},
};
use k8s_openapi::api::core::v1::Pod;

use super::{
    kubelet,
    pass::{NodePass, PodStep},
    scheduling,
};
use crate::{mirror::Typed, objects::PodExt};

/// Returns what comes next for a simulated pod, or `None` if it is as it should be.
pub(super) fn next_step(pass: &NodePass, pod: &Typed<Pod>) -> Option<PodStep> {
    if pod.is_scheduled() || pod.object.is_terminating() {
        kubelet::next(pass, pod)
    } else {
        scheduling::next(pass, pod).filter(|_| !pod.is_gated())
    }
}

/// Returns what keeps a pod from running, if no stand-in will help.
pub fn pod_obstacle(pass: &NodePass, pod: &Typed<Pod>) -> Option<(Obstacle, ProviderEvidence)> {
    if pod.object.is_terminating() || pod.has_ended() || pod.object.is_ready_pod() {
        return None;
    }
    let step = match pass.simulation.fidelity {
        Fidelity::SimulatedPods => next_step(pass, pod)?,
        Fidelity::RealPods if pod.is_scheduled() => kubelet::diagnose(pass, pod)?,
        Fidelity::RealPods => scheduling::diagnose(pass, pod)?,
    };
    match step {
        PodStep::Stuck(obstacle, evidence) => Some((obstacle, evidence)),
        PodStep::Act(_) => None,
    }
}

/// Returns each workload with a real container that keeps failing, and that container.
pub fn lasting_failures(pass: &NodePass) -> BTreeMap<ObjectKey, String> {
    let simulation = pass.simulation;
    let is_blocked = |pod: &Typed<Pod>| pod_obstacle(pass, pod).is_some();
    simulation.containers.lasting(&simulation.clock, pass.objects, &is_blocked, simulation.excuses_failures())
}
