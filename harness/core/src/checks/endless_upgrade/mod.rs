//! The check `endless-upgrade`: an engine that never comes to rest, and renderings that never do.

mod looping;
#[cfg(test)]
mod tests;
mod unstable;

use super::{Check, CheckId, Finding, Judgement, Topic, failed_step, shared::count};
use crate::{
    history::{History, Step},
    recording::Phase,
};

pub(super) const CHECK: Check = Check {
    summary: "With unchanged input the engine keeps upgrading, syncing or retrying, or the rendering is unstable",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    let explained = looping::explained_elsewhere(history);
    let mut told = Vec::new();
    for step in history.ran().filter(|step| step.kind.delivers()) {
        let finding = if step.succeeded() {
            if step.facts().reconciles && step.engine_states.is_empty() {
                let engine = step.engine_name();
                judgement.unknown.push(format!("nothing shows whether {engine} came to rest after step {}", step.name));
            }
            looping::finding(history, step, &explained).or_else(|| unstable::finding(history, step, &told))
        } else {
            retrying(history, step)
        };
        if let Some(finding) = finding {
            told.extend(finding.causes.iter().filter(|_| !step.runs_past_release).cloned());
            judgement.report_once(finding);
        }
    }
}

/// The finding for a failure that the engine will try again for ever: the failed step's own, with the loop in front.
fn retrying(history: &History, step: &Step) -> Option<Finding> {
    let (_, state) = step.engine_states.iter().rfind(|(_, state)| Some(&state.unit) == step.unit.as_ref())?;
    let failure = failed_step::diagnose(history, step).filter(|_| state.phase == Phase::Retrying)?;
    // A retry that only waits for a finalizer is a symptom; the deletion's own finding tells the cause.
    if failure.causes.iter().any(|cause| cause.1 == Topic::Stuck) {
        return None;
    }
    let written = |status: &str| step.revisions.iter().filter(|(_, revision)| revision.status == status).count();
    let undoing = match (written("pending-rollback"), written("uninstalling")) {
        (0, 0) => String::new(),
        (0, _) => format!(
            ", uninstalling the release between tries ({} so far)",
            count(written("pending-install").max(1), "install")
        ),
        (rollbacks, _) => format!(", rolling back between tries ({} so far)", count(rollbacks, "rollback")),
    };
    let engine = step.engine_name();
    let name = &step.name;
    let headline = "A delivery fails, and is retried for ever".into();
    let finding = Finding { check: CheckId::EndlessUpgrade, headline, evidence: String::new(), ..failure.clone() };
    Some(finding.evidence(format!("{engine} retries step {name} without limit{undoing}.")).evidence(failure.evidence))
}
