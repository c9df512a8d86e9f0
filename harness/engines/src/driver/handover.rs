//! The part of a GitOps engine that gives a repository's own unit objects to its driver.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use driftsim_core::{object::ObjectKey, recording::Oversight};

use super::{Attempt, Driver, Progresses};
use crate::{
    contract::ForcedPass,
    helm::Template,
    repository::{ChartUse, StepScope, UnitDefinition},
};

/// Which of a repository's units may start.
pub(crate) struct StartOrder {
    /// These units take objects over from others, and wait so that the others let go first.
    pub held: BTreeSet<ObjectKey>,
    /// A unit also waits for the units that declare what it needs.
    pub is_strict: bool,
    /// These units fail in the base of the change, so no Kustomization waits for them.
    pub not_awaited: BTreeSet<ObjectKey>,
    /// The progress of every unit at the last poll.
    pub last: Progresses,
}

/// Hands a repository's units to an engine's driver.
///
/// The user's own unit objects stay as their parents apply them. The controllers see a unit only once it is handed
/// over, which is what leaves units out and settles races.
pub(crate) trait Handover {
    type Driver: Driver;

    /// Sets the engine up as `scope` declares it, before any chart of that scope is rendered.
    fn prepare(&mut self, _scope: &StepScope) -> Result<()> {
        Ok(())
    }

    /// Returns the template that renders one of a unit's charts as the engine does.
    fn template(
        &self,
        driver: &Self::Driver,
        unit: &UnitDefinition,
        chart: &ChartUse,
        installs: bool,
    ) -> Result<Template>;

    /// Starts a step, in which each unit of `scope` is handed over once more.
    fn begin(&mut self, driver: &mut Self::Driver, scope: &Arc<StepScope>) -> Result<()>;

    /// Asks for another pass over every unit but those of `except`.
    fn repeat(&mut self, driver: &mut Self::Driver, pass: ForcedPass, except: &BTreeSet<ObjectKey>) -> Result<()>;

    /// Hands over the units whose turn has come. Returns the progress of the units that the driver does not follow.
    fn advance(&mut self, driver: &mut Self::Driver, order: &StartOrder) -> Result<Progresses>;

    /// Has a failed unit tried again, as [`Driver::retry`] does.
    fn retry(&mut self, driver: &mut Self::Driver, unit: &ObjectKey, attempt: Attempt) -> Result<bool> {
        driver.retry(unit, attempt)
    }

    /// Returns the mistakes in a unit that the engine passes over without a complaint.
    fn oversights(&self, _unit: &ObjectKey) -> Vec<Oversight> {
        Vec::new()
    }
}
