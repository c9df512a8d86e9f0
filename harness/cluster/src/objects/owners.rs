//! Follows owner references, from pods up to their workloads.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::object::{Object, ObjectKey, text};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::mirror::{Snapshot, Typed};

/// The most owners that are followed, because owner references can form a circle.
const LONGEST_CHAIN: usize = 8;

/// Returns the key that the owner in `reference` has if its kind is namespaced.
pub fn owner_key(dependent: &Object, reference: &Value) -> ObjectKey {
    let group = text(&reference["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    ObjectKey::new(group, text(&reference["kind"]), dependent.namespace(), text(&reference["name"]))
}

/// Returns the object's own key, then its controller's, and so on: Pod, ReplicaSet, Deployment.
pub fn lineage(objects: &Snapshot, object: &Object) -> Vec<ObjectKey> {
    let mut keys = vec![object.key()];
    let mut next = Some(object);
    while let Some(current) = next.take().filter(|_| keys.len() < LONGEST_CHAIN) {
        if let Some(reference) = current.owners().iter().find(|owner| owner["controller"] == true) {
            let key = owner_key(current, reference);
            next = objects.get(&key);
            keys.push(key);
        }
    }
    keys
}

/// Returns the workload or Job that controls a pod, or else the pod.
pub fn workload_of(objects: &Snapshot, pod: &Object) -> ObjectKey {
    let mut keys = lineage(objects, pod).into_iter();
    let own = keys.next().unwrap_or_else(|| pod.key());
    keys.take_while(ObjectKey::is_built_in).last().unwrap_or(own)
}

/// Returns the pods that a workload controls, directly or through ReplicaSets.
pub fn pods_of(objects: &Snapshot, workload: &Object) -> Vec<Typed<Pod>> {
    let key = workload.key();
    let nearby = objects.list::<Pod>().filter(|pod| pod.object.namespace() == workload.namespace());
    nearby.filter(|pod| lineage(objects, &pod.object).contains(&key)).collect()
}

/// Returns [`pods_of`] for every workload at once.
pub fn pods_by_workload(objects: &Snapshot) -> BTreeMap<ObjectKey, Vec<Typed<Pod>>> {
    let mut pods: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in objects.list::<Pod>() {
        let owners: BTreeSet<ObjectKey> = lineage(objects, &pod.object).into_iter().collect();
        for key in owners {
            pods.entry(key).or_default().push(pod.clone());
        }
    }
    pods
}
