//! Argo CD as an [`Engine`]: one driver, whose Applications come from the scenario or from a repository.

use anyhow::{Result, ensure};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, EngineSpec, Unit},
    recording::{ChartInfo, DriftPromise, EngineState, Outcome, Phase},
};

use super::{
    repository_run::{RepositoryRun, StepScopes},
    unit_loader::UnitLoader,
};
use crate::{
    argocd::{ApplicationDriver, ScenarioApplications, units::ApplicationCopies},
    contract::{Context, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal},
};

struct ArgoCd {
    driver: ApplicationDriver,
    applications: Applications,
    context: Context,
}

/// Where the Applications come from.
enum Applications {
    /// driftsim writes one for each release of the scenario.
    Scenario(Box<ScenarioApplications>),
    Repository(Box<RepositoryRun<ApplicationCopies>>),
}

/// Starts Argo CD for a repository with these `scopes`, or else for the scenario's releases.
pub(super) fn start(context: Context, loader: &UnitLoader, scopes: Option<StepScopes>) -> Result<Box<dyn Engine>> {
    let (driver, applications) = match scopes {
        None => {
            let releases = ScenarioApplications::new(context.clone())?;
            let driver = ApplicationDriver::start(&context, releases.launch())?;
            (driver, Applications::Scenario(releases.into()))
        }
        Some(scopes) => {
            let (gateway, _) = loader.tools()?;
            let copies = ApplicationCopies::new(context.cluster.clone(), gateway, scopes[0].1.clone())?;
            let driver = ApplicationDriver::start(&context, copies.launch())?;
            (driver, Applications::Repository(RepositoryRun::new(context.cluster.clone(), scopes, copies).into()))
        }
    };
    Ok(Box::new(ArgoCd { driver, applications, context }))
}

impl Engine for ArgoCd {
    fn describe(&self) -> Description {
        let mut description = self.driver.describe();
        if let Applications::Repository(run) = &self.applications {
            description.simulated.extend(run.handover.simulated());
            description.simulated.extend(run.simulated.iter().cloned());
        }
        description
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        let is_repository = matches!(self.applications, Applications::Repository(_));
        ApplicationDriver::is_own(key) || (is_repository && ApplicationCopies::is_own(key))
    }

    fn sole_chart(&self, delivery: &Delivery) -> Option<ChartInfo> {
        let Applications::Repository(run) = &self.applications else { return None };
        run.sole_chart(delivery)
    }

    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        match &mut self.applications {
            Applications::Scenario(releases) => Ok(vec![releases.prepare(&self.driver, delivery)?]),
            Applications::Repository(run) => run.prepare(&self.driver, delivery),
        }
    }

    fn deliver(&mut self, delivery: &Delivery, interrupt: Option<HasBegun>) -> Result<Delivered> {
        match &mut self.applications {
            Applications::Scenario(releases) => releases.deliver(&mut self.driver, delivery, interrupt).map(Into::into),
            Applications::Repository(run) => {
                ensure!(interrupt.is_none(), "a repository cannot be interrupted");
                run.deliver(&mut self.driver, delivery)
            }
        }
    }

    fn remove(&mut self, unit: &Unit, removal: Removal) -> Result<Outcome> {
        match (&mut self.applications, removal) {
            (Applications::Scenario(releases), Removal::Uninstall) => releases.uninstall(&mut self.driver, unit),
            (Applications::Scenario(releases), Removal::Orphan) => releases.orphan(&mut self.driver, unit),
            (Applications::Repository(run), Removal::Uninstall) => run.uninstall(&mut self.driver),
            (Applications::Repository(_), Removal::Orphan) => {
                anyhow::bail!("no other engine can take a repository over")
            }
        }
    }

    fn move_to(&mut self, spec: &EngineSpec) -> Result<bool> {
        self.context.engine = spec.clone();
        let launch = match &mut self.applications {
            Applications::Scenario(releases) => {
                releases.note_move();
                releases.launch()
            }
            Applications::Repository(run) => {
                run.has_moved = true;
                run.handover.note_move(&self.driver);
                run.handover.launch()
            }
        };
        self.driver.move_to(&self.context, launch)?;
        Ok(true)
    }

    fn reconcile(&mut self, units: &[&Unit], pass: ForcedPass) -> Result<Vec<EngineState>> {
        let run = match &mut self.applications {
            Applications::Scenario(releases) => return releases.reconcile(&mut self.driver, units, pass),
            Applications::Repository(run) => run,
        };
        let Some(unit) = units.first() else { return Ok(Vec::new()) };
        let Some(mut state) = run.reconcile(&mut self.driver, unit, pass)? else { return Ok(Vec::new()) };
        state.differing = self.driver.differing();
        state.differing.retain(|key| !self.is_own(key));
        if state.phase == Phase::Settled && !state.differing.is_empty() {
            state.phase = Phase::Differs;
            state.summary = "OutOfSync".into();
        }
        Ok(vec![state])
    }

    fn drift_promise(&self, unit: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        let application = match &self.applications {
            Applications::Scenario(_) => self.driver.application_named(&unit.name),
            Applications::Repository(_) => self.driver.application_managing(&object.key()),
        };
        self.driver.drift_promise(application, object, fields)
    }
}
