//! What a failed upgrade did not get to delete, and deletes once its failure is overcome.

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{LeftoverReason, advice, deliveries, instances, list, source_kind},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::{Declared, Role, StepKind, UnitStatus},
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history).filter(|(step, _)| is_blocked(step)) {
        let installed = step.declared(release).into_iter().flat_map(|objects| objects.values());
        for declared in installed.filter(|declared| would_go(step, declared)) {
            if let Some(finding) = finding(history, step, declared) {
                judgement.report_once(finding);
            }
        }
    }
}

/// Whether the step is an upgrade that failed, and of which we know what it was to deliver.
pub(super) fn is_blocked(step: &Step) -> bool {
    step.kind == StepKind::Upgrade && step.outcome.failure().is_some() && step.rendered().is_some()
}

/// Whether a blocked step leaves an installed object in the cluster that it no longer renders and would not keep.
pub(super) fn would_go<'r>(step: &Step<'r>, installed: &'r Declared) -> bool {
    let key = installed.object.key();
    let unit = step.unit_of(installed);
    // A unit that did not fail has had its turn. Of several units, one that does not render is missing from the
    // rendering.
    let is_held_up = || {
        step.unit_named(unit).is_some_and(|unit| {
            let is_rendered = unit.definition.is_none()
                || step.attempted().values().any(|declared| step.unit_of(declared) == unit.name);
            unit.status == UnitStatus::Failed && is_rendered
        })
    };
    let is_prunable = |live: &&Object| {
        !live.is_terminating() && matches!(LeftoverReason::of(step, live, Some(installed)), LeftoverReason::NotPruned)
    };
    installed.role != Role::Hook
        && !step.attempted().contains_key(&key)
        && is_held_up()
        && step.after.get(&key).is_some_and(is_prunable)
}

fn finding(history: &History, step: &Step, installed: &Declared) -> Option<Finding> {
    let key = installed.object.key();
    let is_claim = |key: &ObjectKey| key.is("", "PersistentVolumeClaim");
    let loss = if is_claim(&key) {
        "with its data".into()
    } else if key.is_crd() {
        match list(instances(&installed.object, &step.after)) {
            objects if objects.is_empty() => "with every object of its kind".into(),
            objects => format!("with every object of its kind, such as {objects}"),
        }
    } else if key.is("", "Namespace") {
        let claims = step.after.keys().filter(|other| is_claim(other) && other.namespace.as_ref() == Some(&key.name));
        format!("with {}", Some(list(claims)).filter(|claims| !claims.is_empty())?)
    } else {
        return None;
    };
    let condition = advice::prune_setting(step).map(|setting| format!(" That takes {setting}.")).unwrap_or_default();
    let finding = Finding::new(
        CheckId::DataLoss,
        Severity::Warning,
        step,
        &key,
        "Data is deleted once the failed upgrade gets through",
    )
    .evidence(format!("Step {} failed before {} deleted {key} {loss}.{condition}", step.name, step.engine_name()))
    .cause(format!("The {} no longer renders it.", source_kind(history, step)))
    .for_author("Keep the object under its name, or have it kept one release before it goes.")
    .for_deployer(format!("{} Only then work around the failure.", advice::keep(step)))
    .template(Some(&installed.template));
    Some(finding.about(Topic::Removed))
}
