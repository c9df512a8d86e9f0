//! Objects that were read from another cluster, as with `kubectl get -o yaml`.

use driftsim_core::object::{FieldPath, Object, ObjectKey, items, text};
use serde_json::Value;

/// What an API server writes into the metadata of any object.
const SERVERS_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// The prefixes of the annotations in which Kubernetes' controllers keep their own state.
const CONTROLLERS_ANNOTATIONS: [&str; 6] = [
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/b",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "kubernetes.io/service-account.uid",
];

/// The object without what holds only in the cluster that it came from. One that was written by hand stays as it is.
/// `live` finds an object in the trial's cluster.
pub(super) fn portable(object: Object, live: impl Fn(&ObjectKey) -> Option<Object>) -> Object {
    if ["uid", "resourceVersion", "managedFields"].iter().all(|field| object["metadata"][field].is_null()) {
        return object;
    }
    let mut value = object.to_value();
    let metadata = SERVERS_METADATA.map(|field| vec!["metadata", field]);
    for keys in metadata.into_iter().chain(assigned(&object, live(&object.key()).is_some())) {
        FieldPath::of(&keys).take(&mut value);
    }
    if let Some(Value::Object(annotations)) = value["metadata"].get_mut("annotations") {
        annotations.retain(|name, _| !CONTROLLERS_ANNOTATIONS.iter().any(|start| name.starts_with(start)));
    }
    // The garbage collector deletes an object whose owner has an unknown UID.
    if let Some(owners) = value["metadata"].get_mut("ownerReferences") {
        *owners = items(owners).iter().filter_map(|owner| local_owner(&object, owner, &live)).collect();
    }
    value.into()
}

/// The fields that the other cluster's server and controllers assigned. `exists` says that the trial has the object too.
fn assigned(object: &Object, exists: bool) -> Vec<Vec<&'static str>> {
    let spec = &object["spec"];
    let mut fields = match (object.group(), object.kind()) {
        ("", "Service") if spec["clusterIP"] != "None" => vec![vec!["spec", "clusterIP"], vec!["spec", "clusterIPs"]],
        ("", "PersistentVolumeClaim") if exists => vec![vec!["spec", "volumeName"], vec!["spec", "storageClassName"]],
        ("", "PersistentVolumeClaim") if object.annotation("pv.kubernetes.io/bound-by-controller").is_some() => {
            vec![vec!["spec", "volumeName"]]
        }
        ("", "PersistentVolume") => vec![vec!["spec", "claimRef", "uid"], vec!["spec", "claimRef", "resourceVersion"]],
        ("", "Pod") => vec![vec!["spec", "nodeName"]],
        ("batch", "Job") if spec["manualSelector"] != true => {
            let labels = ["controller-uid", "batch.kubernetes.io/controller-uid"].into_iter().flat_map(|label| {
                [vec!["metadata", "labels", label], vec!["spec", "template", "metadata", "labels", label]]
            });
            labels.chain([vec!["spec", "selector"]]).collect()
        }
        _ => Vec::new(),
    };
    // A custom resource without the status subresource keeps its status like any other field.
    if object.key().is_built_in() {
        fields.push(vec!["status"]);
    }
    fields
}

/// An owner reference that points to the trial's object of the same kind and name, if there is one.
fn local_owner(object: &Object, owner: &Value, live: impl Fn(&ObjectKey) -> Option<Object>) -> Option<Value> {
    let group = text(&owner["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let find = |namespace| live(&ObjectKey::new(group, text(&owner["kind"]), namespace, text(&owner["name"])));
    let namesake = find(object.namespace()).or_else(|| find(None))?;
    let mut reference = owner.clone();
    reference["uid"] = namesake.uid().into();
    Some(reference)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn exported(api_version: &str, kind: &str, spec: Value) -> Value {
        let metadata = json!({"name": "a", "uid": "far", "resourceVersion": "9", "generation": 2, "managedFields": []});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": {"ready": 1}})
    }

    #[test]
    fn what_the_other_cluster_assigned_is_left_out() {
        for (api_version, kind, spec, kept) in [
            ("apps/v1", "Deployment", json!({"replicas": 5}), json!({"replicas": 5})),
            (
                "v1",
                "Service",
                json!({"clusterIP": "10.0.0.7", "clusterIPs": ["10.0.0.7"], "ports": []}),
                json!({"ports": []}),
            ),
            ("v1", "Service", json!({"clusterIP": "None"}), json!({"clusterIP": "None"})),
            ("batch/v1", "Job", json!({"selector": {}, "parallelism": 2}), json!({"parallelism": 2})),
        ] {
            let expected = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": kept});
            assert_eq!(*portable(exported(api_version, kind, spec).into(), |_| None), expected);
        }
    }

    #[test]
    fn a_written_object_keeps_its_address() {
        let service = Object::from(json!({"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "10.0.0.7"}}));
        assert_eq!(portable(service.clone(), |_| None), service);
    }

    #[test]
    fn an_owner_is_the_trials_namesake_or_none() {
        let owner = |name: &str, uid: &str| json!({"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid});
        let mut object = exported("v1", "ConfigMap", Value::Null);
        object["metadata"]["ownerReferences"] = json!([owner("here", "far"), owner("elsewhere", "far")]);
        let live = |key: &ObjectKey| (key.name == "here").then(|| json!({"metadata": {"uid": "near"}}).into());
        assert_eq!(portable(object.into(), live).owners(), [owner("here", "near")]);
    }
}
