//! `leaked-object` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

#[test]
fn a_hook_left_by_an_uninstall_is_a_warning_and_a_kept_object_a_note() {
    for (object, severity) in [(hook(&config_map("a")), Severity::Warning), (kept(&config_map("a")), Severity::Note)] {
        let findings = Fixture::helm().install(&[&object]).uninstall_deleting(&[]).findings(&CHECK);
        assert_one(findings, severity, "uninstall", &["ConfigMap/a is still there"]);
    }
}

#[test]
fn a_statefulsets_claim_is_a_note() {
    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let set = namespaced("apps/v1", "StatefulSet", "db", claims);
    let claim = namespaced("v1", "PersistentVolumeClaim", "data-db-0", json!({}));
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&set]).write(Actor::Kubernetes, "statefulset", &claim).end();
    let findings = fixture.uninstall_deleting(&[&set]).findings(&CHECK);
    assert_eq!(assert_one(findings, Severity::Note, "uninstall", &["StatefulSet/db"]).remedy, None);
}

#[test]
fn an_object_that_is_not_pruned_is_told_at_the_upgrade_only() {
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.install(&[&annotated(&service(), "argocd.argoproj.io/sync-options", "Prune=false")]);
    fixture.deliver(StepKind::Upgrade, "upgrade", &[]).end().repeating().end();
    assert_one(fixture.findings(&CHECK), Severity::Note, "upgrade", &["Prune=false"]);
}

#[test]
fn an_empty_shell_that_kubernetes_made_again_is_not_the_charts() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&service()]).begin(StepKind::Uninstall, "uninstall").delete(Actor::Engine, "helm", &service());
    assert_eq!(fixture.write(Actor::Kubernetes, "some-controller", &service()).end().findings(&CHECK), []);
}

#[test]
fn an_object_that_another_release_has_taken_over_is_wanted() {
    let mut fixture = Fixture::helm();
    fixture.recording.header.units.insert("other".into(), RELEASE.into());
    fixture
        .install(&[&kept(&service())])
        .begin_with(StepKind::Install, "other", |start| start.unit = Some("other".into()));
    let objects = vec![template(&service())];
    fixture.event(Event::Manifest(Manifest { unit: "other".into(), origin: Origin::Rendered, objects })).end();
    assert_eq!(fixture.uninstall_deleting(&[]).findings(&CHECK), []);
}

#[test]
fn an_uninstall_that_failed_shows_no_leak() {
    let mut fixture = Fixture::helm();
    assert_eq!(fixture.install(&[&service()]).begin(StepKind::Uninstall, "uninstall").fail("no").findings(&CHECK), []);
}

#[test]
fn a_job_is_only_a_note_once_it_has_completed() {
    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    for (rest, severity) in [(json!({}), Severity::Warning), (complete, Severity::Note)] {
        let job = hook(&namespaced("batch/v1", "Job", "seed", rest));
        let findings = Fixture::helm().install(&[&job]).uninstall_deleting(&[]).findings(&CHECK);
        assert_one(findings, severity, "uninstall", &["Job/seed is still there"]);
    }
}
