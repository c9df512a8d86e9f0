//! The check `stuck-deletion`: deletions that a finalizer holds for ever.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{
        code_list, crd_of, dead_conversion, deleted_by, instances, last_declared, list, named_backend, quote,
        source_kind, with_cost,
    },
};
use crate::{
    history::{History, Provenance, Step},
    object::{FieldPath, Object, ObjectKey},
    recording::{Actor, Verb},
};

pub(super) const CHECK: Check = Check {
    summary: "An object or namespace is held by a finalizer that nothing will remove",
    explanation: include_str!("explanation.md"),
    run,
};

/// Finalizers with which Kubernetes only waits for other objects to go.
const WAITING: [&str; 3] = ["foregroundDeletion", "orphan", "customresourcecleanup.apiextensions.k8s.io"];

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran() {
        let mut held: BTreeMap<(&str, Vec<&str>), Vec<&Object>> = BTreeMap::new();
        for (key, object) in step.after.iter().filter(|(key, object)| sticks_from(history, step, key, object)) {
            if own_finalizers(object).is_empty() {
                judgement.findings.extend(container(history, step, key, object));
            } else {
                held.entry((object.kind(), own_finalizers(object))).or_default().push(object);
            }
        }
        judgement.findings.extend(held.values().map(|objects| finalized(history, step, objects)));
    }
}

/// The finalizers that hold the object for its own sake, and not for the sake of other objects.
fn own_finalizers(object: &Object) -> Vec<&str> {
    object.finalizers().filter(|name| !WAITING.contains(name)).collect()
}

/// Whether the deletion began in `step` and never finished, or finished only once the user had edited the object.
fn sticks_from(history: &History, step: &Step, key: &ObjectKey, object: &Object) -> bool {
    let is_held = |other: &&Object| other.uid() == object.uid() && other.is_terminating();
    if !object.is_terminating()
        || step.before.get(key).is_some_and(is_held)
        || matches!(history.provenance(object), Provenance::Kubernetes)
    {
        return false;
    }
    let end = history.steps[step.index..].iter().find(|later| !later.after.get(key).is_some_and(is_held));
    end.is_none_or(|end| end.requests_to(key).any(|request| request.actor == Actor::User && request.verb != "delete"))
}

/// One finding for the objects of one kind that the same finalizers hold.
fn finalized(history: &History, step: &Step, objects: &[&Object]) -> Finding {
    let object = objects[0];
    let key = objects[0].key();
    let finalizers = own_finalizers(object);
    let declared = last_declared(history, step, &key).map(|(_, declared)| declared);
    let in_template = declared.is_some_and(|declared| declared.object.finalizers().any(|name| name == finalizers[0]));
    let source = match object.managers_of(&FieldPath::of(&["metadata", "finalizers"]))[..] {
        _ if in_template => format!(", which the {}'s template sets", source_kind(history, step)),
        [] => String::new(),
        ref managers => format!(", written by {}", list(managers)),
    };
    let last = history.steps.last().unwrap_or(step);
    let refusal = (history.steps[step.index..].iter())
        .flat_map(|later| later.requests_to(&key).filter(|request| matches!(request.code, 400 | 403 | 422 | 500)))
        .find_map(|request| request.message.as_deref());
    let obstacle = match (refusal, removed_workloads(history, step)) {
        (Some(_), _) => "The API server refuses to update the object.".into(),
        _ if finalizers == ["kubernetes.io/pvc-protection"] => "A pod still uses the claim.".into(),
        (None, gone) if gone.is_empty() => "Nothing removed it before the trial ended.".into(),
        (None, gone) => format!("The controller that could remove it is gone with {}.", list(gone)),
    };
    let crd = crd_of(&key, &step.after);
    let namespace = key.namespace.as_deref().map(|name| ObjectKey::new("", "Namespace", None, name));
    let waiting: Vec<ObjectKey> = namespace.into_iter().chain(crd.map(Object::key)).collect();
    let mut evidence =
        format!("{} deleted {key} during step {}, but it stays terminating.", deleted_by(step, &key), step.name);
    if objects.len() > 1 {
        evidence += &format!(" The same goes for {}.", list(objects[1..].iter().map(|other| other.key())));
    }
    if !waiting.is_empty() {
        evidence += &format!(" While it stays, it blocks any deletion of {}.", list(&waiting));
    }
    let (for_author, for_deployer) = remedies(history, step, object);
    let mut finding = Finding::new(
        CheckId::StuckDeletion,
        Severity::Error,
        step,
        &key,
        "A deletion never finishes, because a finalizer holds it",
    )
    .evidence(evidence)
    .cause(format!("It is held by the finalizer {}{source}. {obstacle}", code_list(finalizers)))
    .output_if_any(refusal.map(|refusal| quote(refusal, 300)))
    .for_author(for_author)
    .for_deployer(for_deployer)
    .template(declared.map(|declared| declared.template.as_str()));
    for stuck in objects.iter().map(|object| object.key()).chain(waiting) {
        if last.after.get(&stuck).is_none_or(|object| object.is_terminating()) {
            finding = finding.because(&stuck, Topic::Stuck);
        }
    }
    match (refusal.and_then(|refusal| named_backend(refusal, step)), crd) {
        (Some(backend), _) => finding.because(&backend.key(), Topic::Backend),
        (None, Some(crd)) if refusal.is_some() => finding.because(&crd.key(), Topic::Schema),
        _ => finding,
    }
}

