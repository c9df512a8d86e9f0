//! An outage of real pods, made without touching their workload, which the engine would see as drift.

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::action::{NodeAction, NodeOperation};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{PodExt, SpecAndStatus, is},
    simulation::Simulation,
};

/// The image that a container gets during an outage. It is no valid name, so the kubelet stops the container and pulls
/// nothing.
const STOPPED: &str = "DRIFTSIM-OUTAGE";

/// Returns the write that stops a real pod for an outage, or that replaces it afterwards.
pub(super) fn action(simulation: &Simulation, objects: &Snapshot, pod: &Typed<Pod>) -> Option<NodeAction> {
    if pod.object.is_terminating() || pod.has_ended() {
        return None;
    }
    let containers = &pod.spec().containers;
    let stopped = containers.iter().all(|container| is(&container.image, STOPPED));
    let (state, operation) = match (simulation.is_down(objects, &pod.object), stopped) {
        (true, false) => {
            let stop = containers.iter().map(|container| json!({"name": container.name, "image": STOPPED}));
            ("is not stopped for the outage", NodeOperation::Patch(json!({"containers": Vec::from_iter(stop)})))
        }
        (false, true) => ("is still stopped after the outage", NodeOperation::Delete),
        _ => return None,
    };
    Some(NodeAction::new(&pod.object, state, operation))
}
