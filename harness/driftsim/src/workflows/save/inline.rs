//! Makes scenarios fit for saving: what came from a pipe or a scratch file moves into the scenario itself.

use driftsim_core::{
    InputError,
    plan::{Action, Plan},
    scenario::{Scenario, WrittenStep},
    values,
};
use serde_json::{Map, Value};

use crate::runner::Runner;

/// The scenario of a plan, with the values and objects of files that will not last written into it.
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
