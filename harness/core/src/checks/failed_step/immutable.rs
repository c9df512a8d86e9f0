//! A step that changes what cannot change, and the ways round that which lose nothing.

use super::{StepRefusal, diagnosis::Diagnosis, fields};
use crate::{
    checks::shared::{advice, list, show, with_cost},
    history::{History, Step},
    object::{FieldChange, ObjectKey},
};

pub(super) fn diagnosis(history: &History, step: &Step, refusal: &StepRefusal, subject: &str) -> Diagnosis {
    let changes =
        refusal.object.as_ref().map(|key| fields::immutable(history, step, key, refusal.text)).unwrap_or_default();
    let blamed = fields::blamed(refusal.text);
    let told = changes.iter().map(|FieldChange { path, old, new }| match (old, new) {
        (None, _) => format!("adds `{path}`"),
        (_, None) => format!("removes `{path}`"),
        _ => format!("changes `{path}` from {} to {}", show(old.as_ref()), show(new.as_ref())),
    });
    let cause = match &blamed {
        _ if !changes.is_empty() => {
            format!("The step {} in {subject}, which cannot be done once it exists.", list(told))
        }
        Some(field) => format!("The step changes `{field}` of {subject}, which cannot be done once it exists."),
        None => format!("The step changes a part of {subject} that is fixed once it exists."),
    };
    let fields = match changes.is_empty() {
        true => blamed.into_iter().collect(),
        false => changes.into_iter().map(|change| change.path).collect(),
    };
    let key = refusal.object.as_ref();
    let told = Diagnosis::new("immutable field", "is refused because it changes an immutable field", cause);
    Diagnosis { fields, ..told.remedies(for_author(history, step, key), for_deployer(history, step, key)) }
}

/// The remedy for the author, by the kind of the refused object.
fn for_author(history: &History, step: &Step, key: Option<&ObjectKey>) -> String {
    let Some(key) = key else { return "Keep the field as it was.".into() };
    let advice = match key.kind.as_str() {
        "Job" => {
            "Put the chart's version or a hash of the pod template into the Job's name, or make the Job a hook, if it \
             is safe for a new Job to do the work again."
        }
        "PersistentVolumeClaim" | "PersistentVolume" => {
            "Keep the field as it was for existing installs, or have users copy the data to a new claim."
        }
        "CustomResourceDefinition" => {
            "Keep the field as it was, or add a new CRD beside this one and move the objects over."
        }
        _ if has_claims(step, key) => {
            return "Keep the field as it was. Under a new name, or with renamed `volumeClaimTemplates`, the pods start on \
                empty claims and lose their data."
                .into();
        }
        _ => "Keep the field as it was, or give the object a new name so that it is replaced.",
    };
    with_cost(history, step, key, advice)
}

/// The remedy for the deployer. It deletes only what the release can make again in full.
fn for_deployer(history: &History, step: &Step, key: Option<&ObjectKey>) -> String {
    match key.map(|key| (key, key.group.as_str(), key.kind.as_str())) {
        Some((_, "batch", "Job")) => {
            "Delete the old Job first, if it is safe for a new one to do the work again.".into()
        }
        Some((key, ..)) if has_claims(step, key) => {
            "Delete the StatefulSet first with `--cascade=orphan`, which keeps \
            its pods and claims. If its `volumeClaimTemplates` change their names, copy the data to the new claims."
                .into()
        }
        Some((key, "apps" | "rbac.authorization.k8s.io", _)) => with_cost(
            history,
            step,
            key,
            "Delete it just before this step, which creates it anew, if you can do without it for a moment.",
        ),
        _ => advice::patch(step, "keep the field as it was"),
    }
}

/// Whether the object is a StatefulSet that has claims of its own.
fn has_claims(step: &Step, key: &ObjectKey) -> bool {
    step.before.get(key).is_some_and(|live| !live.as_workload().claim_templates().is_empty())
}
