//! Edits that only a workload's own program can notice. They reach no neighbour, and change nothing about a fresh start.

use driftsim_core::{
    history::edits,
    object::{Object, items},
    pods::pod_of,
};
use serde_json::Value;

use crate::repository::is_engines;

/// A container's fields that name no other object, and that no other object names.
const CONTAINER_SETTINGS: [&str; 6] = ["image", "command", "args", "livenessProbe", "readinessProbe", "startupProbe"];
/// The labels that every new version of a chart changes.
const VERSION_LABELS: [&str; 2] = ["app.kubernetes.io/version", "helm.sh/chart"];
/// The fields of a unit or a source that say what is delivered, and not when or how.
const UNIT_SETTINGS: [&str; 7] = ["chart", "images", "interval", "ref", "source", "sources", "values"];

/// Whether two states of an object differ in nothing but images, a program's settings, checksums, version labels and
/// the user's own annotations.
pub(super) fn differ_only_in_settings(old: &Object, new: &Object) -> bool {
    let remaining = edits(&without_settings(old), &without_settings(new));
    remaining.iter().all(|edit| edit.path.last_key() == Some("image"))
}

fn without_settings(object: &Object) -> Object {
    let mut value = object.to_value();
    remove(&mut value, "/metadata/labels", &VERSION_LABELS);
    if let Some(annotations) = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        // An annotation without a prefix is the user's own, and no controller acts on it.
        annotations.retain(|name, _| !name.contains("checksum") && name.contains('/'));
    }
    if is_engines(&object.key()) {
        remove(&mut value, "/spec", &UNIT_SETTINGS);
    } else if object.key().is("", "ConfigMap") || object.key().is("", "Secret") {
        // Pods name the keys, so those stay.
        for field in ["data", "stringData", "binaryData"] {
            let entries = value.get_mut(field).and_then(Value::as_object_mut);
            entries.into_iter().flatten().for_each(|(_, content)| *content = Value::Null);
        }
    } else if let Some(pod) = pod_of(object).and_then(|(path, _)| path.entry(&mut value)) {
        remove(pod, "/metadata", &["annotations"]);
        remove(pod, "/metadata/labels", &VERSION_LABELS);
        for list in ["/spec/containers", "/spec/initContainers"] {
            let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter(|container| container.is_object()) {
                remove(container, "", &CONTAINER_SETTINGS);
                let references = items(&container["env"]).iter().filter(|variable| variable["valueFrom"].is_object());
                container["env"] = references.cloned().collect();
            }
        }
    }
    value.into()
}

/// Removes `keys` from the map at a JSON pointer, if there is one.
fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_annotation_without_a_prefix_is_a_setting() {
        let with = |name: &str, value: &str| {
            Object::from(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"annotations": {name: value}}}))
        };
        for (name, expected) in [("imageTag", true), ("argocd.argoproj.io/sync-wave", false)] {
            assert_eq!(differ_only_in_settings(&with(name, "1"), &with(name, "2")), expected, "{name}");
        }
    }

    #[test]
    fn what_another_object_could_name_or_be_named_by_is_no_setting() {
        let workload = |container: Value| {
            let spec = json!({"template": {"spec": {"containers": [container]}}});
            Object::from(
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}),
            )
        };
        for (container, expected) in [
            (json!({"image": "a:2", "args": ["--fast"], "env": [{"name": "TAG", "value": "2"}]}), true),
            (json!({"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "b"}}}]}), false),
            (json!({"ports": [{"name": "http"}]}), false),
            (json!({"resources": {"limits": {"cpu": 1}}}), false),
        ] {
            let old = workload(json!({"image": "a:1"}));
            assert_eq!(differ_only_in_settings(&old, &workload(container.clone())), expected, "{container}");
        }
    }
}
