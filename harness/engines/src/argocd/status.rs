//! Reads an Application's status.

use std::{collections::BTreeSet, sync::LazyLock};

use driftsim_core::object::{Object, ObjectKey, items, text};
use regex::Regex;
use serde_json::Value;

use super::application::{LONG_AGO, REFRESH, is_manual};

/// One state of an Application.
#[derive(Clone, Debug)]
pub(super) struct App(pub Object);

impl App {
    /// The state of the running or last operation.
    pub fn operation(&self) -> &Value {
        &self.0["status"]["operationState"]
    }

    pub fn is_operating(&self) -> bool {
        self.0["operation"].is_object()
    }

    /// Whether the running operation has failed, and pauses before its next try.
    pub fn awaits_retry(&self) -> bool {
        self.is_operating() && self.operation()["phase"] == "Running" && self.operation()["finishedAt"].is_string()
    }

    /// Whether driftsim has ended the pause before the next try, which Argo CD has yet to notice.
    pub fn is_retry_due(&self) -> bool {
        self.operation()["finishedAt"] == LONG_AGO
    }

    /// Returns the message of the running or last operation.
    pub fn message(&self) -> &str {
        text(&self.operation()["message"])
    }

    /// Whether the running operation waits for a hook, a deletion or an object's health, and no refresh is outstanding.
    pub fn is_waiting(&self) -> bool {
        let waits = self.message().to_lowercase().starts_with("waiting for");
        waits && self.is_operating() && !self.awaits_retry() && self.0.annotation(REFRESH).is_none()
    }

    pub fn self_heals(&self) -> bool {
        let spec = &self.0["spec"];
        !is_manual(spec) && spec["syncPolicy"]["automated"]["selfHeal"] == true
    }

    /// Whether the status is about the commit that the Application names now, and no refresh is outstanding.
    pub fn is_compared(&self) -> bool {
        let sync = &self.0["status"]["sync"];
        let unusable = sync["status"] == "Unknown" && self.condition("InvalidSpecError").is_some();
        self.0.annotation(REFRESH).is_none() && (unusable || target(&sync["comparedTo"]) == target(&self.0["spec"]))
    }

    pub fn is_out_of_sync(&self) -> bool {
        self.0["status"]["sync"]["status"] == "OutOfSync"
    }

    pub fn last_sync_failed(&self) -> bool {
        self.awaits_retry() || ["Failed", "Error"].contains(&text(&self.operation()["phase"]))
    }

    /// Returns why the latest request has not been delivered, if it has not.
    pub fn failure(&self) -> Option<String> {
        if self.last_sync_failed() {
            return Some(self.sync_failure());
        }
        // What keeps Argo CD from comparing after a sync, such as a dead conversion webhook, did not fail that sync.
        let has_synced = !self.operation().is_null();
        self.comparison_error().or_else(|| self.condition("SyncError")).filter(|_| !has_synced)
    }

    /// Describes the Application for the error of a wait that has run out.
    pub fn last_words(&self) -> String {
        let operation = self.operation()["message"].as_str().unwrap_or("none");
        format!("it is {}, operation: {}", self.summary(), without_command(operation))
    }

    /// Argo CD's message, then its reason for each object that failed and that the message leaves out.
    pub fn sync_failure(&self) -> String {
        let message = self.message();
        let message = without_command(message.split(". Retrying attempt #").next().unwrap_or(message));
        let failed = self.results().iter().filter(|result| {
            result["status"] == "SyncFailed" || ["Failed", "Error"].contains(&text(&result["hookPhase"]))
        });
        let lines: BTreeSet<String> =
            failed.map(|result| format!("{}: {}", key_of(result), text(&result["message"]))).collect();
        if lines.is_empty() {
            return message;
        }
        // After "reason:" the message repeats the same reasons, in any order and without their objects.
        let headline = message.split(", reason: ").next().unwrap_or(&message);
        std::iter::once(format!("{headline}:")).chain(lines).collect::<Vec<_>>().join("\n")
    }

    /// The objects that the running operation has applied and still waits for.
    pub fn awaited(&self) -> impl Iterator<Item = ObjectKey> {
        self.results().iter().filter(|result| result["hookPhase"] == "Running").map(key_of)
    }

    /// Whether the chart puts any object into a later sync wave than `key`.
    pub fn has_wave_after(&self, key: &ObjectKey) -> bool {
        let wave = |resource: &Value| resource["syncWave"].as_i64().unwrap_or_default();
        let ordinary = || self.resources().iter().filter(|resource| resource["hook"] != true);
        let own = ordinary().find(|resource| key_of(resource) == *key).map_or(0, wave);
        ordinary().any(|resource| wave(resource) > own)
    }

    /// Why Argo CD cannot compare, such as a chart that does not render.
    pub fn comparison_error(&self) -> Option<String> {
        self.condition("ComparisonError").or_else(|| self.condition("InvalidSpecError"))
    }

