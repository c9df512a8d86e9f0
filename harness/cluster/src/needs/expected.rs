use driftsim_core::{object::Object, recording::Declared};
use serde_json::Value;

/// What is about to be delivered to a unit, or applied by the user.
#[derive(Default)]
pub struct ExpectedObjects {
    /// Empty for the user.
    pub unit: String,
    /// `None` for a source that does not render.
    pub objects: Option<Vec<Declared>>,
    /// The user's and the chart's. `None` for a source without values, whose every name is the user's choice.
    pub values: Option<Vec<Value>>,
    /// It replaces a version that is known to run, so what that did not need is new.
    pub is_change: bool,
    /// What the user applies in later steps. One that is needed before then stands in for itself.
    pub later: Vec<Object>,
    /// Another unit is installed later and may bring CRDs, so none is stood in for.
    pub precedes_others: bool,
}

impl ExpectedObjects {
    pub fn declared(&self) -> &[Declared] {
        self.objects.as_deref().unwrap_or_default()
    }
}
