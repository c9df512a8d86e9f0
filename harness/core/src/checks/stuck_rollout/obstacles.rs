//! Workloads that were stuck when a step ended, or when its wait was.

use super::diagnosis::{self, ObstacleDiagnosis};
use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        failed_step::only_waited,
        shared::{
            FailureAccount, count, failure_of, failures_of, gist, list, named_backend, replaced_images, selected,
            stuck_workloads,
        },
    },
    history::{History, Step},
    object::ObjectKey,
    recording::{Declared, Need, Obstacle, Role, StepKind, Stuck, probe::ContainerFailure},
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    // Pods that lack what a refused write or an interrupted step would have brought are only a symptom.
    if !step.succeeded() && !only_waited(history, step) {
        return Vec::new();
    }
    let mut groups: Vec<Vec<(&Stuck, &Declared)>> = Vec::new();
    for (stuck, declared) in stuck_workloads(history, step) {
        let has_own_words = matches!(stuck.obstacle, Obstacle::Fails { .. });
        match groups.iter_mut().find(|group| group[0].0.obstacle == stuck.obstacle && !has_own_words) {
            Some(group) => group.push((stuck, declared)),
            None => groups.push(vec![(stuck, declared)]),
        }
    }
    groups.iter().map(|group| finding(history, step, group)).collect()
}

/// One finding for a `group` of workloads that have the same obstacle.
fn finding(history: &History, step: &Step, group: &[(&Stuck, &Declared)]) -> Finding {
    let (stuck @ Stuck { workload, obstacle, .. }, declared) = group[0];
    let is_at_fault = |failure: &&ContainerFailure| matches!(obstacle, Obstacle::Fails { container } if *container == failure.container);
    let failure = failures_of(step, workload).into_iter().find(is_at_fault);
    let account = failure.map(|failure| FailureAccount::of(history, step, failure));
    let ObstacleDiagnosis { headline, cause, said, for_author, for_deployer } =
        account.as_ref().map_or_else(|| diagnosis::of(step, stuck, declared), diagnosis::of_failure);
    let doubt = account.as_ref().and_then(|account| account.doubt.as_deref());
    let severity = if doubt.is_some() { Severity::Warning } else { severity(history, step, stuck) };
    let fault = account.as_ref().map_or_else(|| fault(obstacle), |account| account.fault.clone());
    let others = match list(group[1..].iter().map(|(other, _)| &other.workload)) {
        names if names.is_empty() => names,
        names => format!(" The same goes for {names}."),
    };
    let mut finding = Finding::new(CheckId::StuckRollout, severity, step, workload, headline)
        .evidence(format!("{workload} cannot start its pods. {}{others}", harm(step, workload, declared)))
        .evidence(doubt.unwrap_or_default())
        .cause(cause)
        .output_if_any(said)
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(Some(&declared.template))
        .faults(group.iter().map(|(stuck, _)| (&stuck.workload, &fault)))
        .because(&failure_of(step), Topic::Refused);
    match obstacle {
        Obstacle::Lacks(Need::Object(key) | Need::Key(key, _)) => finding = finding.because(key, Topic::Removed),
        Obstacle::MissingImage { image, .. } | Obstacle::InvalidImage { image, .. } => {
            for replaced in replaced_images(history, step).into_iter().filter(|replaced| replaced.new == *image) {
                finding = finding.because(&replaced.key, Topic::Field(replaced.field));
            }
        }
        Obstacle::Fails { .. } => finding = finding.about(Topic::Container),
        Obstacle::Refused { message } => {
            if let Some(webhook) = named_backend(message, step) {
                finding = finding.because(&webhook.key(), Topic::Backend);
            }
        }
        _ => {}
    }
    let is_stuck = |key: ObjectKey| group.iter().any(|(stuck, _)| stuck.workload == key);
    let services = step.after.iter().filter(|(key, _)| key.is("", "Service"));
    let unserved =
        services.filter(|(_, service)| selected(&step.after, service).iter().any(|object| is_stuck(object.key())));
    unserved.fold(finding, |finding, (service, _)| finding.because(service, Topic::Backend))
}

/// The obstacle without the counts in a program's message, and without a pod's last warning, which may be any of
/// several.
fn fault(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Refused { message } | Obstacle::Unschedulable { message } | Obstacle::Reported { message } => {
            gist(message.split("; its last warning").next().unwrap_or_default())
        }
        exact => format!("{exact:?}"),
    }
}

/// The severity of an obstacle. Only on a real cluster can a pod be stuck on something that the user's own may have.
fn severity(history: &History, step: &Step, stuck: &Stuck) -> Severity {
    let is_baseline = step.kind == StepKind::Install
        && history.steps[step.index..].iter().any(|later| later.kind == StepKind::Upgrade);
    let crashes = matches!(stuck.obstacle, Obstacle::Reported { .. } | Obstacle::Fails { .. });
    if stuck.evidence.provider().is_stood_in_for() || crashes && is_baseline {
        Severity::Warning
    } else {
        Severity::Error
    }
}

/// What comes of a stuck workload for its old pods and for the step, as sentences.
fn harm(step: &Step, workload: &ObjectKey, declared: &Declared) -> String {
    let engine = step.engine_name();
    let name = &step.name;
    let ending = match step.succeeded() {
        _ if step.kind == StepKind::Platform => format!("The drain of the nodes in step {name} evicted them."),
        true => format!("{engine} reported success for step {name} all the same."),
        false => format!("{engine} waits for it, so step {name} cannot finish."),
    };
    let before = step.before.get(workload).map_or(0, |live| live.as_workload().ready_pods());
    let after = step.after.get(workload).map_or(0, |live| live.as_workload().ready_pods());
    match (before, after) {
        _ if declared.role == Role::Hook => ending,
        (0, 0) => ending,
        (_, 0) => format!("Its old pods are gone, so it is down. {ending}"),
        (_, left) => format!("It goes on with {} from before. {ending}", count(left as usize, "pod")),
    }
}
