//! Which move of the platform a finding comes from.

use super::base::identity;
use crate::{
    checks::{CheckId, Finding, Severity, all_checks},
    history::History,
    recording::{FindingKey, Outcome, Recording, StepKind},
};

pub(super) fn attribute(history: &History, findings: &mut [Finding]) {
    for finding in findings {
        let own = identity(finding);
        let moves = history.header.moves.iter().filter(|moved| moved.causes.contains(&own));
        finding.moves = moves.map(|moved| moved.title.clone()).collect();
    }
}

/// The errors and warnings from the `platform` step on.
fn since_move(history: &History) -> Vec<Finding> {
    let Some(moved) = history.ran().find(|step| step.kind == StepKind::Platform) else { return Vec::new() };
    let mut findings = all_checks(history).findings;
    findings.retain(|finding| finding.step_index >= moved.index && finding.severity != Severity::Note);
    findings
}

/// The findings of `own` that its `control`, the same trial without one of its moves, does not have. That runs only if
/// there are any to ask about. A step that the control did not get through says nothing.
pub fn caused_by_move(own: &Recording, control: impl FnOnce() -> Recording) -> Vec<FindingKey> {
    let mut findings = since_move(&History::new(own));
    if findings.is_empty() {
        return Vec::new();
    }
    let control = control();
    let control = History::new(&control);
    let without = all_checks(&control).findings;
    // A lasting fault is told at the first step that shows it, which the move may bring forward.
    let is_same = |old: &Finding, new: &Finding| {
        (old.check, &old.object, &old.field) == (new.check, &new.object, &new.field)
            && old.severity <= new.severity
            && (new.check != CheckId::FailedStep || old.step == new.step)
    };
    let had_its_chance =
        |new: &Finding| control.steps.iter().any(|step| step.name == new.step && *step.outcome != Outcome::Skipped);
    findings.retain(|new| had_its_chance(new) && !without.iter().any(|old| is_same(old, new)));
    findings.iter().map(identity).collect()
}
