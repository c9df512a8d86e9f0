//! `stuck-deletion` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

const FINALIZER: &str = "example.com/cleanup";

/// An uninstall, not yet ended, that has removed the operator and left its objects terminating.
fn uninstalling(names: &[&str]) -> Fixture {
    let objects: Vec<_> =
        names.iter().map(|name| with(&gadget(name), json!({"metadata": {"finalizers": [FINALIZER]}}))).collect();
    let operator = deployment(json!({}));
    let crd = crd();
    let mut fixture = Fixture::helm();
    fixture.install(&objects.iter().chain([&operator, &crd]).collect::<Vec<_>>());
    fixture.begin(StepKind::Uninstall, "uninstall").delete(Actor::Engine, "helm", &operator);
    for object in &objects {
        fixture.request(Actor::Engine, "helm", "delete", key(object), 200, None);
        fixture.write(Actor::Kubernetes, "server", &terminating(object, FINALIZER));
    }
    fixture
}

#[test]
fn objects_held_by_one_finalizer_and_the_crd_that_waits_for_them_are_one_finding() {
    let mut fixture = uninstalling(&["a", "b"]);
    fixture.write(Actor::Kubernetes, "server", &terminating(&crd(), WAITING[2])).end();
    fixture.begin(StepKind::Wait, "wait").end();
    let pieces =
        ["Helm deleted Gadget/a", FINALIZER, "template sets", "gone with Deployment/web", "Gadget/b", "Namespace/app"];
    assert_one(fixture.findings(&CHECK), Severity::Error, "uninstall", &pieces);
}

#[test]
fn a_deletion_that_finishes_later_was_not_stuck_unless_the_user_had_to_help() {
    for (actor, findings) in [(Actor::Controller, 0), (Actor::User, 1)] {
        let mut fixture = uninstalling(&["a"]);
        fixture.end().begin(StepKind::Patch, "patch").request(actor, "x", "patch", key(&gadget("a")), 200, None);
        assert_eq!(fixture.vanish(&gadget("a")).end().findings(&CHECK).len(), findings);
    }
}

#[test]
fn a_crd_whose_conversion_webhook_is_gone_cannot_be_emptied() {
    let mut fixture = Fixture::new(EngineKind::Flux);
    fixture.install(&[&converting_crd()]).begin(StepKind::Uninstall, "uninstall");
    fixture.write(Actor::Kubernetes, "server", &terminating(&converting_crd(), WAITING[2])).end();
    let finding = assert_one(fixture.findings(&CHECK), Severity::Error, "uninstall", &["needs Service/web"]);
    assert!(finding.causes.contains(&crate::checks::Cause(key(&crd()), Topic::Backend)));
}

#[test]
fn a_finalizer_on_a_living_object_is_fine() {
    let object = with(&gadget("a"), json!({"metadata": {"finalizers": [FINALIZER]}}));
    assert_eq!(Fixture::helm().install(&[&object]).uninstall_deleting(&[&object]).findings(&CHECK), []);
}

#[test]
fn a_step_that_never_ended_shows_nothing_and_is_a_flaw() {
    let fixture = uninstalling(&["a"]);
    assert_eq!(fixture.findings(&CHECK), []);
    assert!(History::new(&fixture.finished()).flaws[0].contains("cut short"));
}

#[test]
fn no_remedy_takes_the_finalizer_off_a_volume_in_use() {
    let remedy = |object: &serde_json::Value, finalizer| {
        let mut fixture = Fixture::helm();
        fixture.install(&[object]).begin(StepKind::Uninstall, "uninstall");
        let findings =
            fixture.write(Actor::Kubernetes, "server", &terminating(object, finalizer)).end().findings(&CHECK);
        assert_one(findings, Severity::Error, "uninstall", &[finalizer]).remedy.unwrap()
    };
    for (kind, finalizer) in
        [("PersistentVolumeClaim", "kubernetes.io/pvc-protection"), ("PersistentVolume", "external-attacher/disk")]
    {
        let remedy = remedy(&namespaced("v1", kind, "data", json!({})), finalizer);
        assert!(remedy.contains("leave the finalizer in place") && !remedy.contains("remove"), "{remedy}");
    }
    assert!(remedy(&gadget("a"), FINALIZER).contains("its controller may destroy"));
}
