//! The Secrets, ConfigMaps and claims that a pod reads.

use serde_json::Value;

use super::pod_of;
use crate::object::{FieldPath, Object, ObjectKey, text};

/// A Secret, ConfigMap or claim that a pod names.
pub struct Input<'a> {
    /// The place in the workload that names the object.
    pub field: FieldPath,
    pub object: ObjectKey,
    /// The keys that the pod asks for, each with its place. If there are none, the pod takes them all.
    pub keys: Vec<(FieldPath, &'a str)>,
    pub optional: bool,
    pub via: Via<'a>,
}

/// How an input reaches the containers.
#[derive(Clone, Copy, PartialEq)]
pub enum Via<'a> {
    Volume { name: &'a str },
    Environment { container: &'a str },
}

/// The inputs of a volume. Each row has the place, the key there that holds the name, and the kind.
const IN_VOLUMES: [(&str, &str, &str); 5] = [
    ("secret", "secretName", "Secret"),
    ("configMap", "name", "ConfigMap"),
    ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
    ("projected.sources.*.secret", "name", "Secret"),
    ("projected.sources.*.configMap", "name", "ConfigMap"),
];
/// The inputs of a container, in rows like those of [`IN_VOLUMES`].
const IN_CONTAINERS: [(&str, &str, &str); 4] = [
    ("envFrom.*.secretRef", "name", "Secret"),
    ("envFrom.*.configMapRef", "name", "ConfigMap"),
    ("env.*.valueFrom.secretKeyRef", "name", "Secret"),
    ("env.*.valueFrom.configMapKeyRef", "name", "ConfigMap"),
];

/// The inputs of a pod or of a workload's template, in the order in which a kubelet reads them.
pub fn inputs(workload: &Object) -> Vec<Input<'_>> {
    let Some((path, pod)) = pod_of(workload) else { return Vec::new() };
    let mut found = Vec::new();
    for list in ["spec.volumes.*", "spec.initContainers.*", "spec.containers.*"] {
        let is_volume = list == "spec.volumes.*";
        for (path, holder) in path.each(pod, list) {
            let name = text(&holder["name"]);
            for (pattern, key, kind) in if is_volume { &IN_VOLUMES[..] } else { &IN_CONTAINERS[..] } {
                found.extend(path.each(holder, pattern).into_iter().map(|(field, source)| {
                    let keys = [field.each(source, "key"), field.each(source, "items.*.key")].concat();
                    Input {
                        object: ObjectKey::new("", kind, workload.namespace(), text(&source[key])),
                        keys: keys.into_iter().map(|(field, key)| (field, text(key))).collect(),
                        optional: source["optional"] == true,
                        via: match is_volume {
                            true => Via::Volume { name },
                            false => Via::Environment { container: name },
                        },
                        field,
                    }
                }));
            }
        }
    }
    found
}

/// Whether some text below `value`, outside any `metadata`, has an object's `name` as a word.
pub fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(words) => {
            words.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c)).any(|word| word == name)
        }
        Value::Array(list) => list.iter().any(|item| mentions(item, name)),
        Value::Object(map) => map.iter().any(|(key, item)| key != "metadata" && mentions(item, name)),
        _ => false,
    }
}
