//! The check `delete-recreate`: objects that are deleted and created again.

mod in_use;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{KEEP_NAMES, Recreation, advice, code_list, count, deleted_by, hook_annotation, recreations, unit_change},
};
use crate::{
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Role},
};

pub(super) const CHECK: Check = Check {
    summary: "An object is deleted and created again, losing state, blocking the step, or without end",
    explanation: include_str!("explanation.md"),
    run,
};

const HOOK_REMEDY: &str = "Remove the hook annotation, so that the object is updated in place. \
    A hook suits only what can be thrown away on every run.";

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.delivers()) {
        judgement.report_each_once(blocked(step));
    }
    let mut by_object: BTreeMap<(&ObjectKey, bool), Vec<Recreation>> = BTreeMap::new();
    for again in recreations(history) {
        by_object.entry((again.key, again.deleted_in.runs_past_release)).or_default().push(again);
    }
    for all in by_object.values() {
        let lost = all.iter().find_map(|again| lost_state(history, again).or_else(|| in_use::finding(again)));
        judgement.report_each_once(lost);
        judgement.report_each_once(repeated(history, all));
    }
    judgement.not_checked.extend(unexpired_jobs(history));
}

/// The cause of a replacement as a sentence, if the object is a hook.
fn hook_sentence(step: &Step, object: &Object) -> Option<String> {
    let annotation = hook_annotation(object)?;
    let engine = step.engine_name();
    Some(format!("It is a hook ({annotation}), and {engine} deletes a hook before it runs it again."))
}

/// The cause of a replacement as a sentence, for an object that is no hook.
fn replaces(step: &Step) -> String {
    format!("{} replaces the object instead of updating it.", step.engine_name())
}

/// The findings for objects that a delivery deleted in order to create them anew, and that a finalizer holds.
fn blocked(step: &Step) -> Vec<Finding> {
    let findings = step.attempted().iter().filter_map(|(key, declared)| {
        let held = step.after.get(key).filter(|object| object.is_terminating())?;
        step.deleter(key).filter(|request| request.actor == Actor::Engine)?;
        // An engine that undoes a failed step also deletes what that step has made.
        step.before.get(key).filter(|old| old.uid() == held.uid())?;
        let hook = hook_sentence(step, &declared.object).filter(|_| declared.role == Role::Hook);
        let policy = declared.object.annotation("helm.sh/hook-delete-policy").unwrap_or_default();
        let result = match step.outcome.failure() {
            Some(_) => "could not finish",
            // Helm 4 does not wait for the deletion, and applies the hook onto the dying object.
            None if step.succeeded() && hook.is_some() && !policy.contains("hook-succeeded") => {
                "reported success on an object that is being deleted"
            }
            None => return None,
        };
        let (for_author, for_deployer) = match hook {
            Some(_) => (HOOK_REMEDY, advice::patch_source(step, "make it an ordinary object")),
            None => ("Update the object in place instead of replacing it.", advice::stop_replacing(step)),
        };
        let headline = "An object in use is deleted to be replaced, and stays terminating";
        let finding = Finding::new(CheckId::DeleteRecreate, Severity::Error, step, key, headline)
            .evidence(format!(
                "{} deleted {key} in order to create it again, but the finalizer {} holds the deletion, so step \
                 {} {result}. \
                 Whatever depends on it will be torn down once the finalizer is released.",
                step.engine_name(),
                code_list(held.finalizers()),
                step.name,
            ))
            .cause(hook.unwrap_or_else(|| replaces(step)))
            .for_author(for_author)
            .for_deployer(for_deployer);
        Some(finding.template(Some(&declared.template)).about(Topic::Removed).about(Topic::Stuck))
    });
    findings.collect()
}

