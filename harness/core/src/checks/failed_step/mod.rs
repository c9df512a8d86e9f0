//! The check `failed-step`: steps that the engine or the API server refused, or that did not finish.

mod class;
mod diagnosis;
mod explain;
mod fields;
mod immutable;
mod kube_version;
mod partial_state;
mod prerequisites;
mod refusal;
mod removed;
#[cfg(test)]
mod tests;
mod units;
mod unserved;
mod values;
mod waiting;

pub use self::fields::blamed as blamed_field;
use super::{
    Cause, Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{
        FailureAccount, awaited_hook_claims, failed_tasks, failure_of, gist, last_declared, list, quote, release_key,
        stuck_workloads,
    },
};
use crate::{
    history::{History, Step},
    object::ObjectKey,
    recording::{Outcome, StepKind, UnitStatus, unit_name},
};

use class::Class;
use refusal::StepRefusal;

pub(super) const CHECK: Check = Check {
    summary: "The engine or the API server refused a step, or the step did not finish",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for finding in history.ran().filter_map(|step| diagnose(history, step)) {
        if finding.severity == Severity::Warning {
            judgement.unknown.push(format!("step {} failed, and the trial's cluster may be why", finding.step));
        }
        judgement.findings.push(finding);
    }
    judgement.unknown.extend(history.ran().filter_map(|step| prerequisites::missing(history, step)));
    judgement.findings.extend(history.ran().flat_map(|step| removed::findings(history, step)));
    judgement.findings.extend(history.ran().flat_map(|step| kube_version::findings(history, step)));
    units::check(history, judgement);
}

/// Whether Helm's message says that an earlier operation has left the release pending.
pub fn says_locked(message: &str) -> bool {
    Class::of(message) == Class::Locked
}

/// Whether a step ran out of time, with none of its writes refused and no deletion held up.
pub(super) fn only_waited(history: &History, step: &Step) -> bool {
    let Some(said) = step.outcome.failure() else { return false };
    let refusal = StepRefusal::of(history, step, said);
    let is_held = |(key, _): &(&ObjectKey, String)| waiting::is_held(step, key) && key.kind != "Pod";
    // A stalled engine may quote why the pods are refused, in words that belong to another class.
    let in_own_words = std::ptr::eq(refusal.text, said);
    let waited = matches!(step.outcome, Outcome::Stalled { .. }) || refusal.class == Class::Waiting;
    in_own_words && waited && !waiting::pending(history, step).iter().any(is_held)
}

/// The finding for a step that failed or stalled. `wait` and `assert` have a check of their own, and so have stuck
/// pods.
pub(super) fn diagnose(history: &History, step: &Step) -> Option<Finding> {
    let said = step.outcome.failure().filter(|_| !matches!(step.kind, StepKind::Wait | StepKind::Assert))?;
    let is_awaited = |key: &ObjectKey| step.attempted().contains_key(key) || step.changes_to(key).next().is_some();
    let is_stuck = step.kind.is_engine_step()
        && (stuck_workloads(history, step).iter().any(|(stuck, _)| is_awaited(&stuck.workload))
            || awaited_hook_claims(step).next().is_some())
        && only_waited(history, step);
    if is_stuck || prerequisites::missing(history, step).is_some() {
        return None;
    }
    let mut refusal = StepRefusal::of(history, step, said);
    let task = failed_tasks(step).into_iter().next().filter(|_| matches!(refusal.class, Class::Other | Class::Waiting));
    let account = task.map(|failure| FailureAccount::of(history, step, failure));
    refusal.object = task.map(|failure| failure.workload.clone()).or(refusal.object);
    let diagnosis = match task.zip(account.as_ref()) {
        Some((failure, account)) => explain::failed_task(&failure.workload, account),
        None => explain::diagnosis(history, step, &refusal),
    };
    let doubt = account.as_ref().and_then(|account| account.doubt.as_deref());
    let severity = if doubt.is_some() { Severity::Warning } else { Severity::Error };
    let output = account.as_ref().and_then(|account| account.output.clone());
    let partial_state = partial_state::of(history, step);
    let ended = if matches!(step.outcome, Outcome::Stalled { .. }) { "did not finish" } else { "failed" };
    let label = diagnosis.label.map(|label| format!(" ({label})")).unwrap_or_default();
    // Where we can add little, the program's own words are all there is.
    let room =
        if matches!(refusal.class, Class::Other | Class::Policy | Class::Render | Class::Invalid | Class::Waiting) {
            1200
        } else {
            330
        };
    let failed_unit = step.units.iter().find(|unit| unit.status == UnitStatus::Failed).and_then(|unit| unit.definition);
    let place = failed_unit.map(|unit| format!(" in {}", unit_name(unit))).unwrap_or_default();
    let others =
        (!refusal.others.is_empty()).then(|| format!("The API server also refused {}.", list(&refusal.others)));
    let action = match step.kind {
        StepKind::Install => "install",
        StepKind::Upgrade => "upgrade",
        StepKind::Rollback => "rollback",
        StepKind::Uninstall => "uninstall",
        StepKind::Test => "test",
        _ => "change",
    };
    let headline = format!("The {action} {}", diagnosis.harm);
    let object = refusal.object.clone().or(failed_unit.cloned()).unwrap_or_else(|| release_key(history, step));
    let declared = step.attempted().get(&object).copied().or_else(|| Some(last_declared(history, step, &object)?.1));
    let mut finding = Finding::new(CheckId::FailedStep, severity, step, &object, headline)
        .evidence(format!("Step {} {ended}{place}{label}.", step.name))
        .evidence(others.unwrap_or_default())
        .evidence(partial_state.sentences.unwrap_or_default())
        .evidence(doubt.unwrap_or_default())
        .cause(diagnosis.cause)
        .output(output.unwrap_or_else(|| quote(&fields::without_dump(refusal.text), room)))
        .for_author(diagnosis.for_author)
        .for_deployer(diagnosis.for_deployer)
        .template(refusal.template().or(declared.map(|declared| declared.template.as_str())))
        .because(&failure_of(step), Topic::Refused);
    // An immutable field is refused whatever its new value is. Any other failure is told from the next by its words.
    let words = match refusal.class {
        Class::Immutable if !diagnosis.fields.is_empty() => String::new(),
        _ if diagnosis.fields.is_empty() => gist(said),
        _ => gist(refusal.text),
    };
    let words = account.map_or(words, |account| account.fault);
    let fields = diagnosis.fields.iter().map(|field| (&object, field));
    let others = refusal.others.iter().map(|other| (other, "is refused"));
    finding = finding.faults([(&object, format!("{:?} {words}", refusal.class))]).faults(fields).faults(others);
    finding.field = diagnosis.fields.first().cloned();
    finding.value_place = diagnosis.value_place;
    finding.causes.extend(diagnosis.causes);
    finding.causes.extend(partial_state.stranded.into_iter().map(|key| Cause(key.clone(), Topic::Leftover)));
    let refused = refusal.object.iter().chain(&refusal.others);
    let finding = refused.fold(finding, |finding, key| finding.because(key, Topic::Refused));
    Some(diagnosis.fields.into_iter().fold(finding, |finding, field| finding.about(Topic::Field(field))))
}
