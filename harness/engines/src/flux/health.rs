//! What a Kustomization's health checks wait for, by the rules of kstatus.

use driftsim_cluster::mirror::Snapshot;
use driftsim_core::object::{Object, ObjectKey, items, text};
use serde_json::Value;

use crate::kstatus::is_current;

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
