//! A scenario as one document, with its values and objects in it and nothing left to fetch.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use driftsim_core::{
    chart_ref::ChartRef,
    plan::{Action, Plan, Source},
    scenario::{OneOrMany, Repository, Scenario, WrittenStep},
    values, yaml,
};
use serde_json::{Map, Value};

use super::confine::{self, CHARTS, FREE_FORM};

/// The scenario of `plan` as a bundle holds it. `folders` says where each chart is in the bundle, `manifests` where
/// each folder of manifests is, and `repositories` where each step's files are.
pub fn flatten(
    plan: &Plan,
    folders: &BTreeMap<&ChartRef, String>,
    manifests: &BTreeMap<&PathBuf, PathBuf>,
    repositories: &BTreeMap<String, Repository>,
) -> Result<Value> {
    let maps = |objects: &[Value]| objects.iter().filter_map(Value::as_object).cloned().collect::<Vec<Map<_, _>>>();
    let mut scenario = plan.file.scenario.clone();
    let mut others = BTreeMap::new();
    for (step, planned) in scenario.steps.iter_mut().zip(&plan.steps) {
        match (step, &planned.action) {
            (
                WrittenStep::Install(step) | WrittenStep::Upgrade(step) | WrittenStep::Interrupt(step),
                Action::Deliver(delivery),
            ) => {
                let source = match &delivery.source {
                    Source::Chart(source) => source,
                    Source::Repository(_) => {
                        if let Some((own, packed)) = step.repository.as_mut().zip(repositories.get(&planned.name)) {
                            own.root = packed.root.clone();
                            own.revision = None;
                            own.url = packed.url.clone();
                        }
                        continue;
                    }
                    Source::Manifests(dir) => {
                        step.manifests = manifests.get(dir).cloned();
                        continue;
                    }
                };
                step.chart = step.chart.take().and(folders.get(&source.chart).cloned());
                step.values = source.values.tree().as_object().filter(|_| source.gives_values).cloned();
                step.values_files = OneOrMany::default();
                step.set_string = OneOrMany::default();
                others.extend(source.other_charts.iter().filter_map(|(text, chart)| Some((text, folders.get(chart)?))));
            }
            (WrittenStep::Apply(step), Action::Apply(applied)) => {
                step.file = None;
                step.objects = maps(&applied.objects);
            }
            _ => {}
        }
    }
    for create in scenario.controllers.iter_mut().filter_map(|controller| controller.create.as_mut()) {
        create.objects = maps(&create.read(&plan.dir).map_err(|(_, error)| error)?);
        create.file = None;
    }
    scenario.tags.retain(|tag| tag != "network");
    let mut document = serde_json::to_value(scenario)?;
    confine::visit(&mut document, "", &mut |key, path, value| {
        let is_steps_own = key == "chart" && path.starts_with("steps.") && path.split('.').count() == 4;
        if let Some(folder) = others
            .get(&value.as_str().unwrap_or_default().to_string())
            .filter(|_| CHARTS.contains(&key) && !is_steps_own)
        {
            *value = folder.as_str().into();
        }
    });
    Ok(document)
}

/// Drops the `set` expressions that no longer say what `values` does, now that placeholders are in. The others stay,
/// because Helm keeps an integer whole only there.
pub fn drop_outdated_sets(scenario: &mut Value) {
    let steps = scenario["steps"].as_array_mut().into_iter().flatten();
    for step in steps.filter_map(Value::as_object_mut).flat_map(|step| step.values_mut()) {
        let given = step["values"].clone();
        if let Some(Value::Array(expressions)) = step.get_mut("set") {
            expressions.retain(|expression| {
                let mut changed = given.clone();
                values::set(&mut changed, expression.as_str().unwrap_or_default(), false).is_ok() && changed == given
            });
        }
    }
}

/// A scenario as YAML, without the keys that say nothing if it then reads as the same scenario.
pub fn scenario_text(scenario: &Value) -> String {
    let says_nothing = |key: &String, value: &Value| match value {
        Value::Bool(false) => {
            ["continueOnFailure", "released", "serverSide", "absent", "nudge", "delete", "ca"].contains(&key.as_str())
        }
        Value::Array(list) => list.is_empty() && ["valuesFiles", "set", "objects", "engine"].contains(&key.as_str()),
        other => other.is_null(),
    };
    let mut short = scenario.clone();
    confine::visit(&mut short, "", &mut |key, _, value| {
        let blocks: Vec<&mut Value> = match value {
            _ if FREE_FORM.contains(&key) => Vec::new(),
            Value::Object(releases) if key == "releases" => releases.values_mut().collect(),
            other => vec![other],
        };
        let maps = blocks.into_iter().filter_map(Value::as_object_mut);
        maps.for_each(|map| map.retain(|key, value| !says_nothing(key, value)));
    });
    let read = |value: &Value| serde_json::from_value::<Scenario>(value.clone()).ok();
    yaml_text(if read(&short) == read(scenario) { &short } else { scenario })
}

/// A value as YAML. Where that would not read back the same it is JSON, which is YAML too.
pub fn yaml_text(value: &Value) -> String {
    let reads_back = |text: &String| yaml::parse::<Value>("", text).is_ok_and(|read| read.as_ref() == Some(value));
    serde_saphyr::to_string(value).ok().filter(reads_back).unwrap_or_else(|| format!("{value:#}\n"))
}
