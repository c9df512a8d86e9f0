//! The units that did not come up, where that is not the step's own failure.

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity,
        shared::{count, list, quote, release_key, sentence},
    },
    history::{History, Step, StepUnit},
    recording::UnitStatus,
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| !step.unchanged) {
        for unit in &step.units {
            let name = &unit.name;
            let reason = sentence(unit.reason);
            let is_tested = unit.changed && !step.released;
            match unit.status {
                UnitStatus::FailsInBase if step.released && waits_for_failing_unit(step, unit) => {}
                UnitStatus::FailsInBase if step.released => judgement.findings.push(fails_in_base(history, step, unit)),
                UnitStatus::FailsInBase if is_tested => judgement
                    .unknown
                    .push(format!("{name} fails with and without the change, so its change was not tested: {reason}")),
                UnitStatus::NotLoaded if is_tested => {
                    judgement.unknown.push(format!("{name} was not tested: {reason}"))
                }
                UnitStatus::NotLoaded if !step.released => judgement.not_checked.push(format!("{name}: {reason}")),
                _ => {}
            }
        }
    }
    judgement.not_checked.extend(left_out(history));
}

/// Whether the unit fails only because another one does, which has a finding of its own.
fn waits_for_failing_unit(step: &Step, unit: &StepUnit) -> bool {
    let mut failing = step.units.iter().filter(|other| other.status == UnitStatus::FailsInBase);
    failing.any(|other| unit.reason.starts_with(&format!("{} has not", other.name)))
}

fn fails_in_base(history: &History, step: &Step, unit: &StepUnit) -> Finding {
    let name = &unit.name;
    let key = unit.definition.cloned().unwrap_or_else(|| release_key(history, step));
    let (cluster, remedy) = match step.copied {
        true => ("the copy of your cluster", "Check that the base is what your cluster runs."),
        false => (
            "an empty cluster",
            "If it runs on your cluster, give driftsim.yaml the `variables` or the `apiServer` that it has there.",
        ),
    };
    Finding::new(CheckId::FailedStep, Severity::Error, step, &key, "A part of the repository does not come up")
        .evidence(format!("{name} does not come up in step {}.", step.name))
        .cause(format!("{name} fails on {cluster}, before any change."))
        .output(quote(unit.reason, 400))
        .for_author("Mend it in a change of its own.")
        .for_deployer(remedy)
}

/// The units that the last delivery was not meant to run, in one line for each reason.
fn left_out(history: &History) -> Vec<String> {
    let Some(last) = history.ran().rfind(|step| step.kind.delivers()) else { return Vec::new() };
    let mut units: Vec<&StepUnit> = last.units.iter().filter(|unit| unit.status == UnitStatus::LeftOut).collect();
    units.sort_by_key(|unit| unit.reason);
    let line = |alike: &[&StepUnit]| {
        let names = list(alike.iter().map(|unit| &unit.name));
        format!("{} ({}): {names}", count(alike.len(), "unit"), alike[0].reason)
    };
    units.chunk_by(|one, other| one.reason == other.reason).map(line).collect()
}
