//! Puts a pod's status into words, with the time that it gets to recover.

use std::time::Duration;

use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use crate::{mirror::Typed, objects::PodExt};

const STARTING: Duration = Wait::PodStarting.unscaled();
const CRASHING: Duration = Wait::PodCrashing.unscaled();
const REFUSED: Duration = Wait::PodRefused.unscaled();

/// Why a pod is not doing its job. The words stay the same while the cause does, so they name no pod and no count.
#[derive(Debug, PartialEq)]
pub struct NotReady {
    pub reason: String,
    /// How long the reason may last before it counts as final.
    pub timeout: Duration,
}

impl NotReady {
    /// Reads a pod's status. Returns `None` for a pod that serves, has succeeded or is being deleted.
    pub fn of(pod: &Typed<Pod>) -> Option<Self> {
        let ends = pod.runs_to_completion();
        if pod.object.is_terminating() || pod.phase() == "Succeeded" || (pod.object.is_ready_pod() && !ends) {
            return None;
        }
        if let Some(verdict) = pod.unschedulable() {
            // An autoscaler may be adding a node.
            let reason = format!("its pod cannot be scheduled: {}", words(&verdict.message));
            return Some(Self { reason, timeout: STARTING });
        }
        let failure = pod.container_statuses().filter_map(container_failure).min_by_key(|failure| failure.timeout);
        let state = match pod.phase() {
            "Running" if ends => "is still running",
            "Running" => "runs, but is not ready",
            _ => "has not started",
        };
        failure.or_else(|| Some(Self { reason: format!("its pod {state}"), timeout: STARTING }))
    }
}

/// Returns why a container is refused or keeps exiting, if it does.
fn container_failure(status: &ContainerStatus) -> Option<NotReady> {
    let name = &status.name;
    let (reason, message) = waiting(status).unwrap_or_default();
    if reason == "InvalidImageName" || reason.ends_with("ContainerError") || reason.ends_with("ConfigError") {
        return Some(NotReady {
            reason: format!("container {name} cannot start: {reason}: {message}"),
            timeout: REFUSED,
        });
    }
    let end = status.state.iter().chain(&status.last_state).find_map(|state| state.terminated.as_ref());
    let end = end.filter(|end| end.exit_code != 0 || reason == "CrashLoopBackOff")?;
    let said = end.message.as_ref().map(|message| format!(": {}", message.trim())).unwrap_or_default();
    let exit = format!("container {name} exits with code {} ({}){said}", end.exit_code, words(&end.reason));
    (!status.ready).then_some(NotReady { reason: exit, timeout: CRASHING })
}

/// Returns the reason and the message of a container that waits.
pub(super) fn waiting(status: &ContainerStatus) -> Option<(&str, &str)> {
    status.state.as_ref()?.waiting.as_ref().map(|waiting| (words(&waiting.reason), words(&waiting.message)))
}

fn words(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reason(phase: &str, container: Value) -> Option<String> {
        let pod =
            json!({"spec": {"restartPolicy": "Always"}, "status": {"phase": phase, "containerStatuses": [container]}});
        NotReady::of(&Typed::new(pod.into())).map(|not_ready| not_ready.reason)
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
