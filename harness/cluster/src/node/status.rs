//! The status that a kubelet writes.

use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting,
        ContainerStatus, Pod, PodCondition, PodIP, PodStatus,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::conditions::{Blocked, Stage};
use crate::{
    network,
    objects::{PodExt, SpecAndStatus, is},
};

/// The states to which the simulated kubelet brings a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Ready,
    Unready,
    Succeeded,
    Failed,
}

/// Builds the status of a pod that has been in this state since `time`, as far as `blocked` lets it get.
pub(super) fn status(pod: &Pod, state: PodState, blocked: Option<&Blocked>, time: &Time) -> PodStatus {
    let spec = pod.spec();
    let stage = blocked.map(|blocked| blocked.stage);
    let inits = spec.init_containers.as_deref().unwrap_or_default();
    // No container after this place in the order has been tried.
    let reached = match stage {
        Some(Stage::Mount) => Some(0),
        Some(Stage::Container(name)) => inits.iter().position(|container| container.name == name),
        _ => None,
    };
    let statuses = pod.containers().enumerate().map(|(place, container)| {
        let ends_first = place < inits.len() && !is(&container.restart_policy, "Always");
        match blocked {
            Some(blocked) if blocked.stage == Stage::Container(&container.name) => {
                waiting(container, blocked.waiting_reason(), Some(blocked.message.clone()))
            }
            _ if reached.is_some_and(|reached| place >= reached) => {
                waiting(container, if inits.is_empty() { "ContainerCreating" } else { "PodInitializing" }, None)
            }
            _ if ends_first => started(container, PodState::Succeeded, time),
            _ if stage == Some(Stage::Probe(&container.name)) => started(container, PodState::Unready, time),
            _ => started(container, state, time),
        }
    });
    let mut init_statuses: Vec<ContainerStatus> = statuses.collect();
    let is_ready = state == PodState::Ready && stage.is_none_or(|stage| stage == Stage::ReadinessGate);
    let gates = spec.readiness_gates.iter().flatten().map(|gate| &*gate.condition_type).chain(["Ready"]);
    let conditions =
        [("PodScheduled", true), ("Initialized", reached.is_none() || inits.is_empty()), ("ContainersReady", is_ready)];
    let conditions = conditions.into_iter().chain(gates.map(|kind| (kind, is_ready && stage.is_none())));
    let condition = |(kind, holds): (&str, bool)| PodCondition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        last_transition_time: Some(time.clone()),
        ..Default::default()
    };
    let phase = match (stage, state) {
        (Some(Stage::Mount | Stage::Container(_)), _) => "Pending",
        (_, PodState::Ready | PodState::Unready) => "Running",
        (_, PodState::Succeeded) => "Succeeded",
        (_, PodState::Failed) => "Failed",
    };
    // The sandbox, which has the address, comes after the volumes.
    let address = (stage != Some(Stage::Mount)).then(|| address(pod));
    PodStatus {
        phase: Some(phase.into()),
        conditions: Some(conditions.map(condition).collect()),
        // A copied pod has its real node's address, and the server wants that to agree with its `hostIPs`.
        host_ip: pod.status().host_ip.clone().or(Some(network::NODE.to_string())),
        pod_ips: address.clone().map(|ip| vec![PodIP { ip }]),
        pod_ip: address,
        start_time: Some(time.clone()),
        container_statuses: Some(init_statuses.split_off(inits.len())),
        init_container_statuses: Some(init_statuses),
        ..Default::default()
    }
}

/// Whether two statuses differ in no more than times and addresses.
pub(super) fn says_the_same(one: &PodStatus, other: &PodStatus) -> bool {
    let gist = |status: &PodStatus| {
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let containers = containers
            .map(|container| (container.ready, container.state.as_ref().and_then(|state| state.waiting.clone())));
        let is_ready = status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True");
        (status.phase.clone(), is_ready, Vec::from_iter(containers))
    };
    gist(one) == gist(other)
}

/// Returns the address that a pod has, or else a new one.
fn address(pod: &Pod) -> String {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    match &pod.status().pod_ip {
        Some(address) => address.clone(),
        None if pod.spec().host_network == Some(true) => network::NODE.to_string(),
        None => network::pod_address(SERIAL.fetch_add(1, Ordering::Relaxed)).to_string(),
    }
}

fn container_status(container: &Container, ready: bool, state: ContainerState) -> ContainerStatus {
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone().unwrap_or_default(),
        ready,
        started: Some(state.running.is_some()),
        state: Some(state),
        ..Default::default()
    }
}

/// Builds the status of a container that has not started.
fn waiting(container: &Container, reason: &str, message: Option<String>) -> ContainerStatus {
    let waiting = Some(ContainerStateWaiting { reason: Some(reason.into()), message });
    container_status(container, false, ContainerState { waiting, ..Default::default() })
}

/// Builds the status of a container that runs or has ended.
fn started(container: &Container, state: PodState, time: &Time) -> ContainerStatus {
    let terminated = match state {
        PodState::Ready | PodState::Unready => None,
        PodState::Succeeded => Some((0, "Completed")),
        PodState::Failed => Some((1, "Error")),
    };
    let terminated = terminated.map(|(exit_code, reason)| ContainerStateTerminated {
        exit_code,
        reason: Some(reason.into()),
        started_at: Some(time.clone()),
        finished_at: Some(time.clone()),
        ..Default::default()
    });
    let running = terminated.is_none().then(|| ContainerStateRunning { started_at: Some(time.clone()) });
    container_status(container, state == PodState::Ready, ContainerState { running, terminated, waiting: None })
}
