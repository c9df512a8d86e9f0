//! What a copy takes of a cluster, and how it is loaded.

use driftsim_core::{
    copy::{ClusterCopy, Surroundings},
    object::Object,
};
use serde_json::{Value, json};

use super::{
    load::{EtcdContents, etcd_entries},
    room::TakenRoom,
    scope::{as_copied, prune},
};

/// An object whose UID is its name. `rest` is laid over it.
fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Object {
    let mut value = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": name}});
    driftsim_core::values::merge(&mut value, &rest);
    value.into()
}

fn in_shop(api_version: &str, kind: &str, name: &str) -> Object {
    object(api_version, kind, name, json!({"metadata": {"namespace": "shop"}}))
}

#[test]
fn a_node_keeps_the_room_that_other_pods_leave() {
    let requests = |cpu: &str, memory: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}});
    let spec = json!({
        "nodeName": "one", "containers": [requests("250m", "1Gi"), requests("0.25", "512Mi")], "initContainers": [requests("2", "1Mi")],
    });
    let mut taken = TakenRoom::default();
    taken.add(&object("v1", "Pod", "other", json!({"spec": spec})));
    let node =
        object("v1", "Node", "one", json!({"status": {"allocatable": {"cpu": "4", "memory": "2Gi", "pods": "110"}}}));
    assert_eq!(
        taken.left_on(&node)["status"]["allocatable"],
        json!({"cpu": "2000m", "memory": "536870912", "pods": "109"})
    );
}

#[test]
fn credentials_for_clusters_and_repositories_and_other_namespaces_volumes_are_left_out() {
    let access = json!({"metadata": {"labels": {"argocd.argoproj.io/secret-type": "repository"}}});
    assert_eq!(as_copied(object("v1", "Secret", "git", access)), None);
    assert_eq!(as_copied(object("v1", "Secret", "join", json!({"type": "bootstrap.kubernetes.io/token"}))), None);
    let volume =
        |name: &str| object("v1", "PersistentVolume", name, json!({"spec": {"claimRef": {"namespace": name}}}));
    let mut objects = vec![volume("shop"), volume("other")];
    prune(&mut objects, &["shop".into()].into());
    assert_eq!(objects, [volume("shop")]);
}

#[test]
fn no_webhook_is_loaded_that_runs_outside_the_copy() {
    let through = |name: &str, namespace: &str| json!({"name": name, "clientConfig": {"service": {"namespace": namespace, "name": "hook"}}});
    let webhooks = json!([
        through("own", "shop"), through("serving", "policy"), through("dead", "gone"),
        {"name": "remote", "clientConfig": {"url": "https://hook.example.test"}},
    ]);
    let configuration = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "all",
        json!({"webhooks": webhooks}),
    );
    let surroundings = Surroundings { serving: [("policy".into(), "hook".into())].into(), ..Surroundings::default() };
    let contents =
        EtcdContents::of(&ClusterCopy { objects: vec![configuration], surroundings, ..ClusterCopy::default() });
    assert_eq!(contents.admission[0]["webhooks"], json!([webhooks[0], webhooks[2]]));
    assert_eq!(Vec::from_iter(contents.absent_webhooks), ["remote", "serving"]);
}

#[test]
fn an_object_keeps_only_the_owners_that_were_copied() {
    let owners = json!({"metadata": {"ownerReferences": [{"uid": "here"}, {"uid": "elsewhere"}]}});
    let objects = vec![object("v1", "ConfigMap", "owned", owners), in_shop("v1", "ConfigMap", "here")];
    let contents = EtcdContents::of(&ClusterCopy { objects, ..ClusterCopy::default() });
    assert_eq!(contents.first[0]["metadata"]["ownerReferences"], json!([{"uid": "here"}]));
}

#[test]
fn each_kind_has_the_key_under_which_the_api_server_looks_for_it() {
    let names = json!({"spec": {"group": "example.test", "names": {"kind": "Mouse", "plural": "mice"}}});
    let objects = [
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice.example.test", names),
        in_shop("example.test/v1", "Mouse", "a"),
        in_shop("apps/v1", "Deployment", "a"),
        in_shop("v1", "Service", "a"),
        object("v1", "Node", "a", json!({})),
    ];
    let keys = Vec::from_iter(etcd_entries(&objects, &objects).into_iter().map(|(key, _)| key));
    let expected = [
        "/registry/apiextensions.k8s.io/customresourcedefinitions/mice.example.test",
        "/registry/example.test/mice/shop/a",
        "/registry/deployments/shop/a",
        "/registry/services/specs/shop/a",
        "/registry/minions/a",
    ];
    assert_eq!(keys, expected);
}
