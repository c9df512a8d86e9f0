//! The units of a repository that did not come up, where that is not the step's own failure.

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity,
        shared::{count, list, quote, sentence},
    },
    history::History,
    recording::{UnitState, UnitStatus, unit_name},
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| !step.unchanged) {
        for member in &step.members {
            let name = unit_name(&member.unit);
            let reason = sentence(&member.reason);
            let is_tested = member.changed && !step.released;
            let fails = |it: &&UnitState| it.status == UnitStatus::FailsInBase;
            let is_inside = |it: &UnitState| member.reason.starts_with(&format!("{} has not", unit_name(&it.unit)));
            match member.status {
                UnitStatus::FailsInBase
                    if step.released && step.members.iter().copied().filter(fails).any(is_inside) => {}
                UnitStatus::FailsInBase if step.released => judgement.findings.push(
                    Finding::new(
                        CheckId::FailedStep,
                        Severity::Error,
                        step,
                        &member.unit,
                        "A part of the repository does not come up",
                    )
                    .evidence(format!("{name} does not come up in step {}.", step.name))
                    .cause(format!("{name} fails on an empty cluster, before any change."))
                    .output(quote(&member.reason, 400))
                    .for_author("Mend it in a change of its own.")
                    .for_deployer("If it lacks a variable that only your cluster has, give that with `--var`."),
                ),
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
    let Some(last) = history.ran().rfind(|step| !step.members.is_empty()) else { return };
    let mut left_out: Vec<_> = last.members.iter().filter(|member| member.status == UnitStatus::LeftOut).collect();
    left_out.sort_by_key(|member| &member.reason);
    for alike in left_out.chunk_by(|a, b| a.reason == b.reason) {
        let names = list(alike.iter().map(|member| unit_name(&member.unit)));
        judgement.not_checked.push(format!("{} ({}): {names}", count(alike.len(), "unit"), alike[0].reason));
    }
}
