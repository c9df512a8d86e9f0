//! `stale-config` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::Warning,
        shared::samples::{annotated, assert_one, config_map, running, web, with},
    },
    history::fixture::Fixture,
    recording::Actor,
};

fn reading(container: Value) -> Value {
    web(json!({"containers": [container], "volumes": [{"name": "files", "configMap": {"name": "settings"}}]}))
}

fn whole() -> Value {
    reading(json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}))
}

/// An open upgrade that changes the key `changed` and leaves the key `same`.
fn upgrading(workload: &Value) -> Fixture {
    let settings = |value: &str| with(&config_map("settings"), json!({"data": {"changed": value, "same": "1"}}));
    let mut fixture = Fixture::helm();
    fixture.install_running(&[&settings("old"), workload]).upgrading(&[&settings("new"), workload]);
    fixture
}

fn findings(workload: &Value) -> Vec<Finding> {
    upgrading(workload).end().findings(&CHECK)
}

#[test]
fn what_is_read_only_at_the_start_goes_stale_if_it_has_changed() {
    let variable =
        |key| reading(json!({"env": [{"valueFrom": {"configMapKeyRef": {"name": "settings", "key": key}}}]}));
    let file = |path: Option<&str>| reading(json!({"volumeMounts": [{"name": "files", "subPath": path}]}));
    for stale in [whole(), variable("changed"), file(Some("changed"))] {
        assert_one(
            findings(&stale),
            Warning,
            "upgrade",
            &["Deployment/web still run with the old changed of ConfigMap/settings"],
        );
    }
    for fresh in [variable("same"), file(Some("same")), file(None)] {
        assert_eq!(findings(&fresh), []);
    }
}

#[test]
fn pods_that_were_replaced_or_that_a_restarter_covers_pass() {
    assert_eq!(
        upgrading(&whole()).delete(Actor::Kubernetes, "kubelet", &running(&whole(), "web-old")).end().findings(&CHECK),
        []
    );
    assert_eq!(upgrading(&whole()).fail("refused").findings(&CHECK), []);
    for (name, value, count) in [
        ("reloader.stakater.com/auto", "true", 0),
        ("configmap.reloader.stakater.com/reload", "other, settings", 0),
        ("configmap.reloader.stakater.com/reload", "other", 1),
        ("secret.reloader.stakater.com/auto", "true", 1),
    ] {
        assert_eq!(findings(&annotated(&whole(), name, value)).len(), count, "{name}: {value}");
    }
}

#[test]
fn a_whole_volume_goes_stale_if_a_checksum_restarts_another_reader_with_the_same_image() {
    let settings = |value: &str| with(&config_map("settings"), json!({"data": {"file": value}}));
    let reader = |image: &str| reading(json!({"image": image, "volumeMounts": [{"name": "files"}]}));
    let findings = |image: &str| {
        let twin = |checksum: &str| {
            let template = json!({"metadata": {"annotations": {"checksum/settings": checksum}}});
            with(&reader(image), json!({"metadata": {"name": "front"}, "spec": {"template": template}}))
        };
        let mut fixture = Fixture::helm();
        fixture.install_running(&[&settings("old"), &reader("web:1"), &twin("a")]);
        fixture.upgrading(&[&settings("new"), &reader("web:1"), &twin("b")]).end().findings(&CHECK)
    };
    assert_one(
        findings("web:1"),
        Warning,
        "upgrade",
        &["pods of Deployment/web still", "Deployment/front has the same image"],
    );
    assert_eq!(findings("proxy:1"), []);
}
