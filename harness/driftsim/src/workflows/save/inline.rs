//! Makes scenarios fit for saving: what came from a pipe or a scratch file moves into the scenario itself.

use driftsim_core::{
    InputError,
    plan::{Action, Plan},
    scenario::{Scenario, WrittenStep},
    values,
};
use serde_json::{Map, Value};

use crate::{bundle::SecretFinder, runner::Runner};

pub(super) fn scenario(runner: &Runner, plan: &Plan) -> Result<Scenario, InputError> {
    let mut scenario = plan.file.scenario.clone();
    for (step, planned) in scenario.steps.iter_mut().zip(&plan.steps) {
        match (step, &planned.action) {
            (WrittenStep::Install(step) | WrittenStep::Upgrade(step), _) => {
                let Some(first) = step.values_files.iter().position(|file| !runner.outlasts(file)) else { continue };
                // `values` goes over all files, so the later files must come along.
                let mut merged = Value::from(Map::new());
                for file in step.values_files.0.split_off(first) {
                    values::merge(&mut merged, &values::read(&file)?);
                }
                values::merge(&mut merged, &step.values.take().unwrap_or_default().into());
                step.values = merged.as_object().cloned();
            }
            (WrittenStep::Apply(step), Action::Apply(applied))
                if step.file.iter().any(|file| !runner.outlasts(file)) =>
            {
                step.file = None;
                step.objects = applied.objects.iter().filter_map(Value::as_object).cloned().collect();
            }
            _ => {}
        }
    }
    Ok(scenario)
}

/// Values often come through a pipe because they were just decrypted, and so do Flux's variables. So those that land in a
/// Secret get placeholders too, whatever their keys. Returns whether there were any.
pub(super) fn hide_secrets(runner: &Runner, plan: &Plan, scenario: &mut Value) -> anyhow::Result<bool> {
    let found = SecretFinder::search(runner, plan, None, scenario, &Default::default())?;
    let mut placeholders = driftsim_core::recording::Placeholders::new(&found.sources);
    let steps = scenario["steps"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    for step in steps.flat_map(|step| step.values_mut()) {
        for place in ["/values", "/repository/variables"] {
            step.pointer_mut(place).into_iter().for_each(|values| placeholders.value(values));
        }
        // `bump` has put the variables into its objects.
        let objects = step.pointer_mut("/repository/objects").and_then(Value::as_array_mut).into_iter().flatten();
        for object in objects {
            let place = if object["kind"] == "ConfigMap" { "/data" } else { "/spec/values" };
            object.pointer_mut(place).into_iter().for_each(|values| placeholders.value(values));
        }
    }
    Ok(placeholders.count() > 0)
}
