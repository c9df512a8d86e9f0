//! What a trial says of the containers that its upgrade changes: which did not run, and whether a fresh install fails too.

use std::collections::BTreeSet;

use super::controls;
use crate::{
    checks::{Cause, CheckId, Finding, Severity, Topic, all_checks, shared::unrun_workloads},
    history::History,
    object::ObjectKey,
    recording::{ControlPurpose, Fidelity, StepKind},
};

/// The changed containers that did not run, each as its workload and its name.
pub(super) fn not_run(history: &History) -> Vec<String> {
    let unrun = unrun(history);
    let mut changed = history.changed_containers();
    changed.retain(|change| history.fidelity() == Fidelity::SimulatedPods || unrun.contains(&change.workload));
    let names = changed.iter().map(|change| format!("{} {}", change.workload, change.container.name()));
    Vec::from_iter(BTreeSet::from_iter(names))
}

/// The name of the first upgrade in which a container fails, which calls for a fresh install as a control trial.
pub fn upgrade_with_failed_container(history: &History) -> Option<String> {
    let findings = all_checks(history).findings.into_iter();
    findings.filter(|finding| is_failure_in_upgrade(history, finding)).map(|finding| finding.step).next()
}

/// Adds to the finding of a failed container what the fresh install has shown.
pub(super) fn compare_with_fresh_install(history: &History, finding: &mut Finding) {
    let controls = controls::histories(history.header, &ControlPurpose::FreshInstall);
    let Some(fresh) = controls.first().filter(|_| is_failure_in_upgrade(history, finding)) else { return };
    let key = &finding.object;
    let has_come_up = fresh.flaws.is_empty()
        && fresh.steps.iter().all(|step| step.succeeded() && step.unsettled.is_empty())
        && fresh.ran().any(|step| step.attempted().contains_key(key) && step.changes_to(key).next().is_some())
        && unrun(fresh).is_empty();
    if all_checks(fresh).findings.iter().any(|own| own.object == *key && is_failure(own)) {
        *finding = finding.clone().cause("A fresh install of this version fails too.");
    } else if has_come_up {
        *finding = (finding.clone())
            .cause("A fresh install of this version works, so the likely cause is the data or the state that the old version left.")
            .for_author("Migrate the old data before the new version starts, or give the steps in the upgrade notes.")
            .for_deployer("Back up the data, and migrate it as the program's own manual says before you upgrade.");
    }
}

fn unrun<'r>(history: &History<'r>) -> BTreeSet<&'r ObjectKey> {
    history.ran().flat_map(unrun_workloads).map(|unrun| &unrun.workload).collect()
}

fn is_failure(finding: &Finding) -> bool {
    finding.check != CheckId::DeniedRequest && finding.causes.contains(&Cause(finding.object.clone(), Topic::Container))
}

fn is_failure_in_upgrade(history: &History, finding: &Finding) -> bool {
    let is_upgrade = history.steps[finding.step_index].kind == StepKind::Upgrade;
    is_upgrade && finding.severity == Severity::Error && is_failure(finding)
}
