//! `unreachable-webhook` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Cause,
        Severity::{Error, Warning},
        Topic,
        shared::samples::{assert_one, config_map, converting_crd, service_for, webhook, with},
    },
    history::fixture::{Fixture, clusterwide, key, namespaced},
    recording::{
        Actor, StepKind,
        probe::{Operation, Probe, WebhookWrite},
    },
};

/// A webhook with its Service and a pod.
fn served() -> Fixture {
    let pod = namespaced("v1", "Pod", "web-1", json!({"metadata": {"labels": {"app": "web"}}}));
    let mut fixture = Fixture::helm();
    fixture.install(&[&webhook(), &service_for("web"), &pod]);
    fixture
}

fn converting() -> Value {
    with(&converting_crd(), json!({"spec": {"conversion": {"strategy": "Webhook"}}}))
}

#[test]
fn a_webhook_left_without_its_service_is_reported_once_with_its_real_effect() {
    let write = WebhookWrite {
        configuration: key(&webhook()),
        webhook: "check.example.com".into(),
        operation: Operation::Create,
        object: key(&config_map("probe")),
        refusal: Some("service not found".into()),
    };
    let mut fixture = served();
    fixture.upgrading(&[]).delete(Actor::Engine, "helm", &service_for("web")).probe(Probe::Webhook(write)).end();
    let pieces = [
        "Service app/web",
        "Helm deleted it",
        "create a matching ConfigMap was refused",
        "The message was: service not found",
    ];
    let finding = assert_one(fixture.repeating().end().findings(&CHECK), Error, "upgrade", &pieces);
    assert!(finding.causes.contains(&Cause(key(&webhook()), Topic::Leftover)));
}

#[test]
fn a_missing_port_pod_or_named_target_is_named() {
    for (change, piece) in [
        (json!({"ports": [{"port": 8443}]}), "has no port 443, only 8443"),
        (json!({"selector": {"app": "other"}}), "selects no pod"),
        (json!({"ports": [{"port": 443, "targetPort": "https"}]}), "container port \"https\""),
    ] {
        let service = with(&service_for("web"), json!({"spec": change}));
        assert_one(served().upgrading(&[&webhook(), &service]).end().findings(&CHECK), Error, "upgrade", &[piece]);
    }
}

#[test]
fn conversion_webhooks_and_api_services_are_judged_too() {
    let spec = json!({"spec": {"service": {"name": "web", "namespace": "app"}}});
    let api = clusterwide("apiregistration.k8s.io/v1", "APIService", "v1.example.com", spec);
    assert_one(Fixture::helm().install(&[&api]).findings(&CHECK), Error, "install", &["discovery fails"]);
    assert_one(Fixture::helm().install(&[&converting()]).findings(&CHECK), Error, "install", &["conversion webhook"]);
}

#[test]
fn a_served_webhook_and_a_conversion_that_is_never_needed_pass() {
    let single = with(&converting(), json!({"spec": {"versions": [{"name": "v1"}]}}));
    assert_eq!(served().findings(&CHECK), []);
    assert_eq!(Fixture::helm().install(&[&single]).findings(&CHECK), []);
}

#[test]
fn what_the_user_broke_or_a_failed_step_left_undone_is_not_the_charts_fault() {
    let mut fixture = served();
    fixture.begin(StepKind::Delete, "delete").delete(Actor::User, "kubectl", &service_for("web")).end();
    assert_eq!(fixture.repeating().end().findings(&CHECK), []);
    let mut fixture = Fixture::helm();
    fixture.attempt(StepKind::Install, "install", &[&webhook(), &service_for("web")]);
    assert_eq!(fixture.write(Actor::Engine, "helm", &webhook()).fail("timed out").findings(&CHECK), []);
}

#[test]
fn a_backend_out_of_sight_is_not_checked() {
    let service = with(&service_for("web"), json!({"spec": {"selector": null}}));
    let judged = Fixture::helm().install(&[&webhook(), &service]).judge(&CHECK);
    assert_eq!(judged.findings, []);
    assert!(judged.not_checked[0].contains("without a selector"));
}

