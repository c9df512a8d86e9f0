//! What the probes need to make writes that change nothing.

use driftsim_cluster::api::Write;
use driftsim_core::object::Object;
use serde_json::{Value, json};

/// A write that the API server validates and admits, but does not save.
pub(super) const DRY_RUN: Write = Write::by("driftsim").dry_run();

/// An object without what the server adds on saving it, fit to be created.
pub(super) fn unsaved(object: &Object) -> Value {
    let mut value = object.to_value();
    value["metadata"] = json!({});
    for field in ["name", "namespace", "labels", "annotations"] {
        if let Some(kept) = object["metadata"].get(field) {
            value["metadata"][field] = kept.clone();
        }
    }
    if let Some(fields) = value.as_object_mut() {
        fields.remove("status");
    }
    value
}
