//! Verdicts that rest on a control trial, or on what an earlier release wrote in its place.

use super::*;
use crate::recording::{FindingKey, Moved};

const MOVE: &str = "Helm 3 to 4";

fn plainly(recording: &Recording) -> Judged {
    judge(&History::new(recording), Policy::default())
}

/// The key by which an earlier release's header named the recording's first finding.
fn first_key(recording: &Recording) -> FindingKey {
    let finding = plainly(recording).findings.remove(0).finding;
    FindingKey { check: finding.check, object: finding.object, step: finding.step, field: finding.field }
}

/// A move of the platform, and then an upgrade that fails with `failure` if there is one.
fn moving(failure: Option<&str>) -> Recording {
    let mut fixture = Fixture::helm();
    fixture.recording.header.moves.push(Moved { title: MOVE.into(), causes: Vec::new() });
    fixture.install(&[]).begin(StepKind::Platform, "platform").end().deliver(StepKind::Upgrade, "upgrade", &[]);
    match failure {
        Some(message) => fixture.fail(message).finished(),
        None => fixture.end().finished(),
    }
}

fn empty() -> Recording {
    Fixture::helm().install(&[]).finished()
}

#[test]
fn a_failure_comes_with_a_move_only_if_the_step_succeeds_without_it() {
    let moves = |control: Recording| {
        let mut judged = with_control(moving(Some("no")), ControlPurpose::WithoutMove(MOVE.into()), control);
        judged.findings.remove(0).finding.moves
    };
    assert_eq!(moves(moving(None)), [MOVE]);
    assert_eq!(moves(moving(Some("the older program words it differently"))), [""; 0]);
    assert_eq!(moves(empty()), [""; 0]);
}

#[test]
fn an_empty_chart_passes_only_if_other_values_give_it_objects() {
    let verdict = |control: Recording| with_control(empty(), ControlPurpose::OtherValues, control).verdict;
    assert_eq!(verdict(clean().finished()), Verdict::Pass);
    assert_eq!(verdict(empty()), Verdict::Inconclusive);
}

#[test]
fn a_pass_after_a_failure_on_a_reused_control_plane_is_inconclusive() {
    let judged = with_control(clean().finished(), ControlPurpose::ReusedControlPlane, failed_upgrade().finished());
    assert_eq!(judged.verdict, Verdict::Inconclusive);
    assert!(judged.inconclusive[0].contains("(findings: failed-step on Release/app)"), "{judged:#?}");
}

#[test]
fn a_saved_recording_is_judged_with_its_control_and_says_if_that_is_missing() {
    let control = failed_upgrade().finished();
    let reread = |file: &str| {
        let mut own = control.clone();
        own.header.controls.push(Control::new(ControlPurpose::TargetBranch, file.into(), control.clone()));
        let mut bytes = Vec::new();
        own.write(&mut bytes).unwrap();
        let mut read = Recording::read("own", &*bytes).unwrap();
        read.read_controls(|file| file.ends_with("there.jsonl").then(|| Ok(control.clone()))).unwrap();
        plainly(&read)
    };
    assert_eq!(reread("controls/there.jsonl").verdict, Verdict::Pass);
    for file in ["controls/gone.jsonl", "../there.jsonl", "/there.jsonl"] {
        let judged = reread(file);
        assert_eq!(judged.verdict, Verdict::Fail, "{file}");
        assert!(judged.not_checked.iter().any(|line| line.ends_with(&format!("{file} is missing"))), "{judged:#?}");
    }
}

#[test]
fn the_conclusions_in_an_earlier_releases_header_count_as_its_controls_would() {
    let failed = failed_upgrade().finished();
    let mut known = failed.clone();
    known.header.known = vec![first_key(&failed)];
    assert_eq!(plainly(&known), with_control(failed.clone(), ControlPurpose::TargetBranch, failed));

    let mut moved = moving(Some("no"));
    moved.header.moves[0].causes = vec![first_key(&moved)];
    assert_eq!(plainly(&moved).findings[0].finding.moves, [MOVE]);

    let mut excused = empty();
    excused.header.may_be_empty = true;
    assert_eq!(plainly(&excused), with_control(empty(), ControlPurpose::OtherValues, clean().finished()));
}

#[test]
fn the_report_names_the_owner_of_an_inherited_fault_as_text() {
    let owners = [Inherited::Base, Inherited::Release("app 1.0.0".into())];
    assert_eq!(json!(owners), json!(["base", "app 1.0.0"]));
}
