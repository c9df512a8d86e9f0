use std::time::Duration;

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

const STARTING: Duration = Duration::from_secs(180);
/// Long enough for three restarts, since many programs exit until their database is up.
const CRASHING: Duration = Duration::from_secs(75);
const REFUSED: Duration = Duration::from_secs(30);

/// Why a pod is not doing its job. The words stay the same while the cause does, so they name no pod and no count.
#[derive(Debug, PartialEq)]
pub struct Trouble {
    pub reason: String,
    /// How long that may last before it counts as final.
    pub patience: Duration,
}

pub(super) fn containers(pod: &Object) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| items(&pod["status"][list]))
}

impl Trouble {
    /// `None` for a pod that serves, has succeeded or is being deleted.
    pub fn of(pod: &Object) -> Option<Self> {
        let ends = matches!(text(&pod["spec"]["restartPolicy"]), "Never" | "OnFailure");
        if pod.is_terminating() || pod["status"]["phase"] == "Succeeded" || (pod.is_ready_pod() && !ends) {
            return None;
        }
        let unscheduled = pod.condition("PodScheduled").filter(|scheduled| scheduled["reason"] == "Unschedulable");
        let (reason, patience) = match unscheduled {
            // An autoscaler may be adding a node.
            Some(why) => (format!("its pod cannot be scheduled: {}", text(&why["message"])), STARTING),
            None => containers(pod).filter_map(container).min_by_key(|(_, patience)| *patience).unwrap_or_else(|| {
                let state = if pod["status"]["phase"] != "Running" {
                    "has not started"
                } else if ends {
                    "is still running"
                } else {
                    "runs, but is not ready"
                };
                (format!("its pod {state}"), STARTING)
            }),
        };
        Some(Self { reason, patience })
    }
}

fn container(status: &Value) -> Option<(String, Duration)> {
    let (name, waiting) = (text(&status["name"]), &status["state"]["waiting"]);
    let reason = text(&waiting["reason"]);
    if reason == "InvalidImageName" || reason.ends_with("ContainerError") || reason.ends_with("ConfigError") {
        return Some((format!("container {name} cannot start: {reason}: {}", text(&waiting["message"])), REFUSED));
    }
    let ends = ["state", "lastState"].into_iter().map(|when| &status[when]["terminated"]);
    let end = ends
        .into_iter()
        .find(|end| end.is_object())
        .filter(|end| end["exitCode"] != 0 || reason == "CrashLoopBackOff")?;
    let said = end["message"].as_str().map(|message| format!(": {}", message.trim())).unwrap_or_default();
    let exit = format!("container {name} exits with code {} ({}){said}", end["exitCode"], text(&end["reason"]));
    (status["ready"] != true).then_some((exit, CRASHING))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(phase: &str, container: Value) -> Option<String> {
        let pod =
            json!({"spec": {"restartPolicy": "Always"}, "status": {"phase": phase, "containerStatuses": [container]}});
        Trouble::of(&pod.into()).map(|trouble| trouble.reason)
    }

    #[test]
    fn a_crash_reads_the_same_between_restarts() {
        let ended = json!({"terminated": {"exitCode": 2, "reason": "Error"}});
        for state in [ended.clone(), json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"running": {}})] {
            let said = reason("Running", json!({"name": "main", "state": state, "lastState": ended}));
            assert_eq!(said.unwrap(), "container main exits with code 2 (Error)");
        }
    }

    #[test]
    fn a_refused_container_gives_the_kubelets_reason() {
        let waiting = json!({"reason": "CreateContainerConfigError", "message": "secret \"db\" not found"});
        let said = reason("Pending", json!({"name": "main", "state": {"waiting": waiting}})).unwrap();
        assert_eq!(said, "container main cannot start: CreateContainerConfigError: secret \"db\" not found");
        assert_eq!(reason("Running", json!({"state": {"running": {}}})).unwrap(), "its pod runs, but is not ready");
        assert_eq!(reason("Succeeded", json!({})), None);
    }
}
