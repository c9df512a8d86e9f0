//! `orphaned-crd` on small hand-built histories.

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

/// Adds a whole step that delivers the CRD from `crds/`.
fn from_folder(fixture: &mut Fixture, kind: StepKind, name: &str) {
    fixture.begin(kind, name).manifest(Origin::Rendered, vec![Declared { role: Role::CrdFolder, ..template(&crd()) }]);
    fixture.write(Actor::Engine, "helm", &crd()).end();
}

#[test]
fn a_crd_that_an_upgrade_stops_declaring_is_one_error() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&kept(&crd())]).begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", &gadget("a")).end();
    fixture.deliver(StepKind::Upgrade, "upgrade", &[]).end().uninstall_deleting(&[]);
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", &["resource-policy: keep", "holds Gadget/a"]);
}

#[test]
fn an_uninstall_that_keeps_it_by_design_is_a_note() {
    let mut folder = Fixture::helm();
    from_folder(&mut folder, StepKind::Install, "install");
    assert_one(folder.uninstall_deleting(&[]).findings(&CHECK), Severity::Note, "uninstall", &["`crds/`"]);
    let findings = Fixture::new(EngineKind::ArgoCd).install(&[&crd()]).uninstall_deleting(&[]).findings(&CHECK);
    assert_one(findings, Severity::Note, "uninstall", &["never deletes CRDs"]);
}

#[test]
fn what_an_install_that_does_not_render_took_from_its_folder_is_no_fault() {
    let mut fixture = Fixture::helm();
    fixture.begin(StepKind::Install, "install").write(Actor::Engine, "helm", &crd()).fail("nil pointer");
    assert_eq!(fixture.uninstall_deleting(&[]).findings(&CHECK), []);
}

#[test]
fn a_hook_is_no_design() {
    let findings = Fixture::helm().install(&[&hook(&crd())]).uninstall_deleting(&[]).findings(&CHECK);
    assert_one(findings, Severity::Error, "uninstall", &["It is a hook"]);
}

#[test]
fn a_kept_crd_is_an_error_once_objects_need_its_dead_conversion_webhook() {
    for (objects, severity) in [(vec![], Severity::Note), (vec![gadget("a")], Severity::Error)] {
        let mut fixture = Fixture::helm();
        fixture.install(&[&kept(&converting_crd()), &service()]).begin(StepKind::Apply, "apply");
        objects.iter().fold(&mut fixture, |fixture, object| fixture.write(Actor::User, "kubectl", object)).end();
        let findings = fixture.uninstall_deleting(&[&service()]).findings(&CHECK);
        assert_one(findings, severity, "uninstall", &["conversion webhook", "Service/web"]);
    }
}

#[test]
fn a_rollback_may_leave_the_crds_folder() {
    let mut fixture = Fixture::helm();
    fixture.install(&[]);
    from_folder(&mut fixture, StepKind::Upgrade, "upgrade");
    fixture.deliver(StepKind::Rollback, "rollback", &[]).end().repeating().end();
    assert_one(fixture.findings(&CHECK), Severity::Note, "rollback", &[]);
}

#[test]
fn a_crd_that_is_deleted_is_no_orphan() {
    assert_eq!(Fixture::helm().install(&[&crd()]).uninstall_deleting(&[&crd()]).findings(&CHECK), []);
}

#[test]
fn without_a_rendering_the_crds_folder_is_taken_to_be_as_it_was() {
    let mut fixture = Fixture::helm();
    from_folder(&mut fixture, StepKind::Install, "install");
    fixture.begin(StepKind::Upgrade, "upgrade").manifest(Origin::Stored { revision: 2 }, vec![template(&service())]);
    assert_eq!(fixture.end().findings(&CHECK), []);
}
