//! Candidates that only mark objects.

use driftsim_core::{
    checks::Topic,
    config::NoteStep,
    object::{Object, ObjectKey},
    pods::{mentions, pod_of},
    recording::Role,
};

use super::{Fault, Remedy, Transition, values};
use crate::workflows::fix::{
    markup::{code, list},
    route::{Candidate, CandidateKind},
};

/// Marks objects as the release's own. Helm names only the first that it will not adopt, so this takes all of them.
pub fn adopt(transition: &Transition, fault: &Fault) -> Remedy {
    let is_unowned = |key: &ObjectKey, live: &Object| {
        let marks = [
            ("meta.helm.sh/release-name", transition.release),
            ("meta.helm.sh/release-namespace", transition.namespace),
        ];
        let is_anothers = marks.iter().any(|(name, own)| live.annotation(name).is_some_and(|value| value != *own));
        let is_marked = marks.iter().all(|(name, _)| live.annotation(name).is_some())
            && live.label("app.kubernetes.io/managed-by") == Some("Helm");
        let was_template = transition.old.get(key).is_some_and(|declared| declared.role == Role::Resource);
        transition.is_template(key)
            && !was_template
            && !overwrites_data(transition, key, live)
            && !is_marked
            && !is_anothers
            && !key.name.contains(['*', '?'])
    };
    let keys: Vec<&ObjectKey> =
        transition.live.iter().filter(|(key, live)| is_unowned(key, live)).map(|(key, _)| key).collect();
    if !transition.facts.stores_manifest || !keys.contains(&&fault.object) {
        return Vec::new();
    }
    let steps: Vec<NoteStep> = keys.iter().map(|key| NoteStep::Adopt((*key).into())).collect();
    let is_deleted = |key: &ObjectKey| transition.new[key].object.annotation("helm.sh/resource-policy") != Some("keep");
    let caution = match keys.iter().any(|key| key.is_crd() && is_deleted(key)) {
        true => "From then on, an uninstall deletes an adopted CRD with all objects of its kind.",
        false => "From then on, the release overwrites what it has adopted, and an uninstall may delete it.",
    };
    vec![Candidate::new(CandidateKind::Adopt, format!("Adopt {} into the release", list(keys)), steps).caution(caution)]
}

/// Whether adopting would change a ConfigMap that is not the old chart's. A Secret is compared after the trial, since
/// `lookup` may keep its values.
fn overwrites_data(transition: &Transition, key: &ObjectKey, live: &Object) -> bool {
    let differs = |field: &str| {
        let mut wanted = transition.new[key].object[field].as_object().into_iter().flatten();
        wanted.any(|(name, value)| live[field].get(name).is_some_and(|held| held != value))
    };
    key.is("", "ConfigMap") && !transition.old.contains_key(key) && (differs("data") || differs("binaryData"))
}

/// Keeps what the engine deleted, and has a workload mount a claim that it no longer does.
pub fn keep(transition: &Transition, fault: &Fault) -> Remedy {
    let key = &fault.object;
    let is_dropped = transition
        .new
        .get(key)
        .is_none_or(|declared| declared.role == Role::CrdFolder && !transition.facts.manages_crd_folder);
    let is_named = transition
        .new
        .values()
        .filter_map(|declared| pod_of(&declared.object))
        .any(|(_, pod)| mentions(pod, &key.name));
    // Keeping the old password is of no use to a workload that is given a new one.
    let is_new_secret = |own: &ObjectKey| own.is("", "Secret") && !transition.live.contains_key(own);
    if !is_dropped
        || !transition.live.contains_key(key)
        || (key.is("", "Secret") && !is_named && transition.new.keys().any(is_new_secret))
    {
        return Vec::new();
    }
    let keep =
        Candidate::new(CandidateKind::Keep, format!("Mark {} to be kept", code(key)), [NoteStep::Keep(key.into())]);
    let mount = (key.is("", "PersistentVolumeClaim") && !is_named).then(|| values::existing_claim(transition, key));
    fault.is_about(&Topic::Removed).then_some(keep).into_iter().chain(mount.flatten()).collect()
}
