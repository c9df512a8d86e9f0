//! `leaked-webhook` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{
    checks::shared::samples::*,
    history::fixture::*,
    recording::{
        probe::{Probe, WebhookWrite},
        *,
    },
    scenario::EngineKind,
};

/// An upgrade, not yet ended, that drops the webhook and its Service, and deletes only the Service.
fn dropping(engine: EngineKind, webhook: &serde_json::Value) -> Fixture {
    let mut fixture = Fixture::new(engine);
    fixture.install(&[webhook, &service()]).deliver(StepKind::Upgrade, "upgrade", &[]);
    fixture.delete(Actor::Engine, "helm", &service());
    fixture
}

#[test]
fn a_hook_that_stays_is_told_once_with_its_measured_effect() {
    let mut fixture = dropping(EngineKind::Helm, &hook(&webhook()));
    fixture.event(Event::Probe(Probe::Webhook(WebhookWrite {
        configuration: key(&webhook()),
        webhook: "check.example.com".into(),
        operation: probe::Operation::Create,
        object: key(&config_map("probe")),
        refusal: Some("service \"web\" not found".into()),
    })));
    fixture.end().uninstall_deleting(&[]);
    let pieces = ["helm.sh/hook: post-install", "Service/web, which is gone", "writes to pods", "\"web\" not found"];
    let finding = assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", &pieces);
    assert_eq!(finding.template.unwrap(), "app/templates/validatingwebhookconfiguration.yaml");
}

#[test]
fn an_owner_reference_is_named_with_its_writer() {
    let metadata = json!({
        "ownerReferences": [{"kind": "Namespace", "name": "app"}],
        "managedFields": [{"manager": "knative", "fieldsV1": {"f:metadata": {"f:ownerReferences": {}}}}],
    });
    let mut fixture = dropping(EngineKind::ArgoCd, &webhook());
    fixture.write(Actor::Controller, "knative", &with(&webhook(), json!({"metadata": metadata}))).end();
    let pieces = ["owner reference to Namespace/app, written by knative"];
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", &pieces);
}

#[test]
fn what_a_controller_made_leaks_only_when_its_service_goes() {
    let reference = json!({"spec": {"service": {"name": "web", "namespace": "app"}}});
    let api = clusterwide("apiregistration.k8s.io/v1", "APIService", "v1.example.com", reference);
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&service()]).write(Actor::Controller, "adapter", &api).end();
    fixture.deliver(StepKind::Upgrade, "upgrade", &[&service()]).end().uninstall_deleting(&[&service()]);
    assert_one(fixture.findings(&CHECK), Severity::Error, "uninstall", &["adapter made it at run time", "discovery"]);
}

#[test]
fn a_webhook_that_goes_with_its_version_is_fine() {
    let mut fixture = dropping(EngineKind::Helm, &webhook());
    assert_eq!(fixture.delete(Actor::Engine, "helm", &webhook()).end().findings(&CHECK), []);
}

#[test]
fn the_users_own_webhook_and_one_that_was_there_before_are_not_the_charts() {
    let mut fixture = Fixture::helm();
    fixture.write(Actor::Harness, "setup", &with(&webhook(), json!({"metadata": {"name": "old"}})));
    fixture.install(&[&service()]).begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", &webhook()).end();
    assert_eq!(fixture.uninstall_deleting(&[&service()]).findings(&CHECK), []);
}

#[test]
fn what_a_failed_upgrade_did_not_get_to_delete_is_not_a_leak() {
    let mut fixture = dropping(EngineKind::Helm, &webhook());
    assert_eq!(fixture.fail("no").uninstall_deleting(&[]).findings(&CHECK), []);
}

#[test]
fn a_delivery_of_unknown_content_accuses_nothing_and_is_a_flaw() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&webhook()]).begin(StepKind::Upgrade, "upgrade").end();
    assert_eq!(fixture.findings(&CHECK), []);
    assert!(History::new(&fixture.finished()).flaws[0].contains("is not known"));
}
