//! What is lost when an object is replaced.

use crate::{
    checks::shared::{Recreation, instances, last_declared, list},
    history::History,
    object::{FieldPath, text},
    recording::SecretClass,
};

/// What a replacement loses, in a finding's words, and the fields that held it.
pub(super) struct LostState {
    pub headline: &'static str,
    pub sentence: String,
    pub fields: Vec<FieldPath>,
}

/// What the recreation loses. `None` if the new object is as good as the old one.
pub(super) fn lost(history: &History, again: &Recreation) -> Option<LostState> {
    let key = again.key;
    let old = again.old;
    let (headline, sentence) = match (key.group.as_str(), key.kind.as_str()) {
        ("", "PersistentVolumeClaim" | "PersistentVolume") => {
            ("A volume is replaced by an empty one", "The new one does not hold the old one's data.".into())
        }
        ("", "Namespace") => ("A namespace is replaced, and everything in it is deleted", String::new()),
        ("", "Service") if old.as_service().service_type() == "LoadBalancer" => {
            ("A Service is replaced, and gets another external address", "Its load balancer was released.".into())
        }
        ("", "Secret" | "ConfigMap") => return lost_data(history, again),
        _ if key.is_crd() => {
            let objects = Some(instances(old, &again.deleted_in.before)).filter(|objects| !objects.is_empty())?;
            (
                "A CRD is replaced, and all objects of its kind are lost",
                format!("Deleting a CRD deletes its objects: {}.", list(objects)),
            )
        }
        _ => {
            let before = again.deleted_in.before.get(key)?;
            let finalizer = before.finalizers().find(|name| name.contains('/') && !name.contains("argoproj.io/"))?;
            (
                "An object is replaced, and its controller tears down what it stood for",
                format!("It had the finalizer `{finalizer}`."),
            )
        }
    };
    Some(LostState { headline, sentence, fields: Vec::new() })
}

/// The entries that a replaced Secret or ConfigMap loses: those that were generated, or written by someone else.
/// Certificates do not count, since they are made to be renewed.
fn lost_data(history: &History, again: &Recreation) -> Option<LostState> {
    let step = again.deleted_in;
    let rendered =
        step.rendered().and_then(|manifest| manifest.objects.iter().find(|own| own.object.key() == *again.key));
    let template = last_declared(history, step, again.key).map(|(_, declared)| &declared.object);
    let fields: Vec<FieldPath> = (again.old.as_data().data().as_object()?.iter())
        .filter(|(name, value)| again.new.as_data().data()[name] != **value)
        .filter(|(_, value)| SecretClass::of_digest(text(value)).is_none_or(|class| class == SecretClass::Other))
        .map(|(name, _)| FieldPath::of(&["data", name]))
        .filter(|field| {
            let generated = again.key.kind == "Secret"
                && rendered.is_some_and(|own| own.unstable.iter().any(|path| path.last_key() == field.last_key()));
            generated
                || (field.get(again.new).is_none() && template.is_some_and(|template| field.get(template).is_none()))
        })
        .collect();
    let headline = "A Secret or ConfigMap is replaced, and loses what it held";
    (!fields.is_empty()).then(|| LostState {
        headline,
        sentence: format!("What it held in {} is lost.", list(&fields)),
        fields,
    })
}
