//! What a failed step leaves in the cluster.

use crate::{
    checks::shared::{LeftoverReason, list},
    history::{History, Provenance, State, Step, edits},
    object::{Object, ObjectKey},
    recording::{Actor, Role, StepKind, UnitStatus},
};

/// What a failed step has done, and left undone.
#[derive(Default)]
pub(super) struct PartialState<'a> {
    /// The evidence, for a step of the engine.
    pub sentences: Option<String>,
    /// What the failure made a later uninstall miss.
    pub stranded: Vec<&'a ObjectKey>,
}

pub(super) fn of<'a>(history: &History, step: &'a Step) -> PartialState<'a> {
    if step.kind == StepKind::Uninstall {
        let stranded: Vec<_> = templates(history, step, &step.after).map(|(key, _)| key).collect();
        let sentences = (!stranded.is_empty()).then(|| format!("It left {} in the cluster.", list(&stranded)));
        PartialState { sentences, stranded }
    } else if step.kind.delivers() {
        half_applied(history, step)
    } else {
        PartialState::default()
    }
}

/// The objects in `state` that came from ordinary templates of the step's release.
fn templates<'a, 'r>(
    history: &History,
    step: &Step,
    state: &'a State<'r>,
) -> impl Iterator<Item = (&'a ObjectKey, &'r Object)> {
    state.iter().map(|(key, object)| (key, *object)).filter(|(_, object)| {
        matches!(history.provenance(object), Provenance::Chart { release, declared }
            if Some(release) == step.unit.as_deref() && declared.role == Role::Resource)
    })
}

/// What a failed delivery created, updated and deleted before it broke off.
fn half_applied<'a>(history: &History, step: &'a Step) -> PartialState<'a> {
    let written =
        |key: &ObjectKey| step.requests_to(key).any(|request| request.actor == Actor::Engine && request.succeeded());
    let mut created = Vec::new();
    let mut changed = Vec::new();
    let mut kept = Vec::new();
    let attempted = step.attempted();
    // A unit that fails without having rendered anything shows nothing of what it would remove.
    let is_unrendered = |object: &Object| {
        let Provenance::Chart { declared, .. } = history.provenance(object) else { return false };
        let unit = step.unit_named(step.unit_of(declared)).filter(|unit| unit.status == UnitStatus::Failed);
        unit.is_some_and(|unit| attempted.values().all(|own| step.unit_of(own) != unit.name))
    };
    for (key, object) in templates(history, step, &step.after) {
        match step.before.get(key) {
            None => created.push(key),
            Some(old) if written(key) && !edits(old, object).is_empty() => changed.push(key),
            Some(_) if !attempted.is_empty() && !attempted.contains_key(key) && !is_unrendered(object) => {
                kept.push(key)
            }
            Some(_) => {}
        }
    }
    let before = templates(history, step, &step.before).map(|(key, _)| key);
    let deleted = before.filter(|key| !step.after.contains_key(key) && written(key)).collect();
    let done: Vec<String> = [("created", &created), ("updated", &changed), ("deleted", &deleted)]
        .into_iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(verb, keys)| format!("{verb} {}", list(keys)))
        .collect();
    let (whole, untouched) = match &step.units[..] {
        [release] if release.definition.is_none() => {
            ("release", "The release's objects are as they were before the step.")
        }
        _ => ("change", "No unit's objects have changed."),
    };
    let mut told = match done[..] {
        [] => untouched.to_string(),
        _ => format!("The {whole} is half applied: the step {}.", done.join("; it ")),
    };
    if !done.is_empty() && !kept.is_empty() {
        told += &format!(" It did not get to remove {}.", list(&kept));
    }
    let mut later = history.steps[step.index..].iter().filter(|later| later.unit == step.unit);
    let uninstall = later.find(|later| later.kind == StepKind::Uninstall && later.succeeded());
    let mut stranded = [kept, created].concat();
    stranded.retain(|key| uninstall.is_some_and(|uninstall| is_missed(uninstall, key)));
    if let Some(uninstall) = uninstall.filter(|_| !stranded.is_empty()) {
        told += &format!(" Step {} then left {} behind.", uninstall.name, list(&stranded));
    }
    PartialState { sentences: Some(told), stranded }
}

/// Whether an uninstall left the object behind for no reason that the object shows.
fn is_missed(uninstall: &Step, key: &ObjectKey) -> bool {
    let left = uninstall.after.get(key).filter(|object| !object.is_terminating());
    left.is_some_and(|object| matches!(LeftoverReason::of(uninstall, object, None), LeftoverReason::NotPruned))
}