/// The remedy for the author, and the one for the deployer.
fn remedies(history: &History, step: &Step, object: &Object) -> (String, String) {
    let guards_storage = object.kind().starts_with("PersistentVolume")
        || object.group().ends_with("storage.k8s.io")
        || object.finalizers().any(|name| name.contains("kubernetes.io/") && name.ends_with("-protection"));
    if guards_storage {
        let for_author =
            "Keep a volume that is still in use, with `helm.sh/resource-policy: keep`. Its data is lost with it.";
        let for_deployer = "Copy the data out, or set the volume's reclaim policy to `Retain`: it is lost once the \
            deletion ends. Then stop whatever still uses the volume, and leave the finalizer in place.";
        return (for_author.into(), for_deployer.into());
    }
    let for_author = "Delete such objects while their controller still runs: from a pre-delete hook, or from \
        a release of \
                      their own that is removed first.";
    let for_deployer = "Bring the controller back, and remove the finalizer by hand only as a last resort, since \
        that skips its clean-up.";
    (with_cost(history, step, &object.key(), for_author), with_cost(history, step, &object.key(), for_deployer))
}

/// The charts' workloads that went in this step, or before it if none is left.
fn removed_workloads<'a>(history: &'a History, step: &Step) -> BTreeSet<&'a ObjectKey> {
    let is_workload = |key: &ObjectKey| {
        key.group == "apps" && ["Deployment", "StatefulSet", "DaemonSet"].contains(&key.kind.as_str())
    };
    let first = if step.all_declared().any(|(_, key, _)| is_workload(key)) { step.index } else { 0 };
    (history.steps[first..=step.index].iter().flat_map(|earlier| &earlier.changes))
        .filter(|change| {
            change.verb == Verb::Deleted && is_workload(&change.key) && !step.after.contains_key(&change.key)
        })
        .map(|change| &change.key)
        .collect()
}

/// The finding for a namespace or CRD that cannot be emptied, unless an object in it has a finding of its own.
fn container(history: &History, step: &Step, key: &ObjectKey, object: &Object) -> Option<Finding> {
    let contents: Vec<&ObjectKey> = match key {
        _ if key.is_crd() => instances(object, &step.after),
        _ if key.is("", "Namespace") => {
            step.after.keys().filter(|own| own.namespace.as_ref() == Some(&key.name)).collect()
        }
        _ => return None,
    };
    if contents.iter().map(|key| step.after[*key]).any(|own| own.is_terminating() && !own_finalizers(own).is_empty()) {
        return None;
    }
    let conditions = object
        .as_any()
        .conditions()
        .filter(|condition| condition.is_true() && (!key.is_crd() || condition.condition_type() == "Terminating"));
    let said = conditions.map(|condition| condition.message()).collect::<Vec<_>>().join("; ");
    let (cause, output, backend) = match dead_conversion(object, &step.after) {
        Some(service) => (
            format!(
                "Its objects cannot be listed, because its conversion webhook needs {service}, which does not exist."
            ),
            None,
            Some(object),
        ),
        None if said.is_empty() => ("Kubernetes gives no reason.".into(), None, None),
        None => (
            format!("Kubernetes cannot remove all that is in {key}."),
            Some(quote(&said, 400)),
            named_backend(&said, step),
        ),
    };
    let headline = if key.is_crd() {
        "The deletion of a CRD never finishes"
    } else {
        "The deletion of a namespace never finishes"
    };
    let finding = Finding::new(CheckId::StuckDeletion, Severity::Error, step, key, headline)
        .evidence(format!(
            "{} deleted {key} during step {}, but it cannot be emptied and stays terminating.",
            deleted_by(step, key),
            step.name
        ))
        .cause(cause)
        .output_if_any(output)
        .for_author(with_cost(
            history,
            step,
            key,
            "Delete the objects in it while the webhooks and APIs that they need are still served.",
        ))
        .for_deployer(with_cost(
            history,
            step,
            key,
            "Bring back the webhook or API that its objects need, or remove the dead webhook or APIService.",
        ))
        .template(last_declared(history, step, key).map(|(_, declared)| declared.template.as_str()))
        .about(Topic::Stuck);
    Some(match backend {
        Some(backend) => finding.because(&backend.key(), Topic::Backend),
        None => finding,
    })
}
