//! What the trial runner asks of Argo CD.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    plan::{Delivery, EngineSpec, Unit},
    recording::{Actor, DriftPromise, EngineState, Outcome, Phase},
};
use driftsim_host::process::pause;
use serde_json::json;

use super::{
    application,
    instance::LIMIT,
    promise::promise,
    session::{ArgoCd, launch},
    settings,
    source::ApplicationSource,
    status::App,
    sync::Rest,
};
use crate::{Description, Engine, Pass, helm::Build};

impl Engine for ArgoCd {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn is_own(&self, key: &ObjectKey) -> bool {
        settings::is_own(key)
    }

    fn builds(&self, delivery: &Delivery) -> Result<Vec<Build>> {
        let sources = ApplicationSource::all_of(delivery, &self.context.sources)?;
        sources.iter().map(|source| source.build(delivery, &self.tools)).collect()
    }

    fn deliver(&mut self, delivery: &Delivery) -> Result<Outcome> {
        let asked = self.submit(delivery)?;
        self.conclude(&delivery.unit, &asked)
    }

    fn interrupt(&mut self, delivery: &Delivery, begun: &dyn Fn() -> bool) -> Result<Outcome> {
        let asked = self.submit(delivery)?;
        let deadline = Instant::now() + LIMIT;
        loop {
            let app = self.instance.latest(&asked);
            if (app.is_compared() && !app.is_operating()) || app.awaits_retry() || Instant::now() > deadline {
                return self.conclude(&delivery.unit, &asked);
            } else if begun() {
                self.instance.servers.kill_controller();
                return Ok(Outcome::Interrupted);
            }
            self.instance.servers.ensure_running()?;
            pause(Duration::from_millis(1))?;
        }
    }

    fn uninstall(&mut self, release: &Unit) -> Result<Outcome> {
        // The settings stay as they are: under another tracking method, Argo CD would not find the release's objects.
        self.instance.start_controller()?;
        let Some(app) = self.instance.try_edit(&release.name, |_| ())? else { return Ok(Outcome::Succeeded) };
        self.terminate(&app, "its deletion")?;
        self.installed.remove(&release.name);
        self.instance.delete(&app, self.patience())
    }

    fn move_to(&mut self, spec: &EngineSpec) -> Result<bool> {
        self.context.engine = spec.clone();
        self.installed.values_mut().for_each(|installed| installed.has_moved = true);
        let running = (&mut self.instance, &mut self.tools, &mut self.description);
        launch(&self.context)?.replace(running, &self.context.programs).map(|()| true)
    }

    /// What `argocd app delete --cascade=false` does.
    fn let_go(&mut self, unit: &Unit) -> Result<()> {
        self.instance.servers.kill_controller();
        self.installed.remove(&unit.name);
        if let Some(App(app)) = self.instance.try_edit(&unit.name, |app| app["metadata"]["finalizers"] = json!([]))? {
            let _ = self.context.cluster.api(Actor::Harness).delete(&app.key())?;
        }
        Ok(())
    }

    fn passes(&self) -> Vec<Pass> {
        [false, true, false].map(|new_commit| Pass { new_commit }).into()
    }

    fn reconcile(&mut self, units: &[&Unit], pass: Pass) -> Result<Vec<EngineState>> {
        self.instance.start_controller()?;
        let asked: Vec<App> = units.iter().map(|unit| self.ask_for(&unit.name, pass)).collect::<Result<_>>()?;
        units.iter().zip(asked).map(|(unit, asked)| self.follow_pass(unit, &asked)).collect()
    }

    fn drift_promise(&self, release: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
        let app = self.context.cluster.mirror().get(&application::key(&release.name)).map(App);
        match promise(&release.settings.argocd, self.instance.config(), object, fields) {
            (DriftPromise::Heal, _) if app.is_some_and(|app| app.is_operating() || app.failure().is_some()) => {
                (DriftPromise::Notice, "Argo CD does not self-heal until a sync has succeeded".into())
            }
            promised => promised,
        }
    }
}

impl ArgoCd {
    fn ask_for(&mut self, name: &str, pass: Pass) -> Result<App> {
        let repository = self.repositories.get_mut(name).with_context(|| format!("{name} was never delivered"))?;
        let revision = pass.new_commit.then(|| repository.commit_nothing()).transpose()?;
        self.instance.refresh(name, |app| revision.iter().for_each(|revision| application::point_at(app, revision)))
    }

    fn follow_pass(&mut self, unit: &Unit, asked: &App) -> Result<EngineState> {
        let rest = self.follow(unit, asked)?;
        let (Rest::Idle(app) | Rest::Stuck(app, _)) = &rest;
        // Two syncs can start within one second, but only the earlier one is backdated.
        let acted = self.report(app) || asked.is_operating() || app.operation() != asked.operation();
        let (phase, trouble) = match (&rest, app.failure()) {
            (Rest::Stuck(_, state), _) => (Phase::Failed, Some(state.clone())),
            (_, failure @ Some(_)) => (if app.is_operating() { Phase::Retrying } else { Phase::Failed }, failure),
            _ if acted => (Phase::Acted, None),
            _ if app.is_out_of_sync() => (Phase::Differs, None),
            _ => (Phase::Settled, app.comparison_error()),
        };
        let summary = std::iter::once(app.summary()).chain(trouble).collect::<Vec<_>>().join(": ");
        Ok(EngineState { unit: unit.name.clone(), phase, summary, differing: app.differing() })
    }
}
