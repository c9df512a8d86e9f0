//! `data-loss` for workloads that keep their claim and may be unable to open its files.

use serde_json::{Value, json};

use super::super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::Warning,
        shared::samples::{assert_one, web, with},
    },
    history::fixture::{Fixture, namespaced},
};

/// The findings of an upgrade between two versions of a workload, each given as an image and more of the pod.
fn findings(versions: [(&str, Value); 2]) -> Vec<Finding> {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let [old, new] = versions.map(|(image, pod)| {
        let container = json!({"name": "db", "image": image, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        web(with(&json!({"containers": [container], "volumes": [volume]}), pod))
    });
    Fixture::helm().install(&[&claim, &old]).upgrading(&[&claim, &new]).end().findings(&CHECK)
}

#[test]
fn only_a_databases_major_version_is_a_warning() {
    let moving = |old, new| findings([(old, json!({})), (new, json!({}))]);
    assert_one(
        moving("postgres:16.4", "example.test:5000/postgresql:17.0-alpine"),
        Warning,
        "upgrade",
        &["PostgreSQL 16 to 17"],
    );
    for (old, new) in [
        ("postgres:16.4", "postgres:16.6"),
        ("postgres-exporter:1", "postgres-exporter:2"),
        ("mongo:7", "mongo:latest"),
    ] {
        assert_eq!(moving(old, new), []);
    }
}

#[test]
fn another_user_is_a_warning_unless_the_files_are_handed_over() {
    let user = json!({"securityContext": {"runAsUser": 101}});
    assert_one(findings([("db:1", json!({})), ("db:2", user.clone())]), Warning, "upgrade", &["now runs as user 101"]);
    let init =
        json!({"initContainers": [{"command": ["chown"], "volumeMounts": [{"name": "data", "mountPath": "/data"}]}]});
    assert_eq!(findings([("db:1", json!({})), ("db:2", with(&user, init))]), []);
    assert_eq!(findings([("db:1", user.clone()), ("db:2", user)]), []);
}
