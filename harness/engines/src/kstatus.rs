//! The rules of kstatus, by which Flux and Helm 4 tell that an object is ready.

use driftsim_core::object::{Object, text};
use serde_json::Value;

/// Whether an object has reached the state that its spec asks for, and is not being deleted.
pub fn is_current(object: &Object) -> bool {
    let spec = &object["spec"];
    let status = &object["status"];
    let all_are = |wanted: &Value, fields: &[&str]| {
        fields.iter().all(|field| status[field].as_u64().unwrap_or(0) == wanted.as_u64().unwrap_or(1))
    };
    let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
    let is_observed = status["observedGeneration"].as_i64().is_none_or(|seen| seen == generation);
    let is_busy =
        object.is_terminating() || ["Reconciling", "Stalled"].iter().any(|kind| object.condition_is_true(kind));
    is_observed
        && !is_busy
        && match (object.group(), object.kind()) {
            ("apps", "StatefulSet") if spec["updateStrategy"]["type"] == "OnDelete" => true,
            ("apps", "StatefulSet") if spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0) => {
                all_are(&spec["replicas"], &["readyReplicas"])
            }
            ("apps", "Deployment" | "StatefulSet") => {
                all_are(&spec["replicas"], &["replicas", "updatedReplicas", "readyReplicas"])
            }
            ("apps", "DaemonSet") => {
                status["observedGeneration"].is_i64()
                    && all_are(&status["desiredNumberScheduled"], &["updatedNumberScheduled", "numberReady"])
            }
            // kustomize-controller has a rule of its own for Jobs: kstatus would pass one that has only started.
            ("batch", "Job") => object.condition_is_true("Complete") || spec["suspend"] == true,
            ("", "PersistentVolumeClaim") => status["phase"] == "Bound",
            ("", "Pod") => object.is_ready_pod() || ["Succeeded", "Failed"].contains(&text(&status["phase"])),
            ("apiextensions.k8s.io", _) => object.condition_is_true("Established"),
            _ => object.condition("Ready").is_none() || object.condition_is_true("Ready"),
        }
}
