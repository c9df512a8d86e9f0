//! The ways by which a secret gets into a unit from outside its own files.

use anyhow::Result;
use driftsim_core::object::ObjectKey;

use super::UnitLoader;
use crate::{
    flux::units::{Substitution, held_by_sources},
    repository::UnitGraph,
};

/// The secrets that one unit takes from other objects.
#[derive(Default)]
pub struct SecretInputs {
    /// The entries of the Secrets that the unit's `valuesFrom` or `substituteFrom` names.
    pub held: Vec<String>,
    /// The unit's build as a function of its variables, if it has any.
    pub substitution: Option<Substitution>,
}

impl UnitLoader {
    /// The secrets that a unit takes from other objects. A unit that the unit graph lacks has none.
    pub fn secret_inputs(&self, unit_graph: &UnitGraph, unit: &ObjectKey) -> Result<SecretInputs> {
        let Some(definition) = unit_graph.units.get(unit) else { return Ok(SecretInputs::default()) };
        let substitution = match definition.object["spec"]["postBuild"].is_object() {
            true => Substitution::of(definition, &*self.load(unit_graph, unit)?, unit_graph, self.tools()?.1)?,
            false => None,
        };
        Ok(SecretInputs { held: held_by_sources(definition, unit_graph), substitution })
    }
}
