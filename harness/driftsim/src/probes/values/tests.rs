//! The search for ignored values, on charts that are plain functions.

use std::cell::Cell;

use driftsim_core::recording::{Declared, Role};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{experiment::ProbedChart, leaves::leaves, search::search};

/// Default values, and what the chart's one object holds, given all the values.
type FakeChart<'a> = (Value, &'a dyn Fn(&Value) -> Value);

/// Each ignored value as `old` or `old -> new`, and the number of renderings.
fn ignored(old: FakeChart, new: FakeChart, values: Value) -> (Vec<String>, usize) {
    let count = Cell::new(0);
    let render = |(defaults, content): &FakeChart, given: &Value| {
        count.set(count.get() + 1);
        let mut all = defaults.clone();
        driftsim_core::values::merge(&mut all, given);
        let annotations = json!({"checksum": hex::encode(Sha256::digest(all.to_string())), "random": count.get()});
        let metadata = json!({"name": "app", "annotations": annotations});
        let object = json!({"apiVersion": "v1", "kind": "App", "metadata": metadata, "spec": content(&all)}).into();
        Ok(Some(vec![Declared {
            object,
            template: "app.yaml".into(),
            role: Role::Resource,
            unstable: Vec::new(),
            member: None,
        }]))
    };
    let before = ProbedChart { render: &|values| render(&old, values), defaults: old.0.clone() };
    let after = ProbedChart { render: &|values| render(&new, values), defaults: new.0.clone() };
    let effects = search(&before, &after, &values, &leaves(&values)).unwrap();
    assert_eq!(effects.undecided, []);
    let lines = effects.ignored.iter().map(|value| match &value.successor {
        Some(successor) => format!("{} -> {successor}", value.path),
        None => value.path.to_string(),
    });
    (lines.collect(), count.get())
}

/// The ignored values where `replicaCount`, with a default of 1, has become `pool.size`.
fn renamed(values: Value, new_default: u32) -> Vec<String> {
    let old: FakeChart = (json!({"replicaCount": 1}), &|values| values["replicaCount"].clone());
    let new: FakeChart =
        (json!({"pool": {"size": new_default, "name": "a"}}), &|values| values["pool"]["size"].clone());
    ignored(old, new, values).0
}

#[test]
fn a_renamed_key_is_found_despite_checksums_and_random_fields_and_its_successor_by_its_effect() {
    assert_eq!(renamed(json!({"replicaCount": 3, "neverRead": "x"}), 1), ["replicaCount -> pool.size"]);
}

#[test]
fn an_old_key_beside_its_successor_is_not_reported() {
    assert!(renamed(json!({"replicaCount": 3, "pool": {"size": 3}}), 1).is_empty());
}

#[test]
fn a_restated_default_is_reported_only_once_the_default_moves() {
    assert!(renamed(json!({"replicaCount": 1}), 1).is_empty());
    assert_eq!(renamed(json!({"replicaCount": 1}), 2), ["replicaCount -> pool.size"]);
}

#[test]
fn a_value_that_has_become_the_default_is_still_read() {
    let content: &dyn Fn(&Value) -> Value = &|values| values["size"].clone();
    assert!(ignored((json!({"size": 1}), content), (json!({"size": 3}), content), json!({"size": 3})).0.is_empty());
}

#[test]
fn switches_that_mask_each_other_in_a_group_are_still_read() {
    let old: FakeChart = (json!({}), &|values| json!([values["a"], values["b"]]));
    let new: FakeChart = (json!({}), &|values| (values["a"] == values["b"]).into());
    assert!(ignored(old, new, json!({"a": true, "b": true})).0.is_empty());
}

#[test]
fn a_switch_that_moved_is_found_by_its_name() {
    let old: FakeChart = (json!({"metrics": false}), &|values| values["metrics"].clone());
    let new: FakeChart = (json!({"metrics_enabled": false}), &|values| values["metrics_enabled"].clone());
    assert_eq!(ignored(old, new, json!({"metrics": true})).0, ["metrics -> metrics_enabled"]);
}

#[test]
fn two_hundred_values_cost_a_few_renderings() {
    let values: Map<String, Value> = (0..200).map(|index| (format!("key{index}"), "text".into())).collect();
    let forgetful: &dyn Fn(&Value) -> Value = &|values| {
        let mut content = values.clone();
        content["key77"].take();
        content
    };
    let (found, renderings) = ignored((json!({}), &Value::clone), (json!({}), forgetful), values.into());
    assert_eq!(found, ["key77"]);
    assert!(renderings < 20, "{renderings}");
}

#[test]
fn a_count_is_varied_only_a_little_and_is_still_seen_to_be_read_or_ignored() {
    let links: &dyn Fn(&Value) -> Value = &|values| {
        let members = values["members"].as_u64().unwrap();
        assert!(members < 20, "{members}");
        (members * members).into()
    };
    let chart = |content| (json!({"members": 2}), content);
    assert!(ignored(chart(links), chart(links), json!({"members": 3})).0.is_empty());
    assert_eq!(ignored(chart(links), chart(&|_| 4.into()), json!({"members": 3})).0, ["members"]);
}

#[test]
fn equal_numbers_are_told_apart() {
    let old: FakeChart = (json!({}), &|values| json!({"a": values["a"], "b": values["b"]}));
    let new: FakeChart = (json!({}), &|values| json!({"a": values["a"]}));
    assert_eq!(ignored(old, new, json!({"a": 3, "b": 3})).0, ["b"]);
}
