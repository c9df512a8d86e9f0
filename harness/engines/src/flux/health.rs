//! What a Kustomization's health checks wait for, by the rules of kstatus.

use driftsim_cluster::mirror::Snapshot;
use driftsim_core::object::{Object, ObjectKey, items, text};
use serde_json::Value;

use super::objects::generation;

/// An object's entry in a Kustomization's inventory.
pub fn entry(object: &Object) -> Value {
    let ObjectKey { group, kind, namespace, name } = object.key();
    let id = format!("{}_{}_{group}_{kind}", namespace.unwrap_or_default(), name.replace(':', "__"));
    serde_json::json!({"id": id, "v": object.api_version().rsplit('/').next()})
}

/// What a Kustomization has applied.
pub fn inventory(kustomization: &Object) -> Vec<ObjectKey> {
    let key = |entry: &Value| {
        let (namespace, rest) = text(&entry["id"]).split_once('_')?;
        let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
        Some(ObjectKey::new(group, kind, Some(namespace).filter(|name| !name.is_empty()), &name.replace("__", ":")))
    };
    items(&kustomization["status"]["inventory"]["entries"]).iter().filter_map(key).collect()
}

/// The object that an entry of `healthChecks` names.
pub fn target_of(check: &Value) -> ObjectKey {
    let api_version = check["apiVersion"].as_str().unwrap_or("apps/v1");
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let namespace = check["namespace"].as_str().filter(|name| !name.is_empty());
    ObjectKey::new(group, text(&check["kind"]), namespace, text(&check["name"]))
}

/// The objects that a Kustomization checks and that are not healthy.
pub fn unhealthy(kustomization: &Object, live: &Snapshot) -> Vec<ObjectKey> {
    let spec = &kustomization["spec"];
    let applied = inventory(kustomization);
    let checked = if spec["wait"] == true {
        applied.clone()
    } else {
        items(&spec["healthChecks"]).iter().map(target_of).collect()
    };
    // A Job may have been cleaned up after its success.
    let is_healthy = |key: &ObjectKey| live.get(key).map_or(key.kind == "Job" && applied.contains(key), is_current);
    checked.into_iter().filter(|key| *key != kustomization.key() && !is_healthy(key)).collect()
}

/// Whether kstatus calls an object `Current`, which is its word for healthy.
pub fn is_current(object: &Object) -> bool {
    let spec = &object["spec"];
    let status = &object["status"];
    let all_are = |wanted: &Value, fields: &[&str]| {
        fields.iter().all(|field| status[field].as_u64().unwrap_or(0) == wanted.as_u64().unwrap_or(1))
    };
    let is_observed = status["observedGeneration"].as_i64().is_none_or(|seen| seen == generation(object));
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
