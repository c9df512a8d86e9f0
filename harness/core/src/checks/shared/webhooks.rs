//! The places where the API server is told to call a Service.

use std::collections::BTreeSet;

use serde_json::Value;

use super::converts_by_webhook;
use crate::{
    history::{State, Step},
    object::{FieldPath, Object, ObjectKey, Segment, items, text},
    recording::probe::Probe,
};

/// An admission webhook, a CRD's conversion webhook or an APIService.
pub struct Caller<'r> {
    /// The admission webhook; for the other two, the object's `spec`.
    pub entry: &'r Value,
    /// `None` for one that is given by URL or served by the API server itself.
    pub service: Option<ObjectKey>,
    pub port: u64,
    pub bundle: &'r str,
    pub bundle_path: FieldPath,
}

pub fn callers(object: &Object) -> Vec<Caller<'_>> {
    let spec = &object["spec"];
    match object.kind() {
        "APIService" if spec["service"].is_object() => vec![caller(object, spec, FieldPath::of(&["spec"]))],
        "CustomResourceDefinition" if converts_by_webhook(object) => {
            vec![caller(object, spec, FieldPath::of(&["spec", "conversion", "webhook", "clientConfig"]))]
        }
        _ if object.key().is_webhook_configuration() => (items(&object["webhooks"]).iter())
            .map(|webhook| {
                let item = FieldPath::of(&["webhooks"]).child(Segment::Named(text(&webhook["name"]).into()));
                caller(object, webhook, item.child(Segment::Key("clientConfig".into())))
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn caller<'r>(object: &'r Object, entry: &'r Value, path: FieldPath) -> Caller<'r> {
    let client = path.get(object).unwrap_or(&Value::Null);
    Caller {
        entry,
        service: service_key(&client["service"]),
        port: client["service"]["port"].as_u64().unwrap_or(443),
        bundle: text(&client["caBundle"]),
        bundle_path: path.child(Segment::Key("caBundle".into())),
    }
}

/// The Services that a webhook configuration or an APIService sends requests to.
pub fn services_of(object: &Object) -> BTreeSet<ObjectKey> {
    callers(object).into_iter().filter_map(|caller| caller.service).collect()
}

fn service_key(reference: &Value) -> Option<ObjectKey> {
    Some(ObjectKey::new("", "Service", reference["namespace"].as_str(), reference["name"].as_str()?))
}

/// The Service that `crd` needs to convert between its versions, if it is missing from `state`.
pub fn dead_conversion(crd: &Object, state: &State) -> Option<ObjectKey> {
    let served = items(&crd["spec"]["versions"])
        .iter()
        .filter(|version| version["served"] == true || version["storage"] == true);
    let stored = items(&crd["status"]["storedVersions"]).iter();
    let versions: BTreeSet<&str> = served.map(|version| &version["name"]).chain(stored).map(text).collect();
    service_key(&crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"])
        .filter(|service| versions.len() > 1 && !state.contains_key(service))
}

/// The webhook configuration, CRD or APIService whose backend an error message of the API server blames.
pub fn named_backend<'r>(message: &str, step: &Step<'r>) -> Option<&'r Object> {
    let message = message.replace("\\\"", "\"");
    let blamed = |object: &&'r Object| {
        let key = object.key();
        let spec = &object["spec"];
        if key.is_webhook_configuration() {
            items(&object["webhooks"]).iter().any(|hook| message.contains(&format!("webhook {}", hook["name"])))
        } else if key.is_crd() {
            message.contains(&format!("conversion webhook for {}/", text(&spec["group"])))
                && message.contains(&format!("Kind={} ", text(&spec["names"]["kind"])))
        } else {
            key.is_api_service()
                && spec["service"].is_object()
                && message.contains(&format!("{}/{}: ", text(&spec["group"]), text(&spec["version"])))
        }
    };
    let passing = step.changes.iter().map(|change| change.object);
    step.after.values().copied().chain(passing).find(blamed)
}

/// What a dry run of a matching write showed, and the API server's refusal. A refused one says most.
pub fn dry_run<'r>(step: &Step<'r>, configuration: &ObjectKey) -> Option<(String, Option<&'r str>)> {
    let writes = step.probes.iter().filter_map(|probe| match probe {
        Probe::Webhook(write) if write.configuration == *configuration => Some(write),
        _ => None,
    });
    let write = writes.min_by_key(|write| write.refusal.is_none())?;
    let result = if write.refusal.is_some() { "was refused" } else { "went through without the webhook's say" };
    let sentence = format!("A dry run to {} a matching {} {result}.", write.operation, write.object.kind);
    Some((sentence, write.refusal.as_deref()))
}
