use serde_json::json;

use super::*;
use crate::{checks::lifecycle::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

use serde_json::Value;

/// An upgrade from `old` to `new` that the API server refuses with `answer`.
fn refused(old: &Value, new: &Value, code: u16, answer: &str) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(&[old]).attempt(StepKind::Upgrade, "upgrade", &[new]);
    fixture.request(Actor::Engine, "helm", "patch", key(new), code, Some(answer));
    fixture.fail(&format!("UPGRADE FAILED: cannot patch: {answer}"));
    fixture
}

fn one(fixture: &Fixture, pieces: &[&str]) -> Finding {
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", pieces)
}

#[test]
fn the_immutable_field_is_found_where_the_server_blames_the_whole_spec() {
    let set = |size: &str, replicas: u32| {
        let claims = json!([{"spec": {"resources": {"requests": {"storage": size}}}}]);
        namespaced(
            "apps/v1",
            "StatefulSet",
            "db",
            json!({"spec": {"replicas": replicas, "volumeClaimTemplates": claims}}),
        )
    };
    let answer = "StatefulSet.apps \"db\" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden";
    let finding =
        one(&refused(&set("1Gi", 1), &set("2Gi", 2), 422, answer), &["immutable field", "from \"1Gi\" to \"2Gi\" in"]);
    assert_eq!(finding.field.unwrap().to_string(), "spec.volumeClaimTemplates[0].spec.resources.requests.storage");
    assert_eq!(finding.template.unwrap(), "app/templates/statefulset.yaml");
    assert!(!finding.message.contains("spec.replicas"));
}

#[test]
fn an_apply_conflict_names_the_other_manager_and_the_field() {
    let answer = r#"Apply failed with 1 conflict: conflict with "injector" using v1: .webhooks[name="a.b"].clientConfig.caBundle"#;
    let finding = one(&refused(&webhook(), &webhook(), 409, answer), &["apply conflict", "which injector has written"]);
    assert_eq!(finding.field.unwrap().to_string(), "webhooks[name=a.b].clientConfig.caBundle");
}

#[test]
fn a_webhook_that_does_not_answer_is_tied_to_its_configuration() {
    let answer = "Internal error occurred: failed calling webhook \"check.example.com\": connection refused";
    let finding = one(&refused(&webhook(), &service(), 500, answer), &["ValidatingWebhookConfiguration/guard"]);
    assert!(finding.causes.contains(&Cause(key(&webhook()), Topic::Backend)));
}

#[test]
fn failures_without_a_write_are_traced_to_their_object_by_the_message() {
    let new = with(&gadget("a"), json!({"apiVersion": "example.com/v2"}));
    let budget = namespaced("policy/v1beta1", "PodDisruptionBudget", "a", json!({}));
    let other = namespaced("other.example.com/v1", "Widget", "a", json!({}));
    let unmapped = |kind: &str| {
        format!("resource mapping not found for name: \"a\" namespace: \"\" from \"\": no matches for kind \"{kind}\"")
    };
    for (said, object, piece) in [
        (format!("current release manifest: {}", unmapped("Gadget")), &new, "stored holds Gadget/a as example.com/v1"),
        (unmapped("Gadget"), &new, "Its live CRD serves v1"),
        (unmapped("PodDisruptionBudget"), &budget, "(removed API)"),
        (unmapped("Widget"), &other, "(missing CRD)"),
        (
            "ConfigMap \"a\" in namespace \"app\" exists: invalid ownership metadata".into(),
            &config_map("a"),
            "as a hook",
        ),
    ] {
        let mut fixture = Fixture::helm();
        fixture.install(&[&crd(), &gadget("a"), &hook(&config_map("a"))]);
        fixture.attempt(StepKind::Upgrade, "upgrade", &[&crd(), &new, &budget, &other, &config_map("a")]).fail(&said);
        assert_eq!(one(&fixture, &[piece]).object, key(object));
    }
}

#[test]
fn an_uninstall_that_gives_no_reason_is_traced_to_a_removed_api() {
    let newer = with(&crd(), json!({"spec": {"versions": [{"name": "v2", "served": true}]}}));
    let mut fixture = Fixture::helm();
    fixture
        .install(&[&crd(), &gadget("a")])
        .begin(StepKind::Apply, "apply")
        .write(Actor::User, "kubectl", &newer)
        .end();
    fixture.begin(StepKind::Uninstall, "uninstall").fail("failed to delete release: app");
    let finding = assert_one(fixture.findings(&CHECK), Severity::Error, "uninstall", &["removed API"]);
    assert!(finding.causes.contains(&Cause(key(&gadget("a")), Topic::Refused)));
}

#[test]
fn a_render_error_gives_the_template_although_nothing_was_rendered() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&service()]).begin(StepKind::Upgrade, "upgrade");
    fixture.fail("template: app/templates/web.yaml:9:3: executing \"app/templates/web.yaml\" at <.Values.a.b>: nil pointer evaluating");
    let finding = one(&fixture, &["render error", "as they were"]);
    assert_eq!(
        (finding.object.kind.as_str(), finding.template.as_deref()),
        ("Release", Some("app/templates/web.yaml"))
    );
}

#[test]
fn a_half_applied_upgrade_says_what_it_did_and_what_it_stranded() {
    let (edited, added) = (with(&config_map("a"), json!({"data": {"b": "c"}})), config_map("new"));
    let mut fixture = Fixture::helm();
    fixture.install(&[&config_map("a"), &service()]).deliver(StepKind::Upgrade, "upgrade", &[&edited, &added]);
    fixture.fail("something new").uninstall_deleting(&[&edited, &added]);
    one(&fixture, &["something new", "created ConfigMap/new; it updated ConfigMap/a", "then left Service/web behind"]);
}

#[test]
fn a_timeout_says_what_was_not_ready() {
    let mut fixture = Fixture::helm();
    fixture.install(&[]).deliver(StepKind::Upgrade, "upgrade", &[&deployment(json!({}))]);
    let finding = one(fixture.fail("context deadline exceeded"), &["Deployment/web (0 of 1 pods ready)"]);
    assert_eq!(finding.object, key(&deployment(json!({}))));
}

#[test]
fn refusals_that_the_engine_got_over_and_failed_assertions_are_not_failed_steps() {
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.deliver(StepKind::Install, "install", &[]);
    fixture.request(Actor::Engine, "argocd", "create", key(&service()), 500, Some("failed calling webhook")).end();
    assert_eq!(fixture.begin(StepKind::Assert, "assert").fail("absent").findings(&CHECK), []);
}

#[test]
fn a_step_of_the_users_that_is_refused_is_one_too() {
    let mut fixture = Fixture::helm();
    let answer = "Gadget.example.com \"a\" is invalid: spec.size: Required value";
    fixture.begin(StepKind::Apply, "apply").request(
        Actor::User,
        "kubectl",
        "create",
        key(&gadget("a")),
        422,
        Some(answer),
    );
    let finding = assert_one(fixture.fail(answer).findings(&CHECK), Severity::Error, "apply", &["invalid object"]);
    assert_eq!(finding.field.unwrap().to_string(), "spec.size");
}
