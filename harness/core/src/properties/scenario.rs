//! Properties of the scenario parser: any text is either planned, or refused with the file's name.

use std::path::Path;

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

use super::{any_json, any_map, seeded};
use crate::{InputError, plan::Plan, scenario::ScenarioFile};

const SAMPLE: &str = "version: 1
description: Grüße
matrix: {engine: [helm, argocd], kubernetes: 1.30}
releases:
  app:
    namespace: shop
    argocd: {syncPolicy: {automated: {prune: true}}}
    flux: {timeout: 30s}
steps:
  - install: {chart: 'oci://example.invalid/app@1.0.0', values: {a: [1, {b: c}]}, set: 'd[0].e=1'}
  - patch: {object: ConfigMap/a, merge: {data: {a: b}}}
  - upgrade: {chart: 'oci://example.invalid/app@2.0.0'}
  - wait: {object: Deployment/web, fields: {spec.replicas: 1}, timeout: 1m}
  - uninstall
expect: [{check: leaked-webhook, object: ConfigMap/a}]
";

fn parse(text: &str) -> Result<ScenarioFile, InputError> {
    ScenarioFile::parse("s", Path::new("s.yaml"), text.into())
}

/// Fails the case unless the text yields a plan, or an error that starts with the file's name.
fn is_planned_or_placed(text: &str) -> Result<(), TestCaseError> {
    let Err(error) = parse(text).and_then(Plan::new) else { return Ok(()) };
    prop_assert!(error.to_string().starts_with("s.yaml"), "{error}");
    Ok(())
}

/// The JSON pointer of every node.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), item)).collect(),
        Value::Array(list) => list.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let below = |(key, item): (String, &Value)| pointers(item).into_iter().map(move |rest| format!("/{key}{rest}"));
    children.into_iter().flat_map(below).chain([String::new()]).collect()
}

#[test]
fn the_sample_is_valid() {
    assert_eq!(Plan::new(parse(SAMPLE).unwrap()).unwrap().steps.len(), 5);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_mistyped_file_is_planned_or_refused_by_name(edits in vec((any::<Index>(), 0..4_usize, "[-:{}\\[\\],&*!|>'\"#%@ \t\nü0.a]{0,3}"), 1..4)) {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for (place, length, typed) in edits {
            let start = place.index(text.len() - length);
            text.splice(start..start + length, typed.chars());
        }
        is_planned_or_placed(&String::from_iter(text))?;
    }

    #[test]
    fn any_value_in_any_place_is_planned_or_refused_by_name(place: Index, value in any_json()) {
        let mut scenario: Value = crate::yaml::parse("", SAMPLE).unwrap().unwrap();
        let pointer = place.get(&pointers(&scenario)).clone();
        *scenario.pointer_mut(&pointer).unwrap() = value;
        is_planned_or_placed(&format!("{scenario:#}"))?;
    }

    #[test]
    fn inline_values_reach_the_plan_unchanged(values in any_map()) {
        let step = json!({"install": {"chart": "oci://example.invalid/app@1.0.0", "values": values}});
        let text = json!({"version": 1, "releases": {"app": null}, "steps": [step]}).to_string();
        let plan = Plan::new(parse(&text).unwrap()).unwrap();
        prop_assert_eq!(plan.deliveries().next().unwrap().source.values().unwrap().tree(), &values);
    }
}
