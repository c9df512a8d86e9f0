//! Small questions about the steps of a history.

use crate::{
    checks::Finding,
    history::{History, Provenance, Step},
    object::{FieldPath, Object, ObjectKey},
    recording::{Actor, Declared, Request},
};

/// The steps that handed the engine a source, each with its release.
pub fn deliveries<'a, 'r>(history: &'a History<'r>) -> impl Iterator<Item = (&'a Step<'r>, &'r str)> {
    history.ran().filter(|step| step.kind.delivers()).filter_map(|step| Some((step, step.start.unit.as_deref()?)))
}

/// The release that asks for `key` once the step is over, and its template.
pub fn declared_by<'r>(history: &History<'r>, step: &Step<'r>, key: &ObjectKey) -> Option<(&'r str, &'r Declared)> {
    history.header.units.keys().find_map(|release| Some((release.as_str(), *step.declared(release)?.get(key)?)))
}

/// The file that asks for an object now, or else the one that made it.
pub fn template_of<'r>(history: &History<'r>, step: &Step<'r>, object: &Object) -> Option<&'r str> {
    let declared = match (declared_by(history, step, &object.key()), history.provenance(object)) {
        (Some((_, declared)), _) | (None, Provenance::Chart { declared, .. }) => declared,
        _ => return None,
    };
    Some(&declared.template)
}

/// The request, up to the end of `step`, with which the user or a controller came to own a field.
pub fn outside_writer<'r>(
    history: &History<'r>,
    step: &Step,
    object: &Object,
    path: &FieldPath,
) -> Option<&'r Request> {
    let key = object.key();
    let managers = object.managers_of(path);
    history.steps[..=step.index].iter().flat_map(|step| step.requests_to(&key)).rfind(|request| {
        matches!(request.actor, Actor::User | Actor::Controller) && managers.contains(&request.client.as_str())
    })
}

/// The key for the release that `step` acts on, or for the step itself if it has none.
pub fn release_key(history: &History, step: &Step) -> ObjectKey {
    match step.unit.as_ref().and_then(|name| history.header.units.get_key_value(name)) {
        Some((name, namespace)) => Finding::release(name, namespace),
        None => failure_of(step),
    }
}

/// A key that stands for one step's failure, to join the findings that tell of it.
pub fn failure_of(step: &Step) -> ObjectKey {
    ObjectKey::new("", "Step", None, &step.name)
}

/// The latest declaration of `key` in a delivery that succeeded before `step`, with its release.
pub fn last_declared<'r>(history: &History<'r>, step: &Step, key: &ObjectKey) -> Option<(&'r str, &'r Declared)> {
    let mut releases: Vec<&'r str> = history.header.units.keys().map(String::as_str).collect();
    releases.sort_by_key(|release| Some(*release) != step.unit.as_deref());
    history.steps[..step.index]
        .iter()
        .rev()
        .find_map(|earlier| releases.iter().find_map(|release| Some((*release, *earlier.declared(release)?.get(key)?))))
}
