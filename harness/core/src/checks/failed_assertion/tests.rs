//! `failed-assertion` on small hand-built histories.

use super::*;
use crate::{history::fixture::Fixture, object::ObjectKey, recording::Outcome};

/// What the check says of a step with this outcome. A `named` step has an object as its target.
fn ended(kind: StepKind, named: bool, outcome: Outcome) -> Judgement {
    let target = named.then(|| ObjectKey::new("apps", "Deployment", Some("app"), "web"));
    let mut fixture = Fixture::helm();
    fixture.install(&[]).begin_with(kind, "step", |start| start.targets.extend(target)).end_with(outcome).judge(&CHECK)
}

fn failed() -> Outcome {
    Outcome::Failed { message: "no object matches Deployment/web".into() }
}

#[test]
fn a_failed_assertion_gives_the_state_found() {
    assert_eq!(
        ended(StepKind::Assert, true, failed()).findings[0].evidence,
        "Step step failed: no object matches Deployment/web."
    );
}

#[test]
fn one_that_holds_or_was_skipped_and_other_failed_steps_are_not_findings() {
    assert_eq!(ended(StepKind::Wait, true, Outcome::Succeeded).findings, []);
    assert_eq!(ended(StepKind::Assert, true, Outcome::Skipped).findings, []);
    assert_eq!(ended(StepKind::Patch, true, failed()).findings, []);
}

#[test]
fn a_failure_without_its_object_is_unknown() {
    assert_eq!(ended(StepKind::Assert, false, failed()).unknown.len(), 1);
}
