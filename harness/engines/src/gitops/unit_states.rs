//! The state of each unit of a repository when a step has ended.

use std::collections::BTreeSet;

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{LOST_DEPENDENCY, Oversight, UnitState, UnitStatus, unit_name},
};

use super::{blind_spots::MADE_BY_A_CHART, deployers};
use crate::{
    driver::{Progresses, UnitProgress},
    repository::{Problem, StepScope, bootstrap_key, is_unit, key_of},
};

/// All that is known of the units at the end of a step.
pub(super) struct StepEnd<'a> {
    pub scope: &'a StepScope,
    pub previous: Option<&'a StepScope>,
    /// Returns the mistakes in a unit that the engine has passed over.
    pub oversights: &'a dyn Fn(&ObjectKey) -> Vec<Oversight>,
    pub progresses: &'a Progresses,
    /// The units that did not come up in the base.
    pub failing_in_base: &'a BTreeSet<ObjectKey>,
    /// Whether the cluster has this unit's own object.
    pub is_live: &'a dyn Fn(&ObjectKey) -> bool,
}

impl StepEnd<'_> {
    /// Returns the state of every unit that this step or the last knows. Units that only wait for another come last.
    pub fn unit_states(&self) -> Vec<UnitState> {
        let earlier =
            self.previous.into_iter().flat_map(|previous| previous.running.keys().chain(previous.problems.keys()));
        let known = self.scope.unit_graph.units.keys().chain(earlier).chain(self.progresses.keys()).cloned();
        let made = self.scope.objects().chain(self.earlier_objects()).map(key_of).filter(is_unit);
        let units: BTreeSet<ObjectKey> = known.chain(made).collect();
        let mut states = Vec::from_iter(units.iter().map(|unit| self.state_of(unit)).chain(self.deployers()));
        states.retain(|state| {
            state.unit != bootstrap_key() || state.status != UnitStatus::Ready || !state.oversights.is_empty()
        });
        states.sort_by_key(|state| matches!(self.progresses.get(&state.unit), Some(UnitProgress::Waiting(_))));
        states
    }

    fn state_of(&self, unit: &ObjectKey) -> UnitState {
        let is_declared = self.scope.unit_graph.units.contains_key(unit);
        let was_declared = self.previous.is_some_and(|previous| previous.unit_graph.units.contains_key(unit));
        let was_built = self.previous.is_some_and(|previous| previous.running.contains_key(unit));
        let failed = if self.failing_in_base.contains(unit) { UnitStatus::FailsInBase } else { UnitStatus::Failed };
        let (status, reason) =
            match (self.progresses.get(unit).map(UnitProgress::reason), self.scope.problems.get(unit)) {
                _ if let Some(lost) = self.lost_dependency(unit) => (
                    UnitStatus::Failed,
                    format!("it depends on {}{LOST_DEPENDENCY}so it is never reconciled again", unit_name(lost)),
                ),
                (Some(Some(why)), _) => (failed, why),
                // Whatever kept it down in the base, it could be built there.
                (_, Some(Problem::Broken(why) | Problem::Missing(why))) if was_built => {
                    (UnitStatus::Failed, why.clone())
                }
                (_, Some(Problem::Broken(why) | Problem::Missing(why))) => (failed, why.clone()),
                (_, Some(Problem::Unavailable(why))) => (UnitStatus::NotLoaded, why.clone()),
                (_, Some(Problem::Suspended)) => (UnitStatus::LeftOut, "suspended".into()),
                (Some(None), _) if let Some(why) = self.missing_in_base(unit) => (
                    UnitStatus::NotLoaded,
                    format!("it was installed but not upgraded, because its version in the base cannot be had: {why}"),
                ),
                (Some(None), _) => (UnitStatus::Ready, String::new()),
                _ if is_declared => (UnitStatus::LeftOut, "not reached by the change".into()),
                _ => match self.previous.filter(|_| was_declared) {
                    Some(previous) => self.of_removed(previous, unit),
                    None => (UnitStatus::NotLoaded, MADE_BY_A_CHART.into()),
                },
            };
        let changed =
            if is_declared { self.scope.changed.contains(unit) } else { was_declared || self.is_remade(unit) };
        let mut oversights = (self.oversights)(unit);
        oversights.extend(self.scope.oversights.get(unit).into_iter().flatten().cloned());
        UnitState { unit: unit.clone(), status, changed, reason, oversights }
    }

    /// Returns why the chart or revision that the base names for this unit was not found. A cluster goes on running a version
    /// that its repository has withdrawn, so an install of the new one says nothing of the upgrade.
    fn missing_in_base(&self, unit: &ObjectKey) -> Option<&str> {
        match self.previous?.problems.get(unit)? {
            Problem::Missing(why) if self.failing_in_base.contains(unit) => Some(why),
            _ => None,
        }
    }

    /// Returns a unit that this one waits for and that the step has deleted. That is a fault of the change whatever else keeps the unit down.
    fn lost_dependency(&self, unit: &ObjectKey) -> Option<&ObjectKey> {
        let previous = self.previous?;
        let units = &self.scope.unit_graph.units;
        let is_meant_to_run = match self.scope.problems.get(unit) {
            Some(problem) => *problem != Problem::Suspended,
            None => self.scope.running.contains_key(unit),
        };
        let is_lost = |other: &&ObjectKey| {
            // Without its parent, it was never there to be deleted.
            let was_there = previous
                .parent(other)
                .is_some_and(|parent| previous.running.contains_key(parent) && !self.failing_in_base.contains(parent));
            was_there && !units.contains_key(other) && !(self.is_live)(other)
        };
        units.get(unit).filter(|_| is_meant_to_run)?.depends_on.iter().find(is_lost)
    }

    /// Returns the status, and its reason, of a unit that the step no longer declares.
    fn of_removed(&self, previous: &StepScope, unit: &ObjectKey) -> (UnitStatus, String) {
        let unknown = |why: &str| {
            (UnitStatus::NotLoaded, format!("the change removes it, and what goes with it is unknown: {why}"))
        };
        match previous.problems.get(unit) {
            Some(Problem::Suspended) => (UnitStatus::LeftOut, "suspended".into()),
            _ if (self.is_live)(unit) => (UnitStatus::LeftOut, "no longer declared, but not pruned".into()),
            _ if leaves_its_objects(&previous.unit_graph.units[unit].object) => (UnitStatus::Removed, String::new()),
            Some(problem) => unknown(&problem.to_string()),
            None if self.failing_in_base.contains(unit) => unknown("it does not come up in the base"),
            None => (UnitStatus::Removed, String::new()),
        }
    }

    /// Whether a chart has made, changed or removed a unit in this step. No unit graph knows such a unit.
    fn is_remade(&self, unit: &ObjectKey) -> bool {
        let spec_in = |scope: &StepScope| {
            scope.objects().find(|object| key_of(object) == *unit).map(|object| object["spec"].clone())
        };
        self.previous.map_or(self.scope.is_under_test, |previous| spec_in(previous) != spec_in(self.scope))
    }

    /// Returns the objects that the step before delivered. A unit that has stopped running has not let go of its objects, so it is left out.
    fn earlier_objects(&self) -> impl Iterator<Item = &Object> {
        let ran = self.previous.into_iter().flat_map(|previous| &previous.running);
        ran.filter(|(unit, _)| !self.scope.problems.contains_key(unit)).flat_map(|(_, content)| content.all())
    }

    /// Returns a state for each object from which a controller that does not run would deploy further objects.
    fn deployers(&self) -> Vec<UnitState> {
        let now = deployers::inputs(self.scope.objects());
        let before = self.previous.map(|_| deployers::inputs(self.earlier_objects()));
        let keys: BTreeSet<&ObjectKey> = now.keys().chain(before.iter().flat_map(|before| before.keys())).collect();
        let state = |key: &ObjectKey| {
            let is_new = self.scope.is_under_test && !deployers::is_bootstrap(key);
            let changed = before.as_ref().map_or(is_new, |before| before.get(key) != now.get(key));
            let reason = deployers::REASON.into();
            UnitState { unit: key.clone(), status: UnitStatus::NotLoaded, changed, reason, oversights: Vec::new() }
        };
        // An object counts as expanded only if it is so in every state that has it.
        let is_expanded = |key: &&ObjectKey| {
            let graphs = self.previous.into_iter().chain([self.scope]).map(|scope| &scope.unit_graph);
            let mut holding = graphs.filter(|unit_graph| unit_graph.declared.contains_key(key)).peekable();
            holding.peek().is_some() && holding.all(|unit_graph| unit_graph.expanded.contains_key(key))
        };
        keys.into_iter().filter(|key| !is_expanded(key)).map(state).collect()
    }
}

/// Whether its engine deletes nothing when the unit itself is deleted.
fn leaves_its_objects(unit: &Object) -> bool {
    let spec = &unit["spec"];
    match (unit.kind(), spec["deletionPolicy"].as_str()) {
        ("Kustomization", None | Some("MirrorPrune")) => spec["prune"] != true,
        ("Kustomization", Some(policy)) => policy == "Orphan",
        _ => false,
    }
}
