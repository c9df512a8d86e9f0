//! Findings of several checks that have one cause.

use super::*;
use crate::{
    checks::{
        CheckId, Finding, Severity,
        shared::{form::assert_well_formed, samples::*},
    },
    history::fixture::{key, namespaced},
    recording::{Actor, Phase},
    scenario::EngineKind,
};

/// The one finding of an upgrade from `old` and `other` to `new` and `other`, which deletes `old`.
fn deleting(old: &Value, new: Option<&Value>, other: &Value) -> Finding {
    let mut fixture = Fixture::helm();
    fixture.install(&[old, other]).upgrading(&Vec::from_iter(new.into_iter().chain([other])));
    let findings = judged(fixture.delete(Actor::Engine, "helm", old).end(), json!([]), json!([])).findings;
    let [found] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    assert_well_formed(&found.finding);
    found.finding.clone()
}

#[test]
fn an_object_that_became_a_hook_is_named_as_the_cause_and_one_that_was_dropped_is_not() {
    let secret = namespaced("v1", "Secret", "auth", json!({}));
    let reader = web(json!({"volumes": [{"name": "auth", "secret": {"secretName": "auth"}}]}));
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    for (object, other) in [(secret, reader), (web(json!({})), service_for("web")), (claim, config_map("a"))] {
        let finding = deleting(&object, Some(&hook(&object)), &other);
        assert!(finding.message.contains("was an ordinary object and is now a hook (`helm.sh/hook"), "{finding:?}");
        assert!(finding.remedy.unwrap().contains("an ordinary object"));
        assert!(!format!("{:?}", deleting(&object, None, &other)).contains("hook"));
    }
}

#[test]
fn a_hook_that_deadlocks_on_a_finalizer_is_one_finding_that_names_the_annotation() {
    let pool = hook(&gadget("pool"));
    let held = terminating(&pool, "example.com/drain");
    let mut fixture = Fixture::helm();
    fixture.install(&[&pool]).attempt(StepKind::Upgrade, "upgrade", &[&pool]);
    fixture.request(Actor::Engine, "helm", "delete", key(&pool), 200, None).write(Actor::Kubernetes, "server", &held);
    fixture.fail("post-upgrade hooks failed: object is being deleted: gadgets.example.com \"pool\" already exists");
    let findings = judged(&fixture, json!([]), json!([])).findings.into_iter().map(|found| found.finding).collect();
    let finding =
        assert_one(findings, Severity::Error, "upgrade", &["helm.sh/hook: post-install", "example.com/drain"]);
    assert_eq!(finding.check, CheckId::DeleteRecreate);
}

#[test]
fn an_uninstall_that_waits_for_a_finalizer_is_part_of_the_stuck_deletion() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&gadget("a")]).begin(StepKind::Uninstall, "uninstall");
    fixture.write(Actor::Kubernetes, "server", &terminating(&gadget("a"), "example.com/cleanup"));
    fixture.end_with(Outcome::Stalled { message: "the Application still exists".into() });
    let findings = judged(&fixture, json!([]), json!([])).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|found| found.finding.check)), [CheckId::StuckDeletion]);
}

#[test]
fn a_source_that_is_no_chart_gets_the_same_findings_without_a_word_of_charts() {
    let sized = |replicas: u32| with(&web(json!({})), json!({"spec": {"replicas": replicas}}));
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let sync_hook = config_map("hook");
    let sync_hook = annotated(&sync_hook, "argocd.argoproj.io/hook", "PreSync");
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.deliver(StepKind::Install, "install", &[&sized(1), &service_for("web"), &claim, &sync_hook, &crd()]);
    fixture.write(Actor::Kubernetes, "hpa", &sized(3)).engine_is(Phase::Settled).end();
    fixture.upgrading(&[&sized(1), &service_for("other")]).delete(Actor::Engine, "argocd", &claim);
    fixture.write(Actor::Kubernetes, "hpa", &sized(3)).probe(fresh()).engine_is(Phase::Settled).end();
    let with_chart = judged(&fixture, json!([]), json!([]));
    for entry in &mut fixture.recording.entries {
        if let Event::StepStart(start) = &mut entry.event {
            start.chart = None;
        }
    }
    let without = judged(&fixture, json!([]), json!([]));
    let checks = |judged: &Judged| Vec::from_iter(judged.findings.iter().map(|found| found.finding.check));
    assert_eq!((checks(&without), &without.inconclusive), (checks(&with_chart), &Vec::new()));
    assert_eq!(without.findings.len(), 5, "{without:#?}");
    assert!(without.findings.iter().all(|found| !found.finding.message.contains("chart")), "{without:#?}");
}
