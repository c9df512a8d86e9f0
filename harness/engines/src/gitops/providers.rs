//! The CRDs that running units borrow from those that do not run.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey};

use super::{
    footprint::Footprint,
    kinds::{KeySet, ObjectKind, defined_by, kind_of},
    unit_loader::UnitLoader,
};
use crate::repository::{UnitDefinition, UnitGraph, is_engines};

/// What the units that do not run show of the custom kinds that the running ones use.
#[derive(Default)]
pub(super) struct Providers {
    /// The CRDs to borrow, each with its unit.
    pub crds: Vec<(ObjectKey, Object)>,
    /// The kinds that no unit defines and that another unit uses too. The user's cluster therefore has them.
    pub used_elsewhere: BTreeSet<ObjectKind>,
}

impl UnitLoader {
    /// Looks for the CRDs that the selected units need from the others. A unit is rendered in search of one only
    /// if `footprint` needs the real definition. The cluster stands in for the rest.
    pub(super) fn providers(
        &self,
        unit_graph: &UnitGraph,
        selected: &KeySet,
        footprint: &Footprint,
    ) -> Result<Providers> {
        let keys = selected.iter().filter(|key| unit_graph.units.contains_key(key));
        let contents = keys.map(|key| self.load(unit_graph, key)).collect::<Result<Vec<_>>>()?;
        let objects = || contents.iter().flat_map(|content| content.all());
        let is_custom = |object: &&Object| {
            !object.key().is_built_in() && !is_engines(&object.key()) && !object.group().ends_with(".fluxcd.io")
        };
        let defined: BTreeSet<ObjectKind> = objects().filter_map(defined_by).collect();
        let mut wanted: BTreeSet<ObjectKind> = objects().filter(is_custom).map(kind_of).collect();
        wanted.retain(|kind| !defined.contains(kind) && footprint.needs_definition(kind));
        // A chart that refuses to render may be asking for an API group, which its files then name.
        let mut unrendered_files = String::new();
        for used in contents.iter().filter(|content| content.wants_a_cluster).flat_map(|content| &content.charts) {
            unrendered_files.extend(used.chart.texts()?.values().map(String::as_str));
        }
        // Loading is slow, so those go first that are loaded already or are named after a wanted group.
        let mut others = Vec::from_iter(unit_graph.units.values().filter(|unit| !selected.contains(&unit.key)));
        others.sort_by_cached_key(|unit| (!unit.may_be_parent, !is_likely_provider(unit, &wanted)));
        let mut found = Providers::default();
        for unit in others {
            if wanted.is_empty() && unrendered_files.is_empty() {
                break;
            }
            for object in self.load(unit_graph, &unit.key)?.all() {
                found.used_elsewhere.extend(wanted.get(&kind_of(object)).cloned());
                let Some(kind) = defined_by(object) else { continue };
                let (group, _) = &kind;
                let is_asked_for = !defined.contains(&kind) && unrendered_files.contains(&format!("\"{group}/"));
                if wanted.remove(&kind) || is_asked_for {
                    found.crds.push((unit.key.clone(), object.clone()));
                }
            }
        }
        found.used_elsewhere.retain(|kind| wanted.contains(kind));
        Ok(found)
    }
}

/// Whether a unit is named after CRDs, or after the group of one of the `wanted` kinds.
fn is_likely_provider(unit: &UnitDefinition, wanted: &BTreeSet<ObjectKind>) -> bool {
    let groups = wanted.iter().filter_map(|(group, _)| group.split('.').next());
    groups.chain(["crd"]).any(|word| unit.key.name.contains(word))
}
