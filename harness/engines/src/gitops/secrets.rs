//! The ways by which a secret gets into a unit from outside its own files.

use anyhow::Result;
use driftsim_core::object::ObjectKey;

use super::Surveyor;
use crate::{
    flux::units::{Substitution, held_by_sources},
    repository::Survey,
};

#[derive(Default)]
pub struct SecretInputs {
    /// The entries of the Secrets that its `valuesFrom` or `substituteFrom` names.
    pub held: Vec<String>,
    pub substitution: Option<Substitution>,
}

impl Surveyor {
    /// A unit that the survey lacks has none.
    pub fn secret_inputs(&self, survey: &Survey, unit: &ObjectKey) -> Result<SecretInputs> {
        let Some(member) = survey.members.get(unit) else { return Ok(SecretInputs::default()) };
        let substitution = match member.object["spec"]["postBuild"].is_object() {
            true => Substitution::of(member, &*self.load(survey, unit)?, survey, self.tools()?.1)?,
            false => None,
        };
        Ok(SecretInputs { held: held_by_sources(member, survey), substitution })
    }
}
