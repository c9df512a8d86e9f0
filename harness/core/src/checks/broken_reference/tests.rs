//! `broken-reference` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::{Error, Warning},
        shared::samples::{assert_one, gadget, hook, service_for, web, with},
    },
    history::fixture::{Fixture, key, namespaced},
    recording::{Actor, StepKind},
};

fn secret(data: Value) -> Value {
    namespaced("v1", "Secret", "auth", json!({"data": data}))
}

fn mounting(source: Value) -> Value {
    web(json!({"volumes": [{"name": "auth", "secret": source}]}))
}

/// An open upgrade from one set of objects to another.
fn upgrading(old: &[&Value], new: &[&Value]) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.without_pods().install(old).upgrading(new);
    for gone in old.iter().filter(|one| !new.iter().any(|other| key(other) == key(one))) {
        fixture.delete(Actor::Engine, "helm", gone);
    }
    fixture
}

fn findings(old: &[&Value], new: &[&Value]) -> Vec<Finding> {
    upgrading(old, new).end().repeating().end().findings(&CHECK)
}

#[test]
fn a_selector_that_no_longer_matches_is_reported_once() {
    let web = web(json!({}));
    let found = findings(&[&web, &service_for("web")], &[&web, &service_for("other")]);
    assert_one(
        found,
        Error,
        "upgrade",
        &[r#"{"app":"other"} of Service/web matches no pod."#, r#"It was {"app":"web"}"#],
    );
    assert_one(
        findings(&[&web, &service_for("web")], &[&service_for("web")]),
        Error,
        "upgrade",
        &["Deployment/web, whose"],
    );
}

#[test]
fn a_mounted_secret_may_go_be_misnamed_or_lose_a_key() {
    let auth = secret(json!({"a": ""}));
    let pod = mounting(json!({"secretName": "auth", "items": [{"key": "a"}]}));
    let old = [&auth, &pod];
    assert_one(findings(&old, &[&pod]), Error, "upgrade", &["Helm deleted Secret/auth", "cannot start"]);
    let misnamed = mounting(json!({"secretName": "other"}));
    assert_one(findings(&old, &[&auth, &misnamed]), Error, "upgrade", &["now names Secret/other"]);
    assert_one(findings(&old, &[&secret(json!({"b": ""})), &pod]), Error, "upgrade", &["needs the key \"a\""]);
}

#[test]
fn a_users_binding_to_a_renamed_account_is_broken_but_not_by_an_uninstall() {
    let account = namespaced("v1", "ServiceAccount", "old", json!({}));
    let subjects = json!({"subjects": [{"kind": "ServiceAccount", "name": "old"}]});
    let binding = namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "mine", subjects);
    let findings = |kind| {
        let mut fixture = Fixture::helm();
        fixture.install(&[&account]).begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", &binding).end();
        fixture.attempt(kind, "step", &[]).delete(Actor::Engine, "helm", &account).end().findings(&CHECK)
    };
    assert_one(findings(StepKind::Upgrade), Error, "step", &["RoleBinding/mine names ServiceAccount/old"]);
    assert_eq!(findings(StepKind::Uninstall), []);
}

#[test]
fn references_that_move_together_are_optional_or_never_resolved_pass() {
    let auth = secret(json!({}));
    let pod = mounting(json!({"secretName": "auth"}));
    let renamed = with(&auth, json!({"metadata": {"name": "other"}}));
    assert_eq!(findings(&[&auth, &pod], &[&renamed, &mounting(json!({"secretName": "other"}))]), []);
    assert_eq!(findings(&[&auth, &pod], &[&mounting(json!({"secretName": "auth", "optional": true}))]), []);
    assert_eq!(findings(&[&pod], &[&pod]), []);
    assert_eq!(upgrading(&[&auth, &pod], &[&pod]).fail("refused").findings(&CHECK), []);
}

#[test]
fn a_secret_that_a_job_would_have_made_is_not_checked() {
    let auth = secret(json!({}));
    let pod = mounting(json!({"secretName": "auth"}));
    let spec = json!({"spec": {"template": {"spec": {"containers": [{"args": ["--secret-name=auth"]}]}}}});
    let job = hook(&namespaced("batch/v1", "Job", "certgen", spec));
    let judged = upgrading(&[&auth, &pod], &[&pod, &job]).end().judge(&CHECK);
    assert_eq!(judged.findings, []);
    assert_eq!(judged.not_checked, ["whether Job/certgen makes Secret/auth, which Deployment/web needs"]);
}

