//! The units that a change leaves as they are, but could harm or be judged by.

use anyhow::Result;

use super::{footprint::Footprint, kinds::KeySet, unit_loader::UnitLoader};
use crate::repository::UnitGraph;

impl UnitLoader {
    /// Gathers what the `changed` units deliver differently.
    pub(super) fn footprint(&self, old: &UnitGraph, new: &UnitGraph, changed: &KeySet) -> Result<Footprint> {
        let mut footprint = Footprint::default();
        for key in changed {
            let before = self.load_if_declared(old, key)?;
            let now = self.load_if_declared(new, key)?;
            footprint.add_unit(old.units.get(key).zip(before.as_deref()), new.units.get(key).zip(now.as_deref()));
        }
        for key in changed.iter().filter(|key| new.units.contains_key(key)) {
            footprint.add_quotas(&*self.load(new, key)?);
        }
        Ok(footprint)
    }

    /// The units for the cluster `destination`, other than the `changed` ones, that share something with their footprint.
    pub(super) fn neighbours(
        &self,
        new: &UnitGraph,
        destination: &str,
        changed: &KeySet,
        footprint: &mut Footprint,
    ) -> Result<KeySet> {
        let parents = new.parents();
        let mut others = Vec::new();
        for unit in new.units.values().filter(|unit| unit.destination == destination && !changed.contains(&unit.key)) {
            let content = footprint.may_touch(unit).then(|| self.load(new, &unit.key)).transpose()?;
            content.iter().for_each(|content| footprint.add_quotas(content));
            others.push((unit, content));
        }
        others.retain(|(unit, content)| {
            footprint.reaches(unit, parents.contains(&unit.key))
                || content.as_ref().is_some_and(|content| footprint.touches(unit, content))
        });
        Ok(others.into_iter().map(|(unit, _)| unit.key.clone()).collect())
    }
}
