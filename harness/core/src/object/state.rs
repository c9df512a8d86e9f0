//! One state of one object, with what every kind has.

use std::{fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{ObjectKey, items, text};

/// One state of one object, which is cheap to clone. Read it through a [view](super::views), such as
/// `object.as_workload().replicas()`. It also derefs to its JSON.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Object(Arc<Parsed>);

/// An object's JSON, with the facts that every check asks every object for and that are therefore looked up once.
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

    /// The owner references as JSON. `as_any().owners()` gives them typed.
    pub fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["finalizers"]).iter().map(text)
    }

    /// Whether the object has been deleted, and a finalizer or a grace period still holds it.
    pub fn is_terminating(&self) -> bool {
        self.0.is_terminating
    }
}