#[test]
fn a_monitor_needs_its_port_by_name() {
    let service = |port: &str| {
        with(&service_for("web"), json!({"metadata": {"labels": {"app": "web"}}, "spec": {"ports": [{"name": port}]}}))
    };
    let spec = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "endpoints": [{"port": "stats"}]}});
    let web = web(json!({}));
    let monitor = namespaced("monitoring.coreos.com/v1", "ServiceMonitor", "web", spec);
    let good = [&web, &service("stats"), &monitor];
    let bad = [&web, &service("http"), &monitor];
    assert_one(findings(&good, &bad), Error, "upgrade", &["names the port \"stats\"", "held until"]);
    assert_one(findings(&bad[..2], &bad), Error, "upgrade", &["names the port \"stats\"", "is new in"]);
    assert_eq!([findings(&bad, &bad), findings(&good[..2], &good)], [[], []]);
}

#[test]
fn a_new_reference_is_an_error_unless_something_else_may_bring_its_target() {
    let target = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "other"}}});
    let scaler = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "web", target);
    assert_one(findings(&[], &[&scaler]), Error, "upgrade", &["Deployment/other does not exist"]);
    assert_one(findings(&[], &[&service_for("other")]), Error, "upgrade", &["matches no pod"]);
    assert_eq!(findings(&[], &[&scaler, &service_for("other"), &gadget("operated")]), []);
}

#[test]
fn a_binding_that_misses_the_workloads_account_is_reported() {
    let account = |name| namespaced("v1", "ServiceAccount", name, json!({}));
    let binding = |namespace: &str, name: &str| {
        let subjects = json!({"subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}]});
        namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "web", subjects)
    };
    let old = account("old");
    let new = account("new");
    assert_one(findings(&[&old], &[&old, &binding("default", "old")]), Error, "upgrade", &["ServiceAccount/old"]);
    assert_eq!(findings(&[&old], &[&old, &binding("monitoring", "prometheus")]), []);
    let before = web(json!({"serviceAccountName": "old"}));
    let after = web(json!({"serviceAccountName": "new"}));
    let moved = findings(&[&old, &binding("app", "old"), &before], &[&old, &new, &binding("app", "old"), &after]);
    assert_one(moved, Warning, "upgrade", &["RoleBinding/web stayed with ServiceAccount/old"]);
}

#[test]
fn a_key_that_an_external_secret_stops_listing_is_lost() {
    let external = |spec| namespaced("external-secrets.io/v1", "ExternalSecret", "auth", json!({"spec": spec}));
    let listing = |key: &str| external(json!({"data": [{"secretKey": key}]}));
    let reading = |key: &str| mounting(json!({"secretName": "auth", "items": [{"key": key, "path": "file"}]}));
    let old = [&listing("user"), &reading("user")];
    assert_one(findings(&old, &[&listing("token"), &reading("user")]), Error, "upgrade", &["has no key"]);
    assert_one(findings(&old, &[&reading("user")]), Error, "upgrade", &["Secret/auth"]);
    assert_eq!(findings(&old, &[&listing("token"), &reading("token")]), []);
    assert_eq!(findings(&old, &[&external(json!({"dataFrom": [{}]})), &reading("user")]), []);
}

#[test]
fn a_binding_that_leaves_a_running_account_warns_unless_its_role_goes_or_finds_another_use() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let role = namespaced(RBAC, "Role", "reader", json!({"rules": [{"verbs": ["get"], "resources": ["jobs"]}]}));
    let binding = |name: &str, account: &str| {
        let subjects = json!([{"kind": "ServiceAccount", "name": account}]);
        namespaced(
            RBAC,
            "RoleBinding",
            name,
            json!({"roleRef": {"kind": "Role", "name": "reader"}, "subjects": subjects}),
        )
    };
    let accounts = ["web", "other"].map(|name| namespaced("v1", "ServiceAccount", name, json!({})));
    let workload = web(json!({"serviceAccountName": "web"}));
    let worker = with(&web(json!({"serviceAccountName": "other"})), json!({"metadata": {"name": "worker"}}));
    let findings = |new: &[&Value]| {
        let always = [&accounts[0], &accounts[1], &workload];
        let old = [&role, &binding("reader", "web")];
        let mut fixture = Fixture::helm();
        fixture.install(&[&always[..], &old].concat()).upgrading(&[&always, new].concat());
        for gone in old.into_iter().filter(|old| new.iter().all(|new| key(new) != key(old))) {
            fixture.delete(Actor::Engine, "helm", gone);
        }
        fixture.end().findings(&CHECK)
    };
    let pieces = ["ServiceAccount/web, which loses Role/reader", "now names ServiceAccount/other, which no pod uses"];
    assert_one(findings(&[&role, &binding("reader", "other")]), Warning, "upgrade", &pieces);
    assert_one(findings(&[&role]), Warning, "upgrade", &["no longer gives Role/reader to anybody"]);
    assert_eq!(findings(&[&role, &binding("renamed", "web")]), []);
    assert_eq!(findings(&[&role, &binding("reader", "other"), &worker]), []);
    assert_eq!(findings(&[]), []);
}