    /// Returns `Type: message` for the conditions of one type, or `None` if there is none.
    pub fn condition(&self, kind: &str) -> Option<String> {
        let found = self.conditions().iter().filter(|condition| condition["type"] == kind);
        let messages: BTreeSet<_> = found.map(|condition| without_command(text(&condition["message"]))).collect();
        (!messages.is_empty()).then(|| format!("{kind}: {}", Vec::from_iter(messages).join("; ")))
    }

    /// Returns the sync and health status, such as `Synced/Healthy`, followed by any warnings.
    pub fn summary(&self) -> String {
        let status = &self.0["status"];
        let sync = status["sync"]["status"].as_str().unwrap_or("Unknown");
        let health = status["health"]["status"].as_str().unwrap_or("Unknown");
        let kinds: BTreeSet<_> = self.conditions().iter().map(|condition| text(&condition["type"])).collect();
        let warnings =
            kinds.into_iter().filter(|kind| kind.ends_with("Warning")).filter_map(|kind| self.condition(kind));
        std::iter::once(format!("{sync}/{health}")).chain(warnings).collect::<Vec<_>>().join("; ")
    }

    /// Returns the objects that the Application has or wants.
    pub fn managed(&self) -> impl Iterator<Item = ObjectKey> {
        self.resources().iter().map(key_of)
    }

    /// Returns the objects that are out of sync.
    pub fn differing(&self) -> Vec<ObjectKey> {
        self.resources().iter().filter(|resource| resource["status"] == "OutOfSync").map(key_of).collect()
    }

    fn resources(&self) -> &[Value] {
        items(&self.0["status"]["resources"])
    }

    fn results(&self) -> &[Value] {
        items(&self.operation()["syncResult"]["resources"])
    }

    fn conditions(&self) -> &[Value] {
        items(&self.0["status"]["conditions"])
    }
}

/// The revision in a spec, or in the status's copy of one.
fn target(spec: &Value) -> &Value {
    &spec["sources"].get(0).unwrap_or(&spec["source"])["targetRevision"]
}

fn key_of(resource: &Value) -> ObjectKey {
    let namespace = resource["namespace"].as_str().filter(|name| !name.is_empty());
    ObjectKey::new(text(&resource["group"]), text(&resource["kind"]), namespace, text(&resource["name"]))
}

/// An argument that names one of the cluster's APIs, to Helm or to Kustomize.
static API_VERSIONS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" --(?:helm-)?api-versions[ =][A-Za-z0-9./-]+").expect("the pattern is valid"));

/// Cuts the quoted `helm template` command out of a rendering error: it is pages long, and holds the user's parameters.
/// Any other command, such as Kustomize's, loses its hundreds of API versions.
fn without_command(message: &str) -> String {
    let message = &*API_VERSIONS.replace_all(message, "");
    let Some((before, rest)) = message.split_once("`helm template ") else { return message.into() };
    let Some((_, error)) = rest.split_once("` failed ") else { return message.into() };
    let error = error.split_once("Error: ").map_or(error, |(_, error)| error);
    let error = error.replace("Use --debug flag to render out invalid YAML", "");
    format!("{}: helm template: {}", before.split(": rpc error").next().unwrap_or(before), error.trim())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_about_another_commit_or_before_the_refresh_does_not_count() {
        let app = |compared: &str, annotations: Value| {
            App(Object::from(json!({
                "metadata": {"annotations": annotations},
                "spec": {"sources": [{"targetRevision": "new"}, {"targetRevision": "new"}]},
                "status": {
                    "sync": {"status": "Synced", "comparedTo": {"sources": [{"targetRevision": compared}]}},
                },
            })))
        };
        assert!(app("new", json!({})).is_compared());
        assert!(!app("old", json!({})).is_compared());
        assert!(!app("new", json!({REFRESH: "normal"})).is_compared());
    }

    #[test]
    fn a_failure_names_each_object_once() {
        let app = App(Object::from(json!({"status": {"operationState": {
            "message": "one or more objects failed to apply, reason: b,a (retried 2 times).",
            "syncResult": {"resources": [
                {"kind": "Job", "name": "y", "hookPhase": "Failed", "message": "b"},
                {"kind": "Secret", "name": "fine", "status": "Synced", "hookPhase": "Running", "message": "created"},
                {"kind": "ConfigMap", "name": "x", "status": "SyncFailed", "message": "a"},
            ]},
        }}})));
        assert_eq!(app.sync_failure(), "one or more objects failed to apply:\nConfigMap/x: a\nJob/y: b");
    }

    #[test]
    fn a_rendering_error_loses_the_command_line() {
        let message = "Failed to load: rpc error: code = Unknown desc = `helm template . --set key=hunter2` failed \
            exit status 1: Error: nil pointer\n\nUse --debug flag to render out invalid YAML";
        assert_eq!(without_command(message), "Failed to load: helm template: nil pointer");
        let apis = " --helm-api-versions apps/v1 --helm-api-versions apps/v1/Deployment".repeat(100);
        let message = format!("`kustomize build . --enable-helm{apis}` failed exit status 1: Error: no such chart");
        assert_eq!(
            without_command(&message),
            "`kustomize build . --enable-helm` failed exit status 1: Error: no such chart"
        );
    }
}
