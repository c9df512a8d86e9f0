//! The charts and the values on the two sides of an upgrade.

use driftsim_core::object::FieldPath;
use serde_json::Value;

use super::{experiment::ProbedChart, leaves::ValueLeaf};

/// The two sides of an upgrade, of which the chart or the values differ.
pub(super) struct ValuesChange<'a> {
    pub old: &'a ProbedChart<'a>,
    pub new: &'a ProbedChart<'a>,
    pub chart_differs: bool,
    /// The chart makes Applications, and so may hold the values of all of them. Only those that change are examined.
    pub makes_units: bool,
    /// The part of the new values that the user gives. The rest is what the chart sets for its subcharts.
    pub given: &'a Value,
    /// The new values that carry a YAML anchor.
    pub anchors: Vec<FieldPath>,
}

impl ValuesChange<'_> {
    /// Whether the step adds or edits the value.
    pub fn brings(&self, leaf: &ValueLeaf) -> bool {
        leaf.path.get(&self.old.values) != Some(&leaf.value)
    }

    /// Whether the old chart had a value under this key too.
    pub fn carries(&self, leaf: &ValueLeaf) -> bool {
        leaf.path.get(&self.old.values).is_some()
    }

    /// Whether the chart's own values.yaml sets the value for a subchart.
    pub fn is_charts_own(&self, path: &FieldPath) -> bool {
        path.get(self.given).is_none()
    }

    /// Whether the user brings a value under a key that the chart leaves to them. It may still read only some such keys.
    pub fn is_new_in_free_map(&self, leaf: &ValueLeaf) -> bool {
        let keys = self.new.keys;
        self.brings(leaf) && keys.offers(&leaf.path) && !keys.has(&leaf.path)
    }

    /// Whether a value is worth renderings of its own. What the chart offers is taken to be read, unless the user has
    /// relied on it under another chart.
    pub fn is_suspect(&self, leaf: &ValueLeaf) -> bool {
        let is_relied_on = self.chart_differs && self.carries(leaf) && !self.is_charts_own(&leaf.path);
        let is_unknown = !self.new.keys.offers(&leaf.path) && (!self.makes_units || self.brings(leaf));
        is_relied_on || is_unknown || self.is_new_in_free_map(leaf)
    }
}
