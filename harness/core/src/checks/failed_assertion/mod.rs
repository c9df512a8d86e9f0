//! The check `failed-assertion`: a scenario's `assert` and `wait` steps that fail.

#[cfg(test)]
mod tests;

use super::{Check, CheckId, Finding, Judgement, Severity};
use crate::{history::History, recording::StepKind};

pub(super) const CHECK: Check = Check {
    summary: "An `assert` step that does not hold, or a `wait` step whose state never came",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| matches!(step.kind, StepKind::Assert | StepKind::Wait)) {
        match (step.outcome.failure(), step.targets.first()) {
            (Some(state), Some(object)) => {
                let headline = match step.kind {
                    StepKind::Wait => "A state that the scenario waits for never comes",
                    _ => "The cluster is not as the scenario asserts",
                };
                let finding = Finding::new(CheckId::FailedAssertion, Severity::Error, step, object, headline)
                    .evidence(format!("Step {} failed: {state}.", step.name))
                    // Each assertion is a fault of its own, so the cause names it.
                    .cause(format!("Step {} expects something else of {object}.", step.name))
                    .faults([(object, format!("{}: {state}", step.name))]);
                judgement.findings.push(finding);
            }
            (Some(_), None) => judgement.unknown.push(format!("step {} failed, but names no object", step.name)),
            (None, _) => {}
        }
    }
}
