use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use driftsim_core::object::{Object, ObjectKey};

use super::{
    definition::{Content, Problem},
    unit_graph::UnitGraph,
};

/// The part of a repository that one step delivers.
#[derive(Clone)]
pub struct StepScope {
    pub unit_graph: Arc<UnitGraph>,
    /// The bootstrap is among them.
    pub running: BTreeMap<ObjectKey, Arc<Content>>,
    /// Those that were meant to run and cannot.
    pub problems: BTreeMap<ObjectKey, Problem>,
    /// The units, running or not, that deliver something different in this step than in the one before.
    pub changed: BTreeSet<ObjectKey>,
    /// The CRDs of units that do not run, for those that do.
    pub borrowed: Vec<Object>,
    /// The step is its trial's only one and names no units, so all that the repository holds is new in it.
    pub is_under_test: bool,
}

impl StepScope {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.running.values().flat_map(|content| content.all())
    }

    pub fn parent(&self, unit: &ObjectKey) -> Option<&ObjectKey> {
        self.unit_graph.units.get(unit)?.parent.as_ref()
    }
}
