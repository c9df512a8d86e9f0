//! How values reach a chart through a custom resource.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{
    scenario::engines::HelmOperatorOptions,
    values::{self, Values},
};
use serde_json::{Value, json};

/// The values that the chart gets: the `spec` with `overrideValues` over it. The operator keeps whole numbers as
/// integers, which takes `--set` under Helm.
pub fn in_force(spec: &Value, options: &HelmOperatorOptions) -> Result<Values> {
    let mut merged = spec.clone();
    values::merge(&mut merged, &options.overrides()?);
    let numbers = values::integers(&merged);
    let mut values = Values::from(merged);
    numbers.iter().try_for_each(|(name, number)| values.push_set(&format!("{name}={number}")))?;
    Ok(values)
}

/// A `spec` that changes nothing and yet is not empty: one of the chart's own defaults.
/// Given an empty one, Helm would take the previous revision's values.
pub fn restating_a_default(chart: &Path) -> Value {
    let defaults = values::read(&chart.join("values.yaml")).unwrap_or_default();
    let mut defaults = defaults.as_object().into_iter().flatten();
    let restated = defaults.find_map(|(key, value)| match value {
        Value::Object(_) => Some(json!({key: {}})),
        Value::Null | Value::Number(_) => None,
        _ => Some(json!({key: value})),
    });
    restated.unwrap_or(json!({"global": {}}))
}
