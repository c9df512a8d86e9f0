//! Reads the logs and Events of real pods.

use anyhow::Result;
use driftsim_core::object::{Object, items, text};
use driftsim_host::process::Workspace;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::{api::Api, mirror::Snapshot, objects::PodExt};

/// How many of a container's last lines are saved.
const LINES: usize = 500;
const MOST_PODS: usize = 100;

/// Writes `logs/pod_NAMESPACE_POD_CONTAINER.log` for the trial's pods, and `logs/events.log`.
/// `is_own` tells the UIDs of the trial's objects.
pub fn save_logs(api: &Api, workspace: &Workspace, objects: &Snapshot, is_own: impl Fn(&str) -> bool) -> Result<()> {
    for pod in objects.list::<Pod>().filter(|pod| is_own(pod.object.uid())).take(MOST_PODS) {
        let namespace = pod.object.namespace().unwrap_or_default();
        let name = pod.object.name();
        for status in pod.container_statuses() {
            let container = &status.name;
            let runs: &[bool] = if status.restart_count > 0 { &[false, true] } else { &[false] };
            for &previous in runs {
                let suffix = if previous { "_previous" } else { "" };
                if let Some(log) = read_log(api, &pod.object, container, previous) {
                    workspace.write(&format!("logs/pod_{namespace}_{name}_{container}{suffix}.log"), log + "\n")?;
                }
            }
        }
    }
    let list = api.get_path("/api/v1/events")??;
    let concerns_trial = |event: &&Value| is_own(text(&event["involvedObject"]["uid"]));
    let mut lines: Vec<String> = items(&list["items"]).iter().filter(concerns_trial).map(line).collect();
    lines.sort();
    workspace.write("logs/events.log", lines.concat()).map(drop)
}

/// Returns the last lines of a container's log, of its present run or of the `previous` one.
pub fn read_log(api: &Api, pod: &Object, container: &str, previous: bool) -> Option<String> {
    let query = format!("container={container}&tailLines={LINES}&previous={previous}");
    let log =
        api.get_path(&format!("/api/v1/namespaces/{}/pods/{}/log?{query}", pod.namespace()?, pod.name())).ok()?.ok()?;
    let log = log.as_str().map_or_else(|| log.to_string(), Into::into);
    // A kubelet answers so, and with success, for a run that it has cleared away.
    (!log.starts_with("unable to retrieve container logs")).then_some(log)
}

/// Returns the time of an Event's last occurrence, as RFC 3339.
fn time(event: &Value) -> &str {
    ["lastTimestamp", "eventTime"].into_iter().find_map(|field| event[field].as_str()).unwrap_or_default()
}

/// Writes an Event as one line of `events.log`.
fn line(event: &Value) -> String {
    let subject = &event["involvedObject"];
    let kind = text(&subject["kind"]);
    let name = text(&subject["name"]);
    let level = text(&event["type"]);
    let reason = text(&event["reason"]);
    let message = text(&event["message"]);
    format!("{} {level} {kind}/{name} {reason}: {message}\n", time(event))
}

/// Returns the message of the newest warning about an object, if one can be read.
pub fn last_warning(api: &Api, object: &Object) -> Option<String> {
    last_event(api, object, "type%3DWarning")
}

/// Returns what the kubelet last said of a probe of this pod that failed.
pub fn last_probe_answer(api: &Api, pod: &Object) -> Option<String> {
    last_event(api, pod, "reason%3DUnhealthy")
}

/// Returns the message of the newest Event about an object that fits a field selector.
fn last_event(api: &Api, object: &Object, selector: &str) -> Option<String> {
    let namespace = object.namespace()?;
    let uid = object.uid();
    let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector},involvedObject.uid%3D{uid}");
    let list = api.get_path(&path).ok()?.ok()?;
    items(&list["items"]).iter().max_by_key(|event| time(event)).map(|event| text(&event["message"]).trim().into())
}
