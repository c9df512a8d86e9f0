//! What a saved plan would change.

use std::collections::BTreeSet;

use driftsim_core::object::{Object, ObjectKey, text};
use serde_json::Value;

/// What a plan that is not empty would do to a release.
#[derive(Debug, PartialEq)]
pub struct PlannedChanges {
    /// A clause for the report, such as `the plan changes manifest, resources`.
    pub summary: String,
    /// The objects that would change. They are known only with the `manifest` experiment.
    pub objects: Vec<ObjectKey>,
}

impl PlannedChanges {
    /// Reads the output of `tofu show -json`.
    pub fn of(shown: &Value) -> Self {
        let change = &shown["resource_changes"][0]["change"];
        let before = &change["before"];
        let after = &change["after"];
        if before.is_null() {
            return Self { summary: "the plan creates the release".into(), objects: Vec::new() };
        }
        // What is known only after the apply, such as `id` and `metadata`, follows from the other changes.
        let attributes: Vec<_> =
            differing(before, after).filter(|name| change["after_unknown"][name] != true).collect();
        let old = &before["resources"];
        let new = &after["resources"];
        let objects = differing(old, new).filter_map(|name| {
            let object: Value = serde_json::from_str(text(new.get(name).unwrap_or(&old[name]))).ok()?;
            Some(Object::from(object).key()).filter(|key| !key.kind.is_empty())
        });
        Self { summary: format!("the plan changes {}", attributes.join(", ")), objects: objects.collect() }
    }
}

/// The keys under which two maps differ.
fn differing<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a str> {
    let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
    keys.into_iter().map(String::as_str).filter(|key| old[key] != new[key])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_names_the_attributes_and_the_objects_that_change() {
        let map = |name, data| {
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": data}})
                .to_string()
        };
        let shown = json!({"resource_changes": [{"change": {
            "before": {"id": "app", "wait": true, "resources": {"a": map("a", 1), "b": map("b", 1)}},
            "after": {"wait": true, "resources": {"a": map("a", 1), "b": map("b", 2)}},
            "after_unknown": {"id": true},
        }}]});
        let objects = vec![ObjectKey::new("", "ConfigMap", None, "b")];
        assert_eq!(
            PlannedChanges::of(&shown),
            PlannedChanges { summary: "the plan changes resources".into(), objects }
        );
    }
}
