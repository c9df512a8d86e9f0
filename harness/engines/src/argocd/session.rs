//! The engine's state over one trial, and the course of a delivery.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use driftsim_cluster::STAND_IN;
use driftsim_core::{
    object::Object,
    plan::{Delivery, Unit},
    recording::{Outcome, Simulated, StepKind},
};
use driftsim_host::process::Network;
use serde_json::Value;

use super::{
    application,
    instance::Instance,
    launch::Launch,
    repository::{ReleaseRepository, find_git},
    settings,
    source::{ApplicationSource, RenderTools},
    status::App,
    sync::Rest,
};
use crate::{Context, Description, Engine};

pub(super) struct ArgoCd {
    pub instance: Instance,
    pub context: Context,
    pub tools: RenderTools,
    git: PathBuf,
    pub description: Description,
    pub repositories: BTreeMap<String, ReleaseRepository>,
    pub installed: BTreeMap<String, Installed>,
    /// The `argocd-cm` keys that declare a kind healthy because its operator does not run.
    assumed_healthy: BTreeSet<String>,
}

pub(super) struct Installed {
    release: Unit,
    /// The start of the last operation that has been reported.
    reported: Value,
    /// The platform has moved since its last delivery.
    pub has_moved: bool,
}

pub(crate) fn start(context: Context) -> Result<Box<dyn Engine>> {
    let (instance, tools, description) = launch(&context)?.start(&context.cluster, &context.programs)?;
    let (repositories, installed, assumed_healthy) = Default::default();
    let git = find_git()?;
    Ok(Box::new(ArgoCd { instance, context, tools, git, description, repositories, installed, assumed_healthy }))
}

pub(super) fn launch(context: &Context) -> Result<Launch<'_>> {
    let first = context.plan.deliveries().next();
    let config = first.into_iter().flat_map(|delivery| settings::config_of(&delivery.unit.settings.argocd)).collect();
    let mut folders = context.plan.manifests.keys().map(|dir| context.sources.manifests(dir));
    let needs_kustomize = folders.any(|folder| folder.is_ok_and(|folder| folder.kustomization().is_some()));
    // A scenario's kustomization may download nothing, and its git repositories are folders.
    let network = if needs_kustomize { Network::closed() } else { context.unit_loader.network()? };
    let network = network.with("GIT_ALLOW_PROTOCOL", "file");
    Ok(Launch { version: context.engine.argocd.as_deref(), config, needs_kustomize, network, spool: None })
}

impl ArgoCd {
    /// How long a standstill in a settled cluster must last to be final. A real controller takes its own time.
    pub fn patience(&self) -> Duration {
        let controllers = &self.context.plan.file.scenario.controllers;
        Duration::from_secs(if controllers.iter().any(|controller| controller.executes()) { 30 } else { 3 })
    }