/// The finding for a recreation in which the object lost data, an address or what it stood for.
fn lost_state(history: &History, again: &Recreation) -> Option<Finding> {
    let step = again.deleted_in;
    let key = again.key;
    // What a step made itself had no time to gather state.
    step.before.get(key).filter(|old| old.uid() == again.old.uid())?;
    let loss = state::lost(history, again)?;
    let hook = hook_sentence(step, again.new);
    let moved = unit_change(history, step, key);
    let release = |object: &Object| object.annotation("meta.helm.sh/release-name").unwrap_or_default().to_string();
    let old_release = release(again.old);
    let new_release = release(again.new);
    // A name that none of the step's units holds is another release, and not a renamed one.
    let is_release_renamed =
        old_release != new_release && step.owns_release(&old_release) && step.owns_release(&new_release);
    let (for_author, for_deployer) = match hook {
        Some(_) => (
            HOOK_REMEDY,
            format!("Back up what it holds. {}", advice::patch_source(step, "make it an ordinary object")),
        ),
        None if moved.is_some() || is_release_renamed => (KEEP_NAMES, advice::keep(step)),
        None => (
            "Update the object in place: turn off forced replacement for it, and leave its immutable fields alone.",
            advice::stop_replacing(step),
        ),
    };
    let cause =
        if hook.is_none() && moved.is_none() { vec![replaces(step)] } else { moved.into_iter().chain(hook).collect() };
    let finding = Finding::new(CheckId::DeleteRecreate, Severity::Error, step, key, loss.headline)
        .evidence(format!(
            "{} deleted {key} during step {}, and it was created again as a new object.",
            deleted_by(step, key),
            step.name
        ))
        .evidence(loss.sentence)
        .cause(cause.join(" "))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(Some(&again.declared.template))
        .about(Topic::Removed);
    Some(loss.fields.into_iter().fold(finding, |finding, field| finding.about(Topic::Field(field))))
}

/// The finding for one object whose recreations, `all`, recur with unchanged input.
fn repeated(history: &History, all: &[Recreation]) -> Option<Finding> {
    // Hooks are replaced by design, and the churn of a failing step belongs to that step's finding.
    let unchanged: Vec<&Recreation> = (all.iter())
        .filter(|again| again.declared.role != Role::Hook && again.created_in.succeeded())
        .filter(|again| {
            again.unprompted || again.created_in.unchanged || again.deleted_in.index == again.created_in.index
        })
        .collect();
    let first = unchanged.first()?;
    let key = first.key;
    let engine = first.created_in.engine_name();
    let ttl = first.old.as_job().time_to_live();
    let by_itself = unchanged.iter().any(|again| again.unprompted) && (unchanged.len() > 1 || ttl.is_some());
    let (severity, often, when) = if by_itself {
        (Severity::Error, "without end", format!("by itself, {} with unchanged input", count(unchanged.len(), "time")))
    } else if unchanged.iter().any(|again| again.created_in.unchanged) {
        (Severity::Warning, "on every delivery", "whenever the release is delivered, even unchanged".into())
    } else {
        return None;
    };
    let headline = match key.is("batch", "Job") {
        true => format!("A Job does its work again {often}"),
        false => format!("An object is deleted and created again {often}"),
    };
    let began = history.steps[..=first.deleted_in.index].iter().rfind(|step| step.kind.delivers() && !step.unchanged);
    let step = began.unwrap_or(first.deleted_in);
    let (cause, for_author, for_deployer) = match ttl {
        Some(seconds) => (
            format!(
                "Kubernetes deletes it once it has finished, because it sets `ttlSecondsAfterFinished: {seconds}`."
            ),
            "Remove `ttlSecondsAfterFinished`, or make the Job a hook, so that its absence is no \
             difference to correct.",
            advice::patch(step, "leave out `ttlSecondsAfterFinished`"),
        ),
        None => (
            format!("{} deletes it, although the release declares it.", deleted_by(first.deleted_in, key)),
            "Stop the deletion. If the object is meant to go, with whatever it holds, take it out of the chart.",
            match first.deleted_in.deleter(key).is_some_and(|request| request.actor == Actor::Engine) {
                true => advice::stop_replacing(step),
                false => "Configure whatever deletes the object to leave it alone.".into(),
            },
        ),
    };
    let finding = Finding::new(CheckId::DeleteRecreate, severity, step, key, headline)
        .evidence(format!("{key} is deleted, and {engine} creates it again {when}."))
        .cause(cause)
        .for_author(for_author)
        .for_deployer(for_deployer);
    Some(finding.template(Some(&first.declared.template)).about(Topic::Removed))
}

/// What was not checked because a Job's time to live outlasted the trial.
fn unexpired_jobs(history: &History) -> Vec<String> {
    let last = history.ran().rfind(|step| step.kind.delivers()).filter(|step| step.facts().reconciles);
    let jobs = last.into_iter().flat_map(|step| {
        step.all_declared().filter_map(|(_, key, declared)| {
            let seconds = declared.object.as_job().time_to_live()?;
            let expired = history.ran().any(|step| step.deleter(key).is_some_and(|by| by.actor == Actor::Kubernetes));
            (declared.role == Role::Resource && !expired)
                .then(|| format!("whether {key} is created again once its time to live of {seconds} s is over"))
        })
    });
    jobs.collect()
}
