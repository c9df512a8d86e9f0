//! Which units of a repository one step runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Oversight,
};

use super::{
    definition::{Content, Problem},
    unit_graph::UnitGraph,
};

/// The part of a repository that one step delivers.
#[derive(Clone)]
pub struct StepScope {
    /// All units of the state that the step delivers, running or not.
    pub unit_graph: Arc<UnitGraph>,
    /// The units that run, with what each delivers. The bootstrap is among them.
    pub running: BTreeMap<ObjectKey, Arc<Content>>,
    /// The units that were meant to run and cannot, each with the reason.
    pub problems: BTreeMap<ObjectKey, Problem>,
    /// The units, running or not, that deliver something different in this step than in the one before.
    pub changed: BTreeSet<ObjectKey>,
    /// What the step breaks among the names that units share, by the unit that is harmed. That unit need not run.
    pub oversights: BTreeMap<ObjectKey, Vec<Oversight>>,
    /// The CRDs of units that do not run, for those that do.
    pub borrowed: Vec<Object>,
    /// The custom kinds, each with its group, that have no CRD in the repository and that a unit which does not run uses too.
    pub known_kinds: BTreeSet<(String, String)>,
    /// The step is its trial's only one and names no units, so all that the repository holds is new in it.
    pub is_under_test: bool,
}

impl StepScope {
    /// Every object that the running units deliver.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.running.values().flat_map(|content| content.all())
    }

    /// The running units that `unit` waits for through `dependsOn`: directly, or through units that do not run.
    pub fn running_dependencies(&self, unit: &ObjectKey) -> Vec<&ObjectKey> {
        let named_by = |unit: &ObjectKey| self.unit_graph.units.get(unit).into_iter().flat_map(|unit| &unit.depends_on);
        let mut found = Vec::from_iter(named_by(unit));
        let mut next = 0;
        while let Some(dependency) = found.get(next) {
            if !self.running.contains_key(dependency) {
                let further = Vec::from_iter(named_by(dependency).filter(|key| !found.contains(key)));
                found.extend(further);
            }
            next += 1;
        }
        found.retain(|dependency| self.running.contains_key(dependency));
        found
    }

    /// The unit that declares `unit`.
    pub fn parent(&self, unit: &ObjectKey) -> Option<&ObjectKey> {
        self.unit_graph.units.get(unit)?.parent.as_ref()
    }
}
