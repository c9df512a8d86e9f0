//! Says why a real container failed, and whether the trial's cluster may be to blame.

use super::{
    probes::{failures_of, unrun_workloads},
    wording::{gist, list, quote},
};
use crate::{
    history::{History, Step},
    object::{Object, ObjectKey},
    pods::{inputs, key_lines, tells_of_failed_connection, tells_of_outside_host},
    recording::{Need, Obstacle, probe::ContainerFailure},
};

/// A container's failure in a finding's words.
pub struct FailureAccount {
    /// How the container fails, and what the step changed for it, as sentences.
    pub cause: String,
    /// The lines of the log that matter, after what the runtime or a probe said.
    pub output: Option<String>,
    /// Why the user's cluster may not show the failure, as a sentence.
    pub doubt: Option<String>,
    /// What tells this failure from another of the same workload.
    pub fault: String,
    pub for_author: &'static str,
    pub for_deployer: &'static str,
}

impl FailureAccount {
    pub fn of(history: &History, step: &Step, failure: &ContainerFailure) -> Self {
        let ContainerFailure { workload, container, code, reason, message, log } = failure;
        let how = match (code, reason.as_str()) {
            (_, "OOMKilled") => "is killed for lack of memory".into(),
            (_, "StartError") => "cannot be started".into(),
            (Some(code), _) => format!("exits with code {code}"),
            (None, _) => "runs, but gets no further".into(),
        };
        let mut changes = history.container_changes(step).into_iter();
        let change = changes.find(|own| own.workload == *workload && own.container.name() == container);
        let name = &step.name;
        let deed = match change {
            None => String::new(),
            Some(change) if change.is_new => format!(" Step {name} adds that container."),
            Some(change) => match [change.inputs, change.circumstances].concat() {
                phrases if phrases.is_empty() => format!(" Step {name} changes nothing of that container's own."),
                mut phrases => {
                    // What the program names is the likeliest cause, and a long list is cut.
                    let is_named = |phrase: &String| {
                        let word =
                            phrase.split('`').nth(1).and_then(|word| word.trim_start_matches('-').split('=').next());
                        word.is_some_and(|word| word.len() > 2 && (log.contains(word) || message.contains(word)))
                    };
                    phrases.sort_by_key(|phrase| !is_named(phrase));
                    format!(" For that container, step {name} {}.", list(phrases))
                }
            },
        };
        let said = [message.clone()].into_iter().filter(|words| !words.is_empty()).chain(key_lines(log));
        let said = Vec::from_iter(said.map(|line| quote(&line, 400)));
        let (for_author, for_deployer) = match (code, reason.as_str()) {
            (_, "OOMKilled") => ("Raise the container's memory limit.", "Raise the memory limit in your values."),
            (None, _) => (
                "Point the probes at what the new program serves, or give it what it waits for.",
                "Set the probes in your values to what the new program serves, or give it what it waits for.",
            ),
            _ => (
                "Give the program what its message asks for, or keep the image and the settings that it worked with.",
                "Set the values that give the program what its message asks for. If you pin its image, move the pin \
                 together with the chart.",
            ),
        };
        Self {
            cause: format!("The container {container} of {workload} {how}.{deed}"),
            doubt: doubt(history, step, failure),
            fault: format!("{container} {how} {}", gist(said.last().map_or("", String::as_str))),
            output: Some(said.join(" | ")).filter(|words| !words.is_empty()),
            for_author,
            for_deployer,
        }
    }
}

/// The failures of the step's Jobs and bare pods that never came to a good end.
pub fn failed_tasks<'r>(step: &Step<'r>) -> Vec<&'r ContainerFailure> {
    let has_failed = |task: &Object| task.condition_is_true("Failed") || task.as_pod().phase() == "Failed";
    let is_stuck = |key: &ObjectKey| {
        step.stuck.iter().any(|stuck| stuck.workload == *key && matches!(stuck.obstacle, Obstacle::Fails { .. }))
    };
    let last_states = step.changes.iter().rev().filter(|change| matches!(change.object.kind(), "Job" | "Pod"));
    let mut seen = std::collections::BTreeSet::new();
    let mut failures = Vec::new();
    for change in last_states.filter(|change| seen.insert(&change.key)) {
        let is_task = change.object.pod().is_some_and(|pod| !pod.runs_for_ever());
        let is_done = change.object.condition_is_true("Complete") || change.object.as_pod().phase() == "Succeeded";
        if is_task && (has_failed(change.object) || is_stuck(&change.key) || !is_done && !step.succeeded()) {
            failures.extend(failures_of(step, &change.key));
        }
    }
    failures
}

/// Why the failure may come from what the trial's cluster lacks, and the user's has.
fn doubt(history: &History, step: &Step, failure: &ContainerFailure) -> Option<String> {
    if tells_of_outside_host(&failure.log) {
        return Some("It tried to reach a host outside the cluster, which yours may have.".into());
    }
    let so_far = &history.steps[..=step.index];
    let unrun = Vec::from_iter(so_far.iter().flat_map(unrun_workloads).map(|unrun| &unrun.workload));
    if tells_of_failed_connection(&failure.log) && !unrun.is_empty() {
        return Some(format!("It could not make a connection, and may need {}, which cannot run here.", list(unrun)));
    }
    let reads = |workload: Option<&&Object>| {
        Vec::from_iter(workload.into_iter().flat_map(|own| inputs(own)).map(|input| input.object))
    };
    let now = reads(step.after.get(&failure.workload));
    let before = reads(step.before.get(&failure.workload));
    let is_made_up = |key: &ObjectKey| {
        let stand_ins = so_far.iter().flat_map(|own| own.stand_ins.iter().map(|stand_in| (own.index, &stand_in.need)));
        stand_ins.into_iter().any(|(index, need)| {
            need.object() == Some(key)
                && (!before.contains(key) || index == step.index && matches!(need, Need::Key(..)))
        })
    };
    let made_up = now.iter().find(|key| key.kind != "PersistentVolumeClaim" && is_made_up(key))?;
    Some(format!("It reads {made_up}, whose content the trial made up."))
}
