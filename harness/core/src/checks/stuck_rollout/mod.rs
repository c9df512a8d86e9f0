//! The check `stuck-rollout`: pods that cannot be created, scheduled or started.

mod containers;
mod diagnosis;
mod hook_claims;
mod images;
mod new_needs;
mod obstacles;
mod schedules;
mod surge;
#[cfg(test)]
mod tests;

use super::{Check, Judgement};
use crate::{history::History, recording::StepKind};

pub(super) const CHECK: Check = Check {
    summary: "Pods of a workload or hook cannot be created, scheduled or started, or wait for old pods \
        that never leave",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.is_engine_step() || step.kind == StepKind::Platform) {
        let surging = surge::findings(history, step);
        let needy = new_needs::findings(history, step, &surging);
        let lasting = obstacles::findings(history, step).into_iter().chain(schedules::findings(step)).chain(surging);
        judgement.report_each_once(lasting);
        judgement.report_each_once(hook_claims::findings(step));
        judgement.report_each_once(containers::unawaited_jobs(history, step));
        judgement.findings.extend(needy);
        images::check(history, step, judgement);
    }
    containers::note_unrun(history, judgement);
}
