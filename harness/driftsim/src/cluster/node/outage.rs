//! An outage of real pods, made without touching their workload, which the engine would see as drift.

use driftsim_core::object::{Object, items, text};
use serde_json::{Value, json};

use super::chore::{Action, Chore};
use crate::cluster::scene::Scene;

/// No valid image name, so the kubelet stops the container and pulls nothing.
const STOPPED: &str = "DRIFTSIM-OUTAGE";

pub(super) fn chore(scene: &Scene, pod: Object) -> Option<Chore> {
    if pod.is_terminating() || matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
        return None;
    }
    let containers = items(&pod["spec"]["containers"]);
    let stopped = containers.iter().all(|container| container["image"] == STOPPED);
    let (state, action) = match (scene.is_down(&pod), stopped) {
        (true, false) => {
            let stop = |container: &Value| json!({"name": container["name"], "image": STOPPED});
            (
                "is not stopped for the outage",
                Action::Patch(json!({"containers": Vec::from_iter(containers.iter().map(stop))})),
            )
        }
        (false, true) => ("is still stopped after the outage", Action::Remove),
        _ => return None,
    };
    Some(Chore { object: pod, state, action })
}
