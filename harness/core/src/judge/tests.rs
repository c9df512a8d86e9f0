//! Verdicts on small hand-built trials.

mod causes;
mod containers;
mod controls;
mod copied;
mod coverage;
mod known;
mod released;

use serde_json::{Value, json};

use super::*;
use crate::{
    checks::{Inherited, shared::samples::config_map},
    history::{History, fixture::Fixture},
    object::ObjectKey,
    recording::{Control, ControlPurpose, Event, Outcome, Recording, StepKind, probe::Probe},
};

fn judged(fixture: &Fixture, expect: Value, allow: Value) -> Judged {
    let mut recording = fixture.finished();
    recording.header.expect = serde_json::from_value(expect).unwrap();
    recording.header.allow = serde_json::from_value(allow).unwrap();
    judge(&History::new(&recording), Policy::default())
}

/// Judges `own` with one control trial.
fn with_control(mut own: Recording, purpose: ControlPurpose, control: Recording) -> Judged {
    own.header.controls.push(Control::new(purpose, "controls/one.jsonl".into(), control));
    judge(&History::new(&own), Policy::default())
}

fn verdict(fixture: &Fixture) -> Verdict {
    judged(fixture, json!([]), json!([])).verdict
}

fn fresh() -> Probe {
    Probe::Fresh(Default::default())
}

fn clean() -> Fixture {
    let mut fixture = Fixture::helm();
    fixture
        .install(&[&config_map("a")])
        .attempt(StepKind::Upgrade, "upgrade", &[&config_map("a")])
        .probe(fresh())
        .end();
    fixture
}

fn failed_upgrade() -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(&[]).deliver(StepKind::Upgrade, "upgrade", &[]).fail("no");
    fixture.begin(StepKind::Upgrade, "repeat").end_with(Outcome::Skipped);
    fixture
}

#[test]
fn an_error_fails_unless_it_is_expected_in_every_particular() {
    assert_eq!((verdict(&clean()), verdict(&failed_upgrade())), (Verdict::Pass, Verdict::Fail));
    for (entry, expected) in [
        (json!({"check": "failed-step", "step": "upgrade", "severity": "error", "object": "*/app"}), Verdict::Pass),
        (json!({"check": "failed-step", "step": "install"}), Verdict::Fail),
        (json!({"check": "failed-step", "message": "immutable"}), Verdict::Fail),
        (json!({"check": "failed-step", "object": "Job/*"}), Verdict::Fail),
    ] {
        assert_eq!(judged(&failed_upgrade(), json!([entry]), json!([])).verdict, expected, "{entry}");
    }
}

#[test]
fn an_expected_finding_that_does_not_appear_fails() {
    let judged = judged(&clean(), json!([{"check": "leaked-webhook", "step": "upgrade"}]), json!([]));
    assert_eq!(
        (judged.verdict, &judged.missing[..]),
        (Verdict::Fail, &["leaked-webhook at step upgrade".to_string()][..])
    );
}

#[test]
fn an_allowed_failure_that_skips_steps_proves_nothing() {
    let judged = judged(&failed_upgrade(), json!([]), json!([{"check": "failed-step", "reason": "known"}]));
    assert_eq!((judged.verdict, judged.findings[0].accepted), (Verdict::Inconclusive, Some(Accepted::Allowed)));
}

#[test]
fn an_unused_allow_entry_is_reported_and_passes() {
    let judged = judged(&clean(), json!([]), json!([{"check": "orphaned-crd", "reason": "kept"}]));
    assert_eq!((judged.verdict, judged.unused), (Verdict::Pass, vec!["orphaned-crd".into()]));
}

#[test]
fn a_failed_install_is_inconclusive_only_as_a_baseline() {
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[]).fail("no");
    assert_eq!(verdict(&fixture), Verdict::Fail);
    assert_eq!(verdict(fixture.begin(StepKind::Upgrade, "upgrade").end_with(Outcome::Skipped)), Verdict::Inconclusive);
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "prerequisite", &[]).fail("no");
    assert_eq!(verdict(fixture.begin(StepKind::Install, "install").end_with(Outcome::Skipped)), Verdict::Inconclusive);
}

#[test]
fn a_gap_or_an_unsettled_cluster_is_never_a_pass_and_excuses_a_missing_finding() {
    let object = ObjectKey::new("apps", "Deployment", Some("app"), "web");
    for event in [Event::Gap { reason: "lost".into() }, Event::Unsettled { object, state: "0 of 1 pods".into() }] {
        let mut fixture = clean();
        fixture.begin(StepKind::Wait, "wait").event(event).end();
        assert_eq!(verdict(&fixture), Verdict::Inconclusive);
        assert_eq!(judged(&fixture, json!([{"check": "drift"}]), json!([])).verdict, Verdict::Inconclusive);
    }
}
