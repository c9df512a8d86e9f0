use std::{fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{FieldPath, ObjectKey};

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array's items; empty for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// One state of one object. Cheap to clone; index it like JSON: `object["spec"]["replicas"]`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Object(Arc<Parsed>);

/// Every check asks every object for these, so they are looked up once.
#[derive(PartialEq)]
struct Parsed {
    key: ObjectKey,
    uid: Box<str>,
    is_terminating: bool,
    value: Value,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        let group = text(&value["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let metadata = &value["metadata"];
        let namespace = metadata["namespace"].as_str().filter(|name| !name.is_empty());
        let key = ObjectKey::new(group, text(&value["kind"]), namespace, text(&metadata["name"]));
        let uid = text(&metadata["uid"]).into();
        let is_terminating = metadata["deletionTimestamp"].is_string();
        Self(Arc::new(Parsed { key, uid, is_terminating, value }))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.value
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.value.serialize(serializer)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

impl Object {
    pub fn to_value(&self) -> Value {
        Value::clone(self)
    }

    pub fn key(&self) -> ObjectKey {
        self.0.key.clone()
    }

    pub fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    pub fn group(&self) -> &str {
        &self.0.key.group
    }

    pub fn kind(&self) -> &str {
        &self.0.key.kind
    }

    pub fn name(&self) -> &str {
        &self.0.key.name
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0.key.namespace.as_deref()
    }

    pub fn uid(&self) -> &str {
        &self.0.uid
    }

    /// The resource version as a number. With etcd as the store it orders all writes in a cluster.
    pub fn resource_version(&self) -> u64 {
        text(&self["metadata"]["resourceVersion"]).parse().unwrap_or_default()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self["metadata"]["labels"][name].as_str()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][name].as_str()
    }

    pub fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["finalizers"]).iter().map(text)
    }

    pub fn is_terminating(&self) -> bool {
        self.0.is_terminating
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        items(&self["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
    }

    pub fn condition_is_true(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition["status"] == "True")
    }

    /// A pod that a Service would send traffic to.
    pub fn is_ready_pod(&self) -> bool {
        self.kind() == "Pod" && !self.is_terminating() && self.condition_is_true("Ready")
    }

    /// Whether this Service's selector picks `pod`. A Service without a selector picks nothing.
    pub fn selects(&self, pod: &Object) -> bool {
        let selector = self["spec"]["selector"].as_object().filter(|labels| !labels.is_empty());
        self.namespace() == pod.namespace()
            && selector.is_some_and(|labels| labels.iter().all(|(name, value)| pod.label(name) == value.as_str()))
    }

    /// The field managers that own `path` or something below it, by `metadata.managedFields`.
    pub fn managers_of(&self, path: &FieldPath) -> Vec<&str> {
        items(&self["metadata"]["managedFields"])
            .iter()
            .filter(|entry| path.is_in_field_set(&entry["fieldsV1"], self))
            .map(|entry| text(&entry["manager"]))
            .collect()
    }
}
