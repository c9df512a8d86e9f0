//! A step that changes what cannot change, and the ways round that which lose nothing.

use super::{StepRefusal, diagnosis::Diagnosis, fields};
use crate::{
    checks::shared::{advice, list, show, with_any_cost, with_cost},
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
    Diagnosis { fields, ..told.remedies(for_author(key), for_deployer(step, key)) }
}

/// The remedy for the author, by the kind of the refused object.
fn for_author(key: Option<&ObjectKey>) -> String {
    const RENAME: &str = "Keep the field as it was, or give the object a new name so that it is replaced.";
    let Some(key) = key else { return with_any_cost(RENAME) };
    match key.kind.as_str() {
        "Job" => {
            "A new Job does its work again. If that is safe, put the chart's version or a hash of the pod template \
                  into the Job's name, or make the Job a hook."
                .into()
        }
        "StatefulSet" => {
            "Keep the field as it was. Under a new name, or with renamed `volumeClaimTemplates`, the pods \
                          start on empty claims and lose their data."
                .into()
        }
        "PersistentVolumeClaim" | "PersistentVolume" => with_cost(
            key,
            "Keep the field as it was for existing installs, or have users copy the data to a new claim.",
        ),
        "CustomResourceDefinition" => {
            with_cost(key, "Keep the field as it was, or add a new CRD beside this one and move the objects over.")
        }
        _ => with_cost(key, RENAME),
    }
}

/// The remedy for the deployer. It deletes only what the release can make again in full.
fn for_deployer(step: &Step, key: Option<&ObjectKey>) -> String {
    match key.map(|key| (key, key.group.as_str(), key.kind.as_str())) {
        Some((_, "batch", "Job")) => "A new Job does its work again. If that is safe, `kubectl delete` the \
            old one first."
            .into(),
        Some((_, "apps", "StatefulSet")) => "If its `volumeClaimTemplates` keep their names, first delete the \
            StatefulSet with \
                                             `--cascade=orphan`, which keeps its pods and claims. If not, copy the \
                                             data to the new claims."
            .into(),
        Some((key, "apps" | "rbac.authorization.k8s.io", _)) => with_cost(
            key,
            "If you can do without it for a moment, `kubectl delete` it just before this step, which \
                creates it anew.",
        ),
        _ => advice::patch(step, "keep the field as it was"),
    }
}
