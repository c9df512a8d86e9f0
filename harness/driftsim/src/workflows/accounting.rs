//! Says of each changed unit and file of a repository whether a trial has tested it.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    object::ObjectKey,
    recording::{StepRole, UnitState, UnitStatus, unit_name},
    report::{Account, Changed, Coverage, StepOutcome, TrialReport},
};
use driftsim_engines::{ChangedFile, UnitGraph, bootstrap_key};
use driftsim_host::sources::Tree;

/// How far something was tested, and why.
pub(super) type CoverageEntry = (Coverage, String);

/// How far each changed unit was tested, as the trials left it.
#[derive(Default)]
pub(super) struct Ledger {
    units: BTreeMap<ObjectKey, CoverageEntry>,
}

impl Ledger {
    /// Reads the states of the `changed` units from `trials`, at the step that delivers the change, which has `role`.
    pub fn new<'a>(
        changed: &BTreeSet<ObjectKey>,
        trials: impl IntoIterator<Item = &'a TrialReport>,
        role: StepRole,
    ) -> Self {
        let mut units: BTreeMap<ObjectKey, CoverageEntry> = BTreeMap::new();
        let steps = trials
            .into_iter()
            .flat_map(|trial| &trial.steps)
            .filter(|own| own.role == role && own.outcome != StepOutcome::Skipped);
        let mut has_run = false;
        for step in steps {
            has_run = true;
            for state in step.units.iter().filter(|state| state.changed) {
                let entry = entry_of(state);
                if units.get(&state.unit).is_none_or(|(worst, _)| *worst < entry.0) {
                    units.insert(state.unit.clone(), entry);
                }
            }
        }
        for unit in changed {
            // A bootstrap that is applied without a fault has no state.
            units.entry(unit.clone()).or_insert_with(|| match has_run && *unit == bootstrap_key() {
                true => (Coverage::Tested, "a trial applied the bootstrap".into()),
                false => (Coverage::Untested, "its trial ended before the change was delivered".into()),
            });
        }
        Self { units }
    }

    /// The entry of the least tested unit.
    pub fn worst(&self) -> Option<CoverageEntry> {
        self.units.values().max_by_key(|(status, _)| *status).cloned()
    }

    /// The report's account of each changed unit.
    pub fn accounts(&self) -> impl Iterator<Item = Account> {
        let units = self.units.iter().filter(|(unit, _)| **unit != bootstrap_key());
        units.map(|(unit, entry)| account(Changed::Unit(unit_name(unit)), entry.clone()))
    }

    /// How far a changed file was tested, or `None` if no unit reads it and none could. `before` is the base, and `new`
    /// the working tree's unit graph.
    pub fn entry_for(&self, file: &ChangedFile, before: &Tree, new: &UnitGraph) -> Option<CoverageEntry> {
        let texts = || [before, &new.origin.tree].into_iter().filter_map(|tree| tree.text(&file.path));
        let is_declared_in_it =
            |unit: &ObjectKey| texts().any(|text| text.contains(&unit.kind) && text.contains(&unit.name));
        let has_an_effect = file.readers.iter().any(|reader| self.units.contains_key(reader));
        let concerns = |unit: &ObjectKey, status: Coverage| {
            file.readers.contains(unit) || (has_an_effect && status == Coverage::Untested && is_declared_in_it(unit))
        };
        let own =
            self.units.iter().filter(|(unit, (status, _))| concerns(unit, *status)).map(|(_, entry)| entry.clone());
        let doubt = file.doubt.clone().map(|why| (Coverage::Untested, why));
        // Of equals the last one counts, and what a trial has found says more than a doubt.
        doubt.into_iter().chain(own).max_by_key(|(status, _)| *status).or_else(|| {
            let reader = file.readers.iter().max_by_key(|reader| **reader != bootstrap_key())?;
            let mut line = [reader].into_iter().chain(new.ancestors(reader));
            let reason = match line.find(|unit| new.units.get(unit).is_some_and(|definition| definition.is_suspended)) {
                Some(suspended) => format!("{} is suspended", unit_name(suspended)),
                None => format!("{} delivers the same as before", unit_name(reader)),
            };
            Some((Coverage::DeploysNothing, reason))
        })
    }
}

/// How far a unit counts as tested when a step leaves it in this state.
fn entry_of(state: &UnitState) -> CoverageEntry {
    let name = unit_name(&state.unit);
    match state.status {
        UnitStatus::Ready | UnitStatus::Failed => (Coverage::Tested, format!("a trial delivered {name}")),
        UnitStatus::Removed => (Coverage::Tested, format!("a trial removed {name}")),
        UnitStatus::LeftOut => (Coverage::DeploysNothing, format!("{name} is {}", state.reason)),
        UnitStatus::FailsInBase => (Coverage::Untested, format!("{name} fails with and without the change")),
        UnitStatus::NotLoaded => (Coverage::Untested, format!("{name} did not run: {}", state.reason)),
    }
}

/// The report's account of one changed file or unit.
pub(super) fn account(subject: Changed, (status, reason): CoverageEntry) -> Account {
    Account { subject, status, reason }
}
