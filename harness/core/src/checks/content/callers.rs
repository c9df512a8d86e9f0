//! The places where the API server is told to call a Service.

use serde_json::Value;

use super::converts_by_webhook;
use crate::object::{FieldPath, Object, ObjectKey, Segment, items, text};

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
    let service = &client["service"];
    Caller {
        entry,
        service: service["name"]
            .as_str()
            .map(|name| ObjectKey::new("", "Service", service["namespace"].as_str(), name)),
        port: service["port"].as_u64().unwrap_or(443),
        bundle: text(&client["caBundle"]),
        bundle_path: path.child(Segment::Key("caBundle".into())),
    }
}