#[test]
fn an_injected_bundle_that_the_engine_empties_is_reported_unless_it_comes_back() {
    let mut injected = webhook();
    injected["webhooks"][0]["clientConfig"]["caBundle"] = "Y2E=".into();
    let owned = json!({"f:webhooks": {r#"k:{"name":"check.example.com"}"#: {"f:clientConfig": {"f:caBundle": {}}}}});
    injected["metadata"]["managedFields"] = json!([{"manager": "injector", "fieldsV1": owned}]);
    let emptied = || {
        let mut fixture = served();
        fixture
            .begin(StepKind::Apply, "apply")
            .write(Actor::User, "injector", &injected)
            .end()
            .upgrading(&[&webhook()]);
        fixture
    };
    assert_one(emptied().end().findings(&CHECK), Error, "upgrade", &["Helm emptied", "injector had injected"]);
    assert_eq!(emptied().write(Actor::Controller, "injector", &injected).end().findings(&CHECK), []);
}

#[test]
fn a_network_policy_must_admit_the_pods_port() {
    let findings = |ingress: Value| {
        let spec = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress}});
        let policy = namespaced("networking.k8s.io/v1", "NetworkPolicy", "web", spec);
        served().upgrading(&[&webhook(), &policy]).end().findings(&CHECK)
    };
    for closed in
        [json!([]), json!([{"ports": [{"port": 8080}]}]), json!([{"ports": [{"port": 443, "protocol": "UDP"}]}])]
    {
        assert_one(findings(closed), Error, "upgrade", &["port 443 of its pods is not admitted by NetworkPolicy/web"]);
    }
    for open in [json!([{}]), json!([{"ports": [{"port": 443}]}]), json!([{"ports": [{"port": 1, "endPort": 999}]}])] {
        assert_eq!(findings(open), []);
    }
}

#[test]
fn an_object_races_its_webhook_only_after_it_and_on_its_first_start() {
    let mut guard = webhook();
    guard["webhooks"][0]["failurePolicy"] = "Fail".into();
    guard["webhooks"][0]["rules"] = json!([{"operations": ["*"], "apiGroups": [""], "resources": ["configmaps"]}]);
    let service = service_for("web");
    let map = config_map("own");
    let pod = namespaced("v1", "Pod", "web-1", json!({"metadata": {"labels": {"app": "web"}}}));
    let racing = Fixture::helm().install(&[&service, &pod, &guard, &map]).findings(&CHECK);
    assert_one(racing, Warning, "install", &["creates ConfigMap/own right after"]);
    assert_eq!(Fixture::helm().install(&[&service, &pod, &map, &guard]).findings(&CHECK), []);
    assert_eq!(
        Fixture::helm().install(&[&service, &pod]).upgrading(&[&service, &pod, &guard, &map]).end().findings(&CHECK),
        []
    );
}

#[test]
fn a_label_that_a_pod_may_give_itself_is_not_checked() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let judged = |label: &str, verb: &str| {
        let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
        let role = namespaced(RBAC, "Role", "web", json!({"rules": rules}));
        let subjects = json!([{"kind": "ServiceAccount", "name": "web"}]);
        let binding = namespaced(
            RBAC,
            "RoleBinding",
            "web",
            json!({"roleRef": {"kind": "Role", "name": "web"}, "subjects": subjects}),
        );
        let pod =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": {"serviceAccountName": "web", "containers": []}});
        let service = with(&service_for("web"), json!({"spec": {"selector": {label: "true"}}}));
        Fixture::helm()
            .install(&[&webhook(), &service, &role, &binding, &namespaced("v1", "Pod", "web", pod)])
            .judge(&CHECK)
    };
    let open = judged("example.com/leader", "patch");
    assert_eq!((open.findings.len(), open.not_checked.len()), (0, 1));
    assert_one(judged("example.com/leader", "get").findings, Error, "install", &["selects no pod"]);
    assert_one(judged("app.kubernetes.io/component", "patch").findings, Error, "install", &["selects no pod"]);
}
