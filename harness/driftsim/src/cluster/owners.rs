use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::object::{Object, ObjectKey, text};
use serde_json::Value;

use crate::mirror::Mirror;

/// Owner references can form a circle.
const LONGEST_CHAIN: usize = 8;

/// Where the owner that `reference` names would be, if its kind is namespaced.
pub fn owner_key(dependent: &Object, reference: &Value) -> ObjectKey {
    let group = text(&reference["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    ObjectKey::new(group, text(&reference["kind"]), dependent.namespace(), text(&reference["name"]))
}

/// The object's own key, then its controller's, and so on: Pod, ReplicaSet, Deployment.
pub fn lineage(mirror: &Mirror, object: &Object) -> Vec<ObjectKey> {
    let mut keys = vec![object.key()];
    let mut next = Some(object.clone());
    while let Some(current) = next.take().filter(|_| keys.len() < LONGEST_CHAIN) {
        if let Some(reference) = current.owners().iter().find(|owner| owner["controller"] == true) {
            let key = owner_key(&current, reference);
            next = mirror.get(&key);
            keys.push(key);
        }
    }
    keys
}

/// The pods that a workload controls, directly or through ReplicaSets.
pub fn pods_of(mirror: &Mirror, workload: &Object) -> Vec<Object> {
    let key = workload.key();
    let mut pods = mirror.of_kind("", "Pod");
    pods.retain(|pod| pod.namespace() == workload.namespace() && lineage(mirror, pod).contains(&key));
    pods
}

/// [`pods_of`] for every workload at once.
pub fn pods_by_workload(mirror: &Mirror) -> BTreeMap<ObjectKey, Vec<Object>> {
    let mut pods: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in mirror.of_kind("", "Pod") {
        let owners: BTreeSet<ObjectKey> = lineage(mirror, &pod).into_iter().collect();
        owners.into_iter().for_each(|key| pods.entry(key).or_default().push(pod.clone()));
    }
    pods
}

/// Every object that keeps pods running from a template.
pub fn workloads(mirror: &Mirror) -> Vec<Object> {
    [("apps", "Deployment"), ("apps", "ReplicaSet"), ("apps", "StatefulSet"), ("apps", "DaemonSet")]
        .into_iter()
        .chain([("", "ReplicationController")])
        .flat_map(|(group, kind)| mirror.of_kind(group, kind))
        .collect()
}

/// A pod as the workload would make it, without a name.
pub fn template_pod(workload: &Object) -> Object {
    let mut pod = workload["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["namespace"] = workload.namespace().into();
    pod.into()
}
