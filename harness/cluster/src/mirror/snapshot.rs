//! The objects of a cluster at one moment, as JSON and as k8s-openapi's types.

use std::{
    any::Any,
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use driftsim_core::object::{Object, ObjectKey};
use serde::de::DeserializeOwned;

/// One of k8s-openapi's types.
pub trait BuiltIn: k8s_openapi::Resource + DeserializeOwned + Send + Sync + 'static {}

impl<K: k8s_openapi::Resource + DeserializeOwned + Send + Sync + 'static> BuiltIn for K {}

/// An object both as its type and as the server's JSON, which keeps the fields of newer versions. Cheap to clone.
#[derive(Clone)]
pub struct Typed<K> {
    pub object: Object,
    typed: Arc<K>,
}

impl<K: BuiltIn> Typed<K> {
    /// Reads an object as a `K`. Panics unless the object is valid for its kind, as all that the API server sends is.
    pub fn new(object: Object) -> Self {
        let typed = K::deserialize(&*object).unwrap_or_else(|error| panic!("cannot read {}: {error}", object.key()));
        Self { object, typed: Arc::new(typed) }
    }
}

impl<K> Deref for Typed<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.typed
    }
}

/// The mirror's objects at one moment. Taking one copies nothing.
///
/// Each kind has its own watch, so one kind may be ahead of another.
#[derive(Clone, Default)]
pub struct Snapshot(Arc<BTreeMap<ObjectKey, Arc<SnapshotEntry>>>);

/// One state of an object. It is deserialized when first asked for by type, and only then.
struct SnapshotEntry {
    object: Object,
    typed: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl SnapshotEntry {
    fn typed<K: BuiltIn>(&self) -> Typed<K> {
        let typed = self.typed.get_or_init(|| Typed::<K>::new(self.object.clone()).typed).clone();
        Typed { object: self.object.clone(), typed: typed.downcast().expect("a kind has one type") }
    }
}

impl Snapshot {
    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.0.get(key).map(|entry| &entry.object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Object)> {
        self.0.iter().map(|(key, entry)| (key, &entry.object))
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.0.values().map(|entry| &entry.object)
    }

    pub fn of_kind<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a Object> {
        self.entries(group, kind).map(|entry| &entry.object)
    }

    /// Returns every object of the kind `K`.
    pub fn list<K: BuiltIn>(&self) -> impl Iterator<Item = Typed<K>> {
        self.entries(K::GROUP, K::KIND).map(SnapshotEntry::typed)
    }

    /// Returns the object of the kind `K` with this namespace and name.
    pub fn find<K: BuiltIn>(&self, namespace: Option<&str>, name: &str) -> Option<Typed<K>> {
        self.0.get(&ObjectKey::new(K::GROUP, K::KIND, namespace, name)).map(|entry| entry.typed())
    }

    /// Returns one of the snapshot's objects as a `K`, or `None` if it is of another kind.
    pub fn typed<K: BuiltIn>(&self, object: &Object) -> Option<Typed<K>> {
        let fits = object.kind() == K::KIND && object.group() == K::GROUP;
        if fits { self.find(object.namespace(), object.name()) } else { None }
    }

    fn entries<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a SnapshotEntry> {
        let from = self.0.range(ObjectKey::new(group, kind, None, "")..);
        from.take_while(move |(key, _)| key.is(group, kind)).map(|(_, entry)| &**entry)
    }

    pub(super) fn insert(&mut self, object: Object) {
        let key = object.key();
        Arc::make_mut(&mut self.0).insert(key, Arc::new(SnapshotEntry { object, typed: OnceLock::new() }));
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        Arc::make_mut(&mut self.0).remove(key);
    }
}

impl FromIterator<Object> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut snapshot = Self::default();
        for object in objects {
            snapshot.insert(object);
        }
        snapshot
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_snapshot_stays_as_it_was_and_shares_what_has_been_deserialized() {
        let pod = |name: &str| Object::from(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}));
        let mut live = Snapshot::from_iter([pod("a"), pod("b")]);
        let before = live.clone();
        live.remove(&pod("b").key());
        assert_eq!([&before, &live].map(|snapshot| snapshot.list::<Pod>().count()), [2, 1]);
        let old = before.find::<Pod>(None, "a").unwrap().typed;
        let new = live.find::<Pod>(None, "a").unwrap().typed;
        assert!(Arc::ptr_eq(&old, &new));
    }
}
