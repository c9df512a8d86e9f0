//! Real containers that keep exiting or never turn ready, and those that could not be tried.

use std::collections::BTreeSet;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{FailureAccount, failed_tasks, failures_of, image_answer, quote, unrun_workloads},
    },
    history::{History, Step},
    object::ObjectKey,
    pods::key_lines,
    recording::{
        Role, StepKind,
        probe::{ContainerFailure, ImageAnswer, UnrunWorkload},
    },
};

/// The findings for ordinary Jobs that fail while the engine reports success.
pub(super) fn unawaited_jobs(history: &History, step: &Step) -> Vec<Finding> {
    let finding = |failure: &ContainerFailure| {
        let account = FailureAccount::of(history, step, failure);
        let key = &failure.workload;
        let declared = step.attempted().get(key).filter(|own| step.succeeded() && own.role == Role::Resource)?;
        let severity = if account.doubt.is_some() { Severity::Warning } else { Severity::Error };
        let finding = Finding::new(CheckId::StuckRollout, severity, step, key, "A Job fails, and nothing waits for it")
            .evidence(format!("{key} has failed. {} reported success for step {}.", step.engine_name(), step.name))
            .evidence(account.doubt.unwrap_or_default())
            .cause(account.cause)
            .output_if_any(account.output)
            .for_author(account.for_author)
            .for_deployer(account.for_deployer)
            .faults([(key, account.fault)]);
        Some(finding.template(Some(&declared.template)).about(Topic::Container))
    };
    failed_tasks(step).into_iter().filter_map(finding).collect()
}

/// Lists the workloads that could not run. The trial cannot pass if one of them ran before the change or comes with it,
/// or if nothing else ran.
pub(super) fn note_unrun(history: &History, judgement: &mut Judgement) {
    let mut unrun: BTreeSet<&ObjectKey> = BTreeSet::new();
    for step in history.ran() {
        for UnrunWorkload { workload, reason } in unrun_workloads(step) {
            unrun.insert(workload);
            let said = last_words(step, workload, reason).map(|line| format!(": {line}")).unwrap_or_default();
            if step.kind == StepKind::Install || step.released || is_not_pushed(step, workload) {
                judgement
                    .not_checked
                    .push(format!("the containers of {workload}, which cannot run here: {reason}{said}"));
            } else {
                judgement.unknown.push(format!("{workload} could not be tried in step {}: {reason}{said}", step.name));
            }
        }
    }
    let mut declared = history.ran().flat_map(Step::attempted);
    let has_run = |key: &ObjectKey| !unrun.contains(key) && key.kind != "CronJob";
    if !unrun.is_empty()
        && !declared.any(|(key, own)| own.object.pod().is_some() && has_run(key) && !own.is_hook_only_of("test"))
    {
        judgement.unknown.push("none of the workloads can run on this cluster, so no container was tested".into());
    }
}

/// The line with which one of the workload's containers gave up in the step. The container that `reason` names goes
/// first, since the others may only be waiting for it.
fn last_words(step: &Step, workload: &ObjectKey, reason: &str) -> Option<String> {
    let is_named = |failure: &&ContainerFailure| reason.contains(&format!("container {} ", failure.container));
    let failure = failures_of(step, workload).into_iter().max_by_key(is_named)?;
    let line = key_lines(&failure.log).pop().or(Some(failure.message.clone())).filter(|line| !line.is_empty())?;
    Some(quote(&line, 300))
}

/// Whether the workload has a gated chart's own image that is not pushed yet, which has a warning of its own.
fn is_not_pushed(step: &Step, workload: &ObjectKey) -> bool {
    let containers = step.attempted().get(workload).and_then(|own| own.object.pod()).map(|pod| pod.all_containers());
    let mut images = containers.into_iter().flatten().filter_map(|container| container.image());
    images.any(|image| image_answer(step, image) == Some(&ImageAnswer::NotPushed))
}
