//! Flux as an [`Engine`]: one driver, whose HelmReleases come from the scenario or from a repository.

use anyhow::{Result, bail, ensure};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, EngineSpec, Unit},
    recording::{ChartInfo, DriftPromise, EngineState, Outcome},
};

use super::{
    repository_run::{RepositoryRun, StepScopes},
    unit_loader::UnitLoader,
};
use crate::{
    contract::{Context, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal},
    flux::{ReleaseDriver, ScenarioReleases, units::FluxHandover},
};

struct Flux {
    units: FluxUnits,
    driver: ReleaseDriver,
}

/// Where Flux's units come from.
enum FluxUnits {
    /// driftsim writes a HelmRelease for each release of the scenario.
    Scenario(Box<ScenarioReleases>),
    Repository(Box<RepositoryRun<FluxHandover>>),
}

/// Starts Flux for a repository with these `scopes`, or else for the scenario's releases.
pub(super) fn start(context: Context, loader: &UnitLoader, scopes: Option<StepScopes>) -> Result<Box<dyn Engine>> {
    let Some(scopes) = scopes else {
        let driver = ReleaseDriver::start(&context, None)?;
        return Ok(Box::new(Flux { units: FluxUnits::Scenario(ScenarioReleases::new(context).into()), driver }));
    };
    let (_, builder) = loader.tools()?;
    let (handover, driver) = FluxHandover::start(&context, builder, scopes[0].1.clone())?;
    let run = RepositoryRun::new(context.cluster, scopes, handover);
    Ok(Box::new(Flux { units: FluxUnits::Repository(run.into()), driver }))
}

impl Engine for Flux {
    fn describe(&self) -> Description {
        let mut description = self.driver.describe();
        match &self.units {
            FluxUnits::Scenario(releases) => {
                description.remarks.splice(..0, releases.remarks.iter().cloned());
            }
            FluxUnits::Repository(run) => {
                description.simulated.extend(run.handover.simulated());
                description.simulated.extend(run.simulated.iter().cloned());
            }
        }
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        let is_units_own = match &self.units {
            FluxUnits::Scenario(releases) => releases.is_own(key),
            FluxUnits::Repository(_) => FluxHandover::is_own(key),
        };
        is_units_own || self.driver.is_own(key)
    }

    fn sole_chart(&self, delivery: &Delivery) -> Option<ChartInfo> {
        let FluxUnits::Repository(run) = &self.units else { return None };
        run.sole_chart(delivery)
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        match &mut self.units {
            FluxUnits::Scenario(releases) => Ok(vec![releases.prepare(&self.driver, delivery)?]),
            FluxUnits::Repository(run) => run.prepare(&self.driver, delivery),
        }
    }

    fn deliver(&mut self, delivery: &Delivery, interrupt: Option<HasBegun>) -> Result<Delivered> {
        match &mut self.units {
            FluxUnits::Scenario(releases) => releases.deliver(&mut self.driver, delivery, interrupt).map(Into::into),
            FluxUnits::Repository(run) => {
                ensure!(interrupt.is_none(), "a repository cannot be interrupted");
                run.deliver(&mut self.driver, delivery)
            }
        }
    }

    fn remove(&mut self, unit: &Unit, removal: Removal) -> Result<Outcome> {
        match (&mut self.units, removal) {
            (FluxUnits::Scenario(releases), _) => releases.remove(&mut self.driver, unit, removal),
            (FluxUnits::Repository(run), Removal::Uninstall) => run.uninstall(&mut self.driver),
            (FluxUnits::Repository(_), Removal::Orphan) => bail!("no other engine can take a repository over"),
        }
    }

    /// A scenario's releases are forced through an upgrade after a move. A repository's are left as Flux leaves them.
    fn move_to(&mut self, _: &EngineSpec) -> Result<bool> {
        let FluxUnits::Scenario(releases) = &mut self.units else { return Ok(false) };
        releases.note_move();
        Ok(true)
    }

    fn reconcile(&mut self, units: &[&Unit], pass: ForcedPass) -> Result<Vec<EngineState>> {
        let run = match &mut self.units {
            FluxUnits::Scenario(releases) => return releases.reconcile(&mut self.driver, units),
            FluxUnits::Repository(run) => run,
        };
        let Some(unit) = units.first() else { return Ok(Vec::new()) };
        let Some(mut state) = run.reconcile(&mut self.driver, unit, pass)? else { return Ok(Vec::new()) };
        state.differing = self.driver.differing()?;
        Ok(vec![state])
    }

    fn drift_promise(&self, unit: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        match &self.units {
            FluxUnits::Scenario(_) => self.driver.drift_promise(&ScenarioReleases::key_of(unit), object, fields),
            FluxUnits::Repository(_) => FluxHandover::drift_promise(&self.driver, object, fields),
        }
    }
}