    /// Leaves the controller running, with the settings of all installed releases and those of `release` last.
    fn configure(&mut self, release: &Unit) -> Result<()> {
        let mut config = settings::default_config(&self.tools.argocd_version);
        config.extend(self.assumed_healthy.iter().map(|key| (key.clone(), r#"return {status = "Healthy"}"#.into())));
        let others = self.installed.values().map(|other| &other.release).filter(|other| other.name != release.name);
        config.extend(others.chain([release]).flat_map(|release| settings::config_of(&release.settings.argocd)));
        self.instance.configure(config)
    }

    /// Commits a delivery and points the Application at it.
    pub fn submit(&mut self, delivery: &Delivery) -> Result<App> {
        let release = &delivery.unit;
        let name = &delivery.unit.name;
        self.configure(release)?;
        if let Some(app) = self.instance.get(name)? {
            if app.0.is_terminating() {
                return Ok(app);
            }
            // Argo CD looks at no new commit while a sync runs.
            let (Rest::Idle(app) | Rest::Stuck(app, _)) = self.instance.finish_operation(app, self.patience())?;
            self.terminate(&app, &format!("step `{}`", delivery.step))?;
        }
        let repository = match self.repositories.entry(name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let dir = self.context.cluster.workspace().dir(&format!("argocd/git/{name}.git"))?;
                entry.insert(ReleaseRepository::create(&self.git, dir)?)
            }
        };
        let sources = ApplicationSource::all_of(delivery, &self.context.sources)?;
        let message = delivery.restores.as_ref().map_or(delivery.step.clone(), |step| format!("Revert to {step}"));
        let revision = repository.commit(&message, &sources)?;
        let url = repository.url();
        let installed = Installed { release: release.clone(), reported: Value::Null, has_moved: false };
        // Argo CD calls objects synced that it does not track yet, after a handover or a change of the tracking method.
        let by_hand = match self.installed.insert(name.clone(), installed) {
            Some(last) => last.has_moved,
            None => delivery.kind != StepKind::Install,
        };
        self.instance.refresh(name, |app| application::declare(app, release, &sources, (&url, &revision), by_hand))
    }

    pub fn terminate(&mut self, app: &App, before: &str) -> Result<()> {
        if app.is_operating() {
            let name = app.0.name();
            let remark =
                format!("A sync of {name} would have blocked {before}, and was terminated as a person would have to.");
            self.description.remarks.push(remark);
            self.instance.terminate(app)?;
        }
        Ok(())
    }

    /// Follows a refresh, past a wait for an operator that does not run and past a passing failure to compare.
    pub fn follow(&mut self, release: &Unit, asked: &App) -> Result<Rest> {
        let mut rest = self.instance.follow(asked, self.patience())?;
        let mut compared_again = false;
        loop {
            match &rest {
                Rest::Stuck(app, _) if self.assume_health(app) => self.configure(release)?,
                Rest::Idle(app) if app.comparison_error().is_some() && !compared_again => {
                    self.context.cluster.settle()?;
                    compared_again = true;
                }
                _ => return Ok(rest),
            }
            let asked = self.instance.edit(&release.name, application::request_refresh)?;
            rest = self.instance.follow(&asked, self.patience())?;
        }
    }

    /// Before a PostSync hook Argo CD waits for every object's health, which a custom resource cannot reach without its operator.
    /// That is the simulation's doing, unless the chart's own sync waves wait for a kind that is no stand-in.
    /// Returns whether anything new was assumed.
    fn assume_health(&mut self, app: &App) -> bool {
        let before = self.assumed_healthy.len();
        let crds = self.context.cluster.mirror().of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        let waits_for_health = app.operation()["message"].as_str().is_some_and(|text| !text.contains("deletion of"));
        for key in app.awaited().filter(|_| waits_for_health) {
            let defines = |crd: &Object| {
                let may_assume = crd.label(STAND_IN).is_some() || !app.has_wave_after(&key);
                may_assume && crd["spec"]["group"] == key.group && crd["spec"]["names"]["kind"] == key.kind
            };
            let setting = settings::customization("health", &key);
            if crds.iter().any(defines)
                && !self.instance.config().contains_key(&setting)
                && self.assumed_healthy.insert(setting)
            {
                let detail = "no operator reports on this kind, so Argo CD was told that it is healthy and went on with its hooks";
                self.description.simulated.push(Simulated::new(format!("health of {}", key.kind), detail));
            }
        }
        self.assumed_healthy.len() > before
    }

    /// Takes a submitted delivery to its end.
    pub fn conclude(&mut self, release: &Unit, asked: &App) -> Result<Outcome> {
        if asked.0.is_terminating() {
            return Ok(Outcome::Failed { message: format!("{} is still being deleted", asked.0.key()) });
        }
        let mut rest = self.follow(release, asked)?;
        // A sync that adds CRDs changes what the chart is rendered for, so one self-heal may still belong to the delivery.
        if matches!(&rest, Rest::Idle(app) if app.is_out_of_sync() && !app.last_sync_failed())
            && release.settings.argocd.self_heals()
        {
            let asked = self.instance.refresh(&release.name, |_| ())?;
            rest = self.follow(release, &asked)?;
        }
        let (Rest::Idle(app) | Rest::Stuck(app, _)) = &rest;
        self.report(app);
        Ok(match rest {
            Rest::Stuck(_, message) => Outcome::Stalled { message },
            Rest::Idle(app) => app.failure().map_or(Outcome::Succeeded, |message| Outcome::Failed { message }),
        })
    }

    /// Whether the Application's last operation is new since the last call.
    pub fn report(&mut self, app: &App) -> bool {
        let started = &app.operation()["startedAt"];
        let installed = self.installed.get_mut(app.0.name());
        installed.is_some_and(|installed| std::mem::replace(&mut installed.reported, started.clone()) != *started)
    }
}
