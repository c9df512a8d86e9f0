//! Keeps a bundle's scenario from naming anything outside the bundle.

use driftsim_core::InputError;
use serde_json::Value;

use super::{archive::inside, manifest::BundleManifest};

/// The keys of a scenario that hold the user's own data, whose keys mean nothing to driftsim.
pub const FREE_FORM: [&str; 13] = [
    "variables",
    "values",
    "valuesObject",
    "objects",
    "merge",
    "json",
    "fields",
    "value",
    "env",
    "labels",
    "annotations",
    "argocdCm",
    "overrideValues",
];

/// The keys that hold a chart reference.
pub const CHARTS: [&str; 2] = ["chart", "sameAs"];

/// The keys that hold paths, from the scenario's folder or from a chart's.
const PATHS: [&str; 6] = ["file", "manifests", "root", "valuesFiles", "valueFiles", "fileParameters"];

/// The keys of maps whose own keys are names of the user's choosing. A release may well be called `values`.
pub const BY_NAME: [&str; 2] = ["releases", "companions"];

/// Visits each value of the scenario's own keys, with its key and its dotted path.
pub fn visit(value: &mut Value, path: &str, visitor: &mut impl FnMut(&str, &str, &mut Value)) {
    let children: Vec<(String, &mut Value)> = match value {
        Value::Object(map) => map.iter_mut().map(|(key, item)| (key.clone(), item)).collect(),
        Value::Array(list) => list.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    for (key, item) in children {
        let below = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        let is_name = BY_NAME.contains(&path);
        if !is_name {
            visitor(&key, &below, item);
        }
        if is_name || !FREE_FORM.contains(&key.as_str()) {
            visit(item, &below, visitor);
        }
    }
}

/// The dotted path to the first reference that leads out of the bundle, and the error for it.
pub fn escape(mut scenario: Value, manifest: &BundleManifest) -> Option<(String, InputError)> {
    let mut first = None;
    visit(&mut scenario, "", &mut |key, path, value| {
        let named = value.as_array().map_or(std::slice::from_ref(&*value), Vec::as_slice).iter();
        let mut named = named.filter_map(|item| item.as_str().or(item["path"].as_str()));
        let outside = match key {
            _ if CHARTS.contains(&key) => named.any(|chart| !manifest.charts.contains_key(chart)),
            _ if PATHS.contains(&key) => named.any(|file| inside(file).is_none() || file.contains("://")),
            _ => false,
        };
        if outside {
            first.get_or_insert(path.to_string());
        }
    });
    let error = InputError::new("this names something outside the bundle").help("a bundle may use only its own files");
    first.map(|path| (path, error))
}

/// Whether a file is a values schema that refers to anything but itself. Helm follows such references to files and over
/// the network.
pub fn is_schema_that_refers_out(path: &str, schema: &[u8]) -> bool {
    fn within(value: &Value) -> bool {
        let leaves = |(key, item): (&String, &Value)| match (key.as_str(), item.as_str()) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
            ("$schema", Some(target)) => {
                !["http", "https"].iter().any(|scheme| target.starts_with(&format!("{scheme}://json-schema.org/")))
            }
            _ => within(item),
        };
        value.as_object().is_some_and(|map| map.iter().any(leaves))
            || value.as_array().is_some_and(|list| list.iter().any(within))
    }

    path.ends_with("values.schema.json")
        && !schema.is_empty()
        && serde_json::from_slice(schema).ok().is_none_or(|schema| within(&schema))
}
