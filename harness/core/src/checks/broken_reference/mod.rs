//! The check `broken-reference`: references that a step breaks, or adds, and that lead nowhere.

mod accounts;
mod across_units;
mod bindings;
mod documents;
mod finding;
mod new;
mod reference;
mod target;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use self::{
    finding::finding,
    reference::{Reference, references},
    target::{Target, listed},
};
use crate::{
    checks::{Check, Judgement, Severity, shared::declared_by},
    history::{History, Provenance, State, Step},
    object::{Object, ObjectKey},
    pods::mentions,
    recording::{Fidelity, Role, StepKind, UnitStatus},
};

pub(super) const CHECK: Check = Check {
    summary: "A reference that a step breaks or adds, and that leads nowhere",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    judgement.findings.extend(variables::findings(history));
    let has_delivered = |step: &&Step| step.has_taken_effect();
    for step in history.ran().filter(|step| step.kind.is_engine_step()).filter(has_delivered) {
        let before = starting_point(history, step);
        // By what is missing: all that point at one lost object have one cause.
        let mut broken: BTreeMap<ObjectKey, Vec<Broken>> = BTreeMap::new();
        for (key, object) in step.after.iter().filter(|(_, object)| matters(history, step, object)) {
            for reference in
                references(object).into_iter().filter(|reference| !reference.target.resolves(&step.after, object))
            {
                let held = resolved(before, object, &reference);
                if !step.succeeded() && !is_among_ready_units(step, key, &reference, held) {
                    continue;
                }
                let severity = match held {
                    true => Some(Severity::Error),
                    false if is_new(history, step, before, object, &reference) => {
                        new::severity(history, step, object, &reference)
                    }
                    false => None,
                };
                let missing = reference.target.key().unwrap_or(key).clone();
                let is_listed = listed(&step.after, &missing).is_some();
                let is_known = is_listed || listed(before, &missing).is_some();
                let Some(severity) = severity.filter(|_| is_known || !is_stood_in_for(history, step, &missing)) else {
                    continue;
                };
                match unrun_creator(history, step, &missing).filter(|_| !is_listed) {
                    Some(creator) => {
                        judgement.not_checked.push(format!("whether {creator} makes {missing}, which {key} needs"))
                    }
                    None => broken.entry(missing).or_default().push(Broken { object, reference, severity, held }),
                }
            }
        }
        for referrers in broken.values_mut() {
            referrers.sort_by_key(|one| (one.severity, !one.held));
            judgement.findings.push(finding(history, step, before, referrers));
        }
        judgement.findings.extend(across_units::findings(step));
        if step.kind == StepKind::Upgrade {
            judgement.findings.extend(documents::findings(history, step));
        }
        if step.succeeded() {
            judgement.findings.extend(accounts::findings(history, step));
            judgement.findings.extend(bindings::findings(history, step));
        }
    }
}

/// Whether a reference is broken whatever the units that failed would have delivered. `held` says that it led somewhere
/// before the step.
fn is_among_ready_units(step: &Step, referrer: &ObjectKey, reference: &Reference, held: bool) -> bool {
    let is_delivered = |key: &ObjectKey| {
        let unit = step.attempted().get(key).and_then(|declared| step.unit_named(step.unit_of(declared)));
        unit.map(|unit| unit.status == UnitStatus::Ready)
    };
    is_delivered(referrer) == Some(true)
        && reference.target.key().is_some_and(|target| is_delivered(target).unwrap_or(held))
}

/// A reference in `object` that leads nowhere.
struct Broken<'r> {
    object: &'r Object,
    reference: Reference,
    severity: Severity,
    /// Whether the reference led somewhere before the step.
    held: bool,
}

/// Whether an upgrade brought the reference. What an install or a rollback brings is known to work for its users.
fn is_new(history: &History, step: &Step, before: &State, object: &Object, reference: &Reference) -> bool {
    let is_known = |old: &&Object| references(old).iter().any(|earlier| earlier.target == reference.target);
    step.kind == StepKind::Upgrade
        && !matches!(history.provenance(object), Provenance::User)
        && !before.get(&object.key()).is_some_and(is_known)
}

/// Whether the trial has stood in for the missing object, up to the end of `step`.
fn is_stood_in_for(history: &History, step: &Step, missing: &ObjectKey) -> bool {
    let mut stand_ins = history.steps[..=step.index].iter().flat_map(|step| &step.stand_ins);
    stand_ins.any(|stand_in| stand_in.need.object() == Some(missing))
}

/// The state before the step, or before the failed attempts that it follows: what they broke may stay broken.
fn starting_point<'a, 'r>(history: &'a History<'r>, step: &'a Step<'r>) -> &'a State<'r> {
    // In a repository, the units that do come up are judged at their own step.
    let is_attempt = |one: &&Step| one.kind.delivers() && !one.has_taken_effect();
    let attempts = history.steps[..step.index].iter().rev().take_while(is_attempt);
    &attempts.last().unwrap_or(step).before
}

/// Whether an object's references count: it is a lasting template or the user's own, and neither finished nor being
/// deleted.
fn matters(history: &History, step: &Step, object: &Object) -> bool {
    let finished = object.condition_is_true("Complete") || object.as_pod().phase() == "Succeeded";
    let wanted = match declared_by(history, step, &object.key()) {
        Some((_, declared)) => declared.role == Role::Resource,
        None => matches!(history.provenance(object), Provenance::User) && step.kind != StepKind::Uninstall,
    };
    wanted && !finished && !object.is_terminating()
}

/// Whether the reference's target was there before, or the same field led to something else that was.
fn resolved(before: &State, object: &Object, reference: &Reference) -> bool {
    let namespace = |target: &Target| target.key().map(|key| key.namespace.clone());
    let same_field = before.get(&object.key()).is_some_and(|old| {
        references(old).iter().any(|earlier| {
            earlier.field == reference.field
                && namespace(&earlier.target) == namespace(&reference.target)
                && earlier.target.resolves(before, old)
        })
    });
    same_field || (reference.target.key().is_some() && reference.target.resolves(before, object))
}

/// A Job or custom resource that names a missing Secret or ConfigMap other than to read it, and so may be what makes
/// it.
fn unrun_creator(history: &History, step: &Step, missing: &ObjectKey) -> Option<ObjectKey> {
    if history.fidelity() == Fidelity::RealPods || !matches!(missing.kind.as_str(), "Secret" | "ConfigMap") {
        return None;
    }
    let mut creators = step.all_declared().filter(|(_, key, declared)| {
        let custom = key.group.contains('.') && !key.group.ends_with(".k8s.io");
        let reads = || references(&declared.object).iter().any(|reference| reference.target.key() == Some(missing));
        let unnamed_target = custom && key.name == missing.name;
        (custom || key.is("batch", "Job"))
            && (unnamed_target || mentions(declared.object.as_any().spec(), &missing.name))
            && !reads()
    });
    creators.next().map(|(_, key, _)| key.clone())
}
