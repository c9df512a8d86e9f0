//! Which of the user's values each step of a draft gets.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::{
    recording::StepRole,
    scenario::{Deliver, OneOrMany, WrittenStep, engines::HelmOptions},
    values::Values,
};
use serde_json::{Map, Value};

use super::Draft;

/// The values that one settings file, or the command line, gives to one version.
#[derive(Clone, Copy)]
struct ValuesLayer<'a> {
    files: &'a [PathBuf],
    values: Option<&'a Map<String, Value>>,
    set: &'a [String],
    set_string: &'a [String],
}

impl ValuesLayer<'_> {
    fn has_files_or_values(&self) -> bool {
        !self.files.is_empty() || self.values.is_some()
    }
}

impl Draft<'_> {
    /// The new version's values, from the weakest layer to the strongest.
    fn new_layers(&self) -> Vec<ValuesLayer<'_>> {
        // The settings beside a chart have values to test it with, which are not those of a running release.
        let applies = self.flags.copy.is_none() || self.flags.config.is_some();
        let configured = self.config.layers().iter().filter(|_| applies).map(|layer| &layer.keys).map(|keys| {
            ValuesLayer { files: &keys.values_files, values: keys.values.as_ref(), set: &keys.set, set_string: &[] }
        });
        let flags = ValuesLayer {
            files: &self.flags.values,
            values: None,
            set: &self.flags.set,
            set_string: &self.flags.set_string,
        };
        configured.chain([flags]).collect()
    }

    /// The old version's values, if the user gives it any of its own. Files replace all of the new version's values,
    /// while `--old-set` alone replaces only `--set` and `--set-string`.
    fn old_layers(&self) -> Option<Vec<ValuesLayer<'_>>> {
        let configured = self.config.layers().iter().map(|layer| &layer.keys).map(|keys| ValuesLayer {
            files: &keys.old_values_files,
            values: keys.old_values.as_ref(),
            set: &keys.old_set,
            set_string: &[],
        });
        let flags =
            ValuesLayer { files: &self.flags.old_values, values: None, set: &self.flags.old_set, set_string: &[] };
        let own = Vec::from_iter(configured.chain([flags]));
        if own.iter().any(ValuesLayer::has_files_or_values) {
            return Some(own);
        }
        let shared = self.new_layers().into_iter().map(|layer| ValuesLayer { set: &[], set_string: &[], ..layer });
        own.iter().any(|layer| !layer.set.is_empty()).then(|| shared.chain(own).collect())
    }

    /// Lays the old version's values over the step's own.
    pub(super) fn with_old_values(&self, step: Deliver) -> Result<Deliver> {
        self.with_layers(step, &self.old_layers().unwrap_or_else(|| self.new_layers()))
    }

    /// Lays the new version's values over the step's own.
    pub(super) fn with_new_values(&self, step: Deliver) -> Result<Deliver> {
        self.with_layers(step, &self.new_layers())
    }

    /// Gives an upgrade with the flags `helm` its values. One that gets none keeps the previous ones.
    pub(super) fn with_upgrade_values(&self, step: Deliver, role: StepRole, helm: &HelmOptions) -> Result<Deliver> {
        if self.installed.repository.is_some() {
            return Ok(step);
        }
        if role == StepRole::Change && self.flags.copy.is_some() {
            return self.with_new_values(step);
        }
        if role == StepRole::Change && self.old_layers().is_some() {
            let own = if step.gives_values() { step } else { with_values_of(step, &self.installed) };
            let mut step = self.with_new_values(own)?;
            // With the old values below the new ones, every engine and every rendering gets what Helm keeps.
            if helm.keeps_values() {
                step.values_files.0.insert(0, self.runner.scratch_file(&self.latest_values()?.tree().to_string())?);
            }
            // To have no values is a change too.
            if !step.gives_values() {
                step.values = Some(Map::new());
            }
            return Ok(step);
        }
        if step.gives_values() {
            return self.with_new_values(step);
        }
        // Under `--reset-values`, Helm keeps only what it is given again.
        Ok(match self.latest_with_values().filter(|_| helm.reset_values == Some(true)) {
            Some(latest) => {
                let pin_values = [&latest.pin_values[..], &step.pin_values].concat();
                Deliver { pin_values, ..with_values_of(step, latest) }
            }
            None => step,
        })
    }

    /// The values that the release has after the steps so far.
    pub(super) fn latest_values(&self) -> Result<Values> {
        let mut given = Values::default();
        if let Some(step) = self.latest_with_values() {
            step.values_files.iter().try_for_each(|file| given.push_file(file))?;
            given.push_tree(step.values.clone().unwrap_or_default().into());
            step.set.iter().try_for_each(|expression| given.push_set(expression))?;
            step.set_string.iter().try_for_each(|expression| given.push_set_string(expression))?;
        } else if let Some((copy, namespace)) = self.flags.copy.as_ref().zip(self.flags.namespace.as_ref()) {
            given.push_tree(copy.release(&self.release, namespace)?.config()?);
        }
        Ok(given)
    }

    /// The release's last install or upgrade that gives values.
    fn latest_with_values(&self) -> Option<&Deliver> {
        let mut deliveries = self.scenario.steps.iter().filter_map(|step| match step {
            WrittenStep::Install(step) | WrittenStep::Upgrade(step) => Some(step),
            _ => None,
        });
        deliveries.rfind(|step| step.release == self.release_key() && step.gives_values())
    }

    fn with_layers(&self, mut step: Deliver, layers: &[ValuesLayer]) -> Result<Deliver> {
        if step.repository.is_some() {
            return Ok(step);
        }
        for layer in layers.iter().filter(|layer| layer.has_files_or_values()) {
            // A scenario puts `values` over all files, so they become a file themselves.
            if let Some(own) = step.values.take() {
                step.values_files.0.push(self.runner.scratch_file(&Value::from(own).to_string())?);
            }
            step.values_files.0.extend_from_slice(layer.files);
            step.values = layer.values.cloned();
        }
        let set = layers.iter().flat_map(|layer| layer.set);
        let set_string = layers.iter().flat_map(|layer| layer.set_string);
        Ok(Deliver {
            set: OneOrMany(set.cloned().collect()),
            set_string: OneOrMany(set_string.cloned().collect()),
            ..step
        })
    }
}

/// The `step` with the values of `other`.
fn with_values_of(step: Deliver, other: &Deliver) -> Deliver {
    Deliver {
        values_files: other.values_files.clone(),
        values: other.values.clone(),
        set: other.set.clone(),
        set_string: other.set_string.clone(),
        ..step
    }
}
