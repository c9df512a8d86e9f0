use crate::{
    history::{History, Provenance, Step},
    object::{FieldPath, Object, ObjectKey},
    recording::{Actor, Declared, Request},
};

/// The steps that handed the engine a chart, each with its release.
pub fn deliveries<'a, 'r>(history: &'a History<'r>) -> impl Iterator<Item = (&'a Step<'r>, &'r str)> {
    history.ran().filter(|step| step.kind.delivers()).filter_map(|step| Some((step, step.start.release.as_deref()?)))
}

/// Whether the cluster's pods were simulated, so that no Job or operator did its work.
pub fn no_pod_ran(history: &History) -> bool {
    history.header.simulated.iter().any(|part| part.name == "kubelet")
}

/// The release that asks for `key` once the step is over, and its template.
pub fn declared_by<'r>(history: &History<'r>, step: &Step<'r>, key: &ObjectKey) -> Option<(&'r str, &'r Declared)> {
    history.header.releases.keys().find_map(|release| Some((release.as_str(), *step.declared(release)?.get(key)?)))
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
    let (key, managers) = (object.key(), object.managers_of(path));
    history.steps[..=step.index].iter().flat_map(|step| step.requests_to(&key)).rfind(|request| {
        matches!(request.actor, Actor::User | Actor::Controller) && managers.contains(&request.client.as_str())
    })
}
