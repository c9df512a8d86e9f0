//! One convergence of a repository: its bootstrap, the handover of its units and the engine's driver, seen as one driver.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::{object::ObjectKey, recording::unit_name};

use super::prerequisites;
use crate::{
    driver::{Attempt, Driver, DriverWaits, Handover, Progresses, Retry, StartOrder, UnitProgress},
    repository::{StepScope, bootstrap_key},
};

/// Whether a convergence begins as a person does, by applying the bootstrap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bootstrap {
    Apply,
    /// The bootstrap stays as it is, and the units that have failed so far are not tried again.
    Keep,
}

/// The units of one step, on their way from the repository through the handover to the engine's driver.
pub(super) struct RepositoryStep<'a, H: Handover> {
    pub cluster: &'a Cluster,
    pub driver: &'a mut H::Driver,
    pub handover: &'a mut H,
    pub scope: &'a StepScope,
    pub previous: Option<&'a StepScope>,
    pub order: StartOrder,
    /// How the last application of the bootstrap ended.
    pub bootstrap: UnitProgress,
    /// These units failed in an earlier convergence, and get no further try.
    pub given_up: BTreeSet<ObjectKey>,
}

impl<H: Handover> RepositoryStep<'_, H> {
    pub fn apply_bootstrap(&mut self) -> Result<()> {
        let refusal = prerequisites::apply_bootstrap(self.cluster, self.scope, self.previous)?;
        self.bootstrap = refusal.map_or(UnitProgress::Ready, |why| UnitProgress::Failed(why, Retry::Later));
        Ok(())
    }
}

impl<H: Handover> Driver for RepositoryStep<'_, H> {
    fn poll(&mut self) -> Result<Progresses> {
        self.order.last.insert(bootstrap_key(), self.bootstrap.clone());
        let not_followed = self.handover.advance(self.driver, &self.order)?;
        let mut progresses = self.driver.poll()?;
        progresses.extend(not_followed);
        progresses.insert(bootstrap_key(), self.bootstrap.clone());
        for unit in self.scope.running.keys() {
            progresses.entry(unit.clone()).or_insert_with(|| {
                let parent = self.scope.parent(unit).map(unit_name).unwrap_or_default();
                UnitProgress::Waiting(format!("{parent} has not created it"))
            });
        }
        self.order.last = progresses.clone();
        Ok(progresses)
    }

    fn retry(&mut self, unit: &ObjectKey, attempt: Attempt) -> Result<bool> {
        if self.given_up.contains(unit) {
            return Ok(false);
        }
        if *unit != bootstrap_key() {
            return self.handover.retry(self.driver, unit, attempt);
        }
        // A person who has met the same refusal twice does not apply the bootstrap a third time.
        if attempt == Attempt::Another {
            self.apply_bootstrap()?;
        }
        Ok(attempt == Attempt::Another)
    }

    fn look_again(&mut self, attempt: Attempt) -> Result<()> {
        self.driver.look_again(attempt)
    }

    fn release_held_units(&mut self) -> bool {
        self.order.held.clear();
        std::mem::take(&mut self.order.is_strict)
    }

    fn waits(&self) -> DriverWaits {
        self.driver.waits()
    }

    fn last_seen(&self, unit: &ObjectKey) -> Option<String> {
        self.driver.last_seen(unit)
    }
}
