use std::sync::atomic::{AtomicUsize, Ordering};

use driftsim_core::object::{Object, items, text};
use serde_json::{Value, json};

use super::chore::{Action, Chore};
use crate::cluster::{
    network,
    owners::lineage,
    scene::{Scene, seconds_ago},
};

const ANNOTATION: &str = "driftsim/pod";

/// The Job controller counts its back-off, of ten minutes at most, from the end of the last failed pod.
const JOB_BACKOFF_SECONDS: u64 = 601;

/// What becomes of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Ready,
    Unready,
    Succeeded,
    Failed,
}

/// Whether the pod's annotation keeps it from turning ready.
pub fn is_marked(scene: &Scene, pod: &Object) -> bool {
    !scene.kind.runs_pods() && matches!(pod.annotation(ANNOTATION), Some("unready" | "fail"))
}

pub fn fate(scene: &Scene, pod: &Object) -> Fate {
    let ends = matches!(text(&pod["spec"]["restartPolicy"]), "Never" | "OnFailure");
    match reported(pod) {
        Some(end @ (Fate::Succeeded | Fate::Failed)) => end,
        _ if ends && is_marked(scene, pod) && pod.annotation(ANNOTATION) == Some("fail") => Fate::Failed,
        _ if is_marked(scene, pod) || scene.is_down(pod) => Fate::Unready,
        _ if ends => Fate::Succeeded,
        _ => Fate::Ready,
    }
}

fn reported(pod: &Object) -> Option<Fate> {
    match text(&pod["status"]["phase"]) {
        "Running" if pod.condition_is_true("Ready") => Some(Fate::Ready),
        "Running" => Some(Fate::Unready),
        "Succeeded" => Some(Fate::Succeeded),
        "Failed" => Some(Fate::Failed),
        _ => None,
    }
}

pub(super) fn chore(scene: &Scene, pod: Object) -> Option<Chore> {
    let (state, action) = if pod.is_terminating() {
        let running = !matches!(reported(&pod), Some(Fate::Succeeded | Fate::Failed));
        // The Job controller lets go of a pod only once it has ended.
        if running && pod.finalizers().next().is_some() {
            ("is stopping", Action::Status(status(&pod, Fate::Failed, 0)))
        } else if pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            ("is stopping", Action::Remove)
        } else {
            return None;
        }
    } else if !items(&pod["spec"]["schedulingGates"]).is_empty() {
        return None;
    } else if text(&pod["spec"]["nodeName"]).is_empty() {
        ("is not bound to the node", Action::Bind)
    } else {
        let fate = Some(fate(scene, &pod)).filter(|fate| reported(&pod) != Some(*fate))?;
        let age = if fate == Fate::Failed { JOB_BACKOFF_SECONDS } else { min_ready_seconds(scene, &pod) };
        ("has not started", Action::Status(status(&pod, fate, age)))
    };
    Some(Chore { object: pod, state, action })
}

/// A pod that says it has been ready this long is available at once.
fn min_ready_seconds(scene: &Scene, pod: &Object) -> u64 {
    let owners = lineage(&scene.mirror, pod).into_iter().filter_map(|key| scene.mirror.get(&key));
    owners.filter_map(|owner| owner["spec"]["minReadySeconds"].as_u64()).max().map_or(0, |seconds| seconds + 1)
}

/// The status of a pod that met its fate `age` seconds ago.
fn status(pod: &Object, fate: Fate, age: u64) -> Value {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let (spec, time) = (&pod["spec"], seconds_ago(age));
    let address = match pod["status"]["podIP"].as_str() {
        Some(address) => address.into(),
        None if spec["hostNetwork"] == true => network::NODE.to_string(),
        None => network::pod_address(SERIAL.fetch_add(1, Ordering::Relaxed)).to_string(),
    };
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time});
    let gates = items(&spec["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
    let conditions: Vec<Value> = (["PodScheduled", "Initialized"].into_iter().map(|kind| condition(kind, true)))
        .chain(["ContainersReady", "Ready"].into_iter().chain(gates).map(|kind| condition(kind, fate == Fate::Ready)))
        .collect();
    let init = items(&spec["initContainers"]).iter().map(|container| {
        let sidecar = container["restartPolicy"] == "Always";
        container_status(container, if sidecar { fate } else { Fate::Succeeded }, &time)
    });
    let main = items(&spec["containers"]).iter().map(|container| container_status(container, fate, &time));
    json!({
        "phase": match fate {
            Fate::Ready | Fate::Unready => "Running",
            Fate::Succeeded => "Succeeded",
            Fate::Failed => "Failed",
        },
        "conditions": conditions,
        "hostIP": network::NODE,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": time,
        "initContainerStatuses": init.collect::<Vec<_>>(),
        "containerStatuses": main.collect::<Vec<_>>(),
    })
}

fn container_status(container: &Value, fate: Fate, time: &str) -> Value {
    let ended = |code: u8, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}});
    let state = match fate {
        Fate::Ready | Fate::Unready => json!({"running": {"startedAt": time}}),
        Fate::Succeeded => ended(0, "Completed"),
        Fate::Failed => ended(1, "Error"),
    };
    json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": fate == Fate::Ready,
        "started": matches!(fate, Fate::Ready | Fate::Unready),
        "restartCount": 0,
        "state": state,
    })
}
