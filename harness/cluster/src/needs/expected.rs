//! What a cluster is told of a delivery before it begins.

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Declared,
};
use serde_json::Value;

/// What is about to be delivered to a unit, or applied by the user.
#[derive(Default)]
pub struct ExpectedObjects {
    /// The name of the unit, which is empty for what the user applies.
    pub unit: String,
    /// The objects of the delivery, or `None` for a source that does not render.
    pub objects: Option<Vec<Declared>>,
    /// Those of the objects that the chart renders only where their API is served.
    pub optional: Vec<ObjectKey>,
    /// The user's values and the chart's, or `None` for a source without values, whose every name is the user's choice.
    pub values: Option<Vec<Value>>,
    /// Whether the delivery replaces a version that is known to run, so that what that version did not need is new.
    pub is_change: bool,
    /// Whether the delivery is itself such a version.
    pub is_baseline: bool,
    /// The objects that the user applies in later steps. One that is needed before then stands in for itself.
    pub later: Vec<Object>,
    /// Whether another unit is installed later and may bring CRDs. No CRD is stood in for then.
    pub precedes_others: bool,
}

impl ExpectedObjects {
    pub fn declared(&self) -> &[Declared] {
        self.objects.as_deref().unwrap_or_default()
    }
}
