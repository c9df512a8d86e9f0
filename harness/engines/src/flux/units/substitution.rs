//! A Kustomization's build as a function of its variables, by which the copies of a secret among them are found.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::{Declared, RenderInputs, Rendering, Role},
    values::merge,
};
use serde_json::Value;

use super::{kustomization::spec_of, secrets::STAND_IN};
use crate::{
    flux::{
        builder::{Keeping, KustomizationBuilder},
        values,
    },
    repository::{Content, UnitDefinition, UnitGraph},
};

/// A Kustomization that can be built again with other values for its variables.
pub struct Substitution {
    /// The variables as values, without those that are stood in for.
    pub inputs: RenderInputs,
    /// The variables that come from a Secret, or that the user gives in the place of one.
    pub secrets: BTreeMap<String, String>,
    /// The objects that the variables give as they are.
    pub objects: Vec<Declared>,
    builder: Arc<KustomizationBuilder>,
    commit: String,
    spec: Value,
}

/// What the Secrets that a unit takes values or variables from hold, as far as the repository shows it.
pub fn held_by_sources(unit: &UnitDefinition, unit_graph: &UnitGraph) -> Vec<String> {
    let secrets = secret_sources(unit).filter_map(|key| Some(&unit_graph.declared.get(&key)?.0));
    secrets.flat_map(|secret| values::entries(secret).into_values()).filter(|held| held != STAND_IN).collect()
}

/// The Secrets that a unit's `valuesFrom` and `substituteFrom` name.
fn secret_sources(unit: &UnitDefinition) -> impl Iterator<Item = ObjectKey> {
    let spec = &unit.object["spec"];
    let references = items(&spec["valuesFrom"]).iter().chain(items(&spec["postBuild"]["substituteFrom"]));
    references.map(|entry| values::named_by(entry, unit.object.namespace())).filter(|key| key.kind == "Secret")
}

impl Substitution {
    /// The substitution of a unit, or `None` if it substitutes nothing.
    pub(crate) fn of(
        unit: &UnitDefinition,
        content: &Content,
        unit_graph: &UnitGraph,
        builder: Arc<KustomizationBuilder>,
    ) -> Result<Option<Self>> {
        let Some(plan) = &content.kustomization else { return Ok(None) };
        let get = |key: &ObjectKey| Ok(unit_graph.declared.get(key).map(|(object, _)| object.clone()));
        let resolve = |mut spec: Value| values::substitute_from(&get, unit.object.namespace(), &mut spec).map(|_| spec);
        let spec = resolve(spec_of(&unit.object, plan, &content.stand_ins))?;
        let mut variables = spec["postBuild"]["substitute"].as_object().cloned().unwrap_or_default();
        variables.retain(|_, value| value != STAND_IN);
        if variables.is_empty() {
            return Ok(None);
        }

        let sources: Vec<Option<Object>> = secret_sources(unit).map(|key| get(&key)).collect::<Result<_>>()?;
        let is_secret = |name: &str| {
            sources.iter().any(|source| match source {
                Some(secret) => values::entries(secret).contains_key(name),
                None => plan.variables.contains_key(name),
            })
        };
        let secrets = variables.iter().filter(|(name, _)| is_secret(name));
        Ok(Some(Self {
            secrets: secrets.map(|(name, value)| (name.clone(), text(value).into())).collect(),
            inputs: RenderInputs { values: variables.into(), files: BTreeMap::new() },
            objects: content.objects.clone(),
            builder,
            commit: plan.artifact.commit.clone(),
            spec,
        }))
    }

    /// Builds the unit with other values for its variables.
    pub fn build(&self, inputs: &RenderInputs) -> Result<Rendering> {
        let mut spec = self.spec.clone();
        merge(&mut spec["postBuild"]["substitute"], &inputs.values);
        let folder = self.objects.first().map_or("", |declared| &declared.template);
        let declare = |object| Declared::new(object, folder, Role::Resource);
        Ok(self
            .builder
            .build(&self.commit, &spec, Keeping::ForThisRun)?
            .map(|objects| objects.into_iter().map(declare).collect()))
    }
}
