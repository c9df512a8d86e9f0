//! The Applications that driftsim writes for a scenario's releases. Each points at a commit in a private git repository.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context as _, Result};
use driftsim_core::{
    plan::{Delivery, Unit},
    recording::{Actor, EngineState, Outcome, Phase, StepKind},
};
use driftsim_host::{
    clock::Wait,
    process::{Network, pause},
};
use serde_json::{Value, json};

use super::{
    application::{self, Commit},
    deletion::held_objects,
    driver::ApplicationDriver,
    launch::Launch,
    repository::{ReleaseRepository, find_git},
    settings,
    source::ApplicationSource,
    status::App,
    sync::SyncRequest,
};
use crate::{
    contract::{Context, ForcedPass, HasBegun, PreparedUnit},
    driver::{Retry, UnitProgress, UnitSet, converge},
    repository::key_of,
};

/// The scenario's releases under Argo CD.
pub(crate) struct ScenarioApplications {
    context: Context,
    git: PathBuf,
    /// Each release's git repository, which outlasts an uninstall.
    repositories: BTreeMap<String, ReleaseRepository>,
    installed: BTreeMap<String, InstalledApplication>,
}

/// A release that has an Application.
struct InstalledApplication {
    release: Unit,
    /// The start time of the last operation that an outcome or a pass has told of.
    reported_operation: Value,
    /// The platform has moved since the release's last delivery.
    has_moved: bool,
}

/// How a request about an Application ended.
struct SyncEnd {
    progress: UnitProgress,
    app: App,
}

impl ScenarioApplications {
    pub fn new(context: Context) -> Result<Self> {
        Ok(Self { context, git: find_git()?, repositories: BTreeMap::new(), installed: BTreeMap::new() })
    }

    /// Returns how to start Argo CD for these releases, with the settings of the first.
    pub fn launch(&self) -> Launch<'static> {
        let Context { plan, sources, network, .. } = &self.context;
        let first = plan.deliveries().take(1);
        let config = first.flat_map(|delivery| settings::config_of(&delivery.unit.settings.argocd)).collect();
        let mut folders = plan.manifests.keys().map(|dir| sources.manifests(dir));
        let needs_kustomize = folders.any(|folder| folder.is_ok_and(|folder| folder.kustomization().is_some()));
        // A scenario's kustomization may download nothing, and its git repositories are folders.
        let network = if needs_kustomize { Network::closed() } else { network.clone() };
        let network = network.with("GIT_ALLOW_PROTOCOL", "file");
        Launch { version: None, config, needs_kustomize, network, spool: None }
    }

    pub fn prepare(&self, driver: &ApplicationDriver, delivery: &Delivery) -> Result<PreparedUnit> {
        let sources = ApplicationSource::all_of(delivery, &self.context.sources)?;
        let builds = sources.iter().map(|source| source.build(delivery, driver.tools()));
        Ok(PreparedUnit::release(builds.collect::<Result<_>>()?))
    }

    pub fn deliver(
        &mut self,
        driver: &mut ApplicationDriver,
        delivery: &Delivery,
        interrupt: Option<HasBegun>,
    ) -> Result<Outcome> {
        self.configure(driver, &delivery.unit)?;
        if let Some(app) = driver.instance().get(&delivery.unit.name)? {
            if app.0.is_terminating() {
                return Ok(Outcome::Failed { message: format!("{} is still being deleted", app.0.key()) });
            }
            // Argo CD looks at no new commit while a sync runs.
            if app.is_operating() {
                let end = follow_to_end(driver, app, SyncRequest::default())?;
                terminate(driver, &end.app, &format!("step `{}`", delivery.step))?;
            }
        }
        let written = self.submit(driver, delivery)?;
        if let Some(has_begun) = interrupt
            && await_beginning(driver, &written, has_begun)?
        {
            driver.instance_mut().servers.kill_controller();
            return Ok(Outcome::Interrupted);
        }
        let end = follow_to_end(driver, written, SyncRequest { may_self_heal: true, ..SyncRequest::default() })?;
        self.take_new_operation(&end.app);
        Ok(match (trouble(driver, &end)?, end.progress) {
            (None, _) => Outcome::Succeeded,
            (Some(message), UnitProgress::Waiting(_)) => Outcome::Stalled { message },
            (Some(message), _) => Outcome::Failed { message },
        })
    }

    /// Leaves the controller running with the settings of all installed releases, and those of `release` last.
    fn configure(&self, driver: &mut ApplicationDriver, release: &Unit) -> Result<()> {
        let others = self.installed.values().map(|other| &other.release).filter(|other| other.name != release.name);
        driver.configure(others.chain([release]).flat_map(|unit| settings::config_of(&unit.settings.argocd)).collect())
    }

    /// Commits a delivery and points the release's Application at that commit.
    fn submit(&mut self, driver: &ApplicationDriver, delivery: &Delivery) -> Result<App> {
        let release = &delivery.unit;
        let repository = match self.repositories.entry(release.name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let dir = self.context.cluster.workspace().dir(&format!("argocd/git/{}.git", release.name))?;
                entry.insert(ReleaseRepository::create(&self.git, dir)?)
            }
        };
        let sources = ApplicationSource::all_of(delivery, &self.context.sources)?;
        let message = delivery.restores.as_ref().map_or(delivery.step.clone(), |step| format!("Revert to {step}"));
        let commit = Commit { revision: repository.commit(&message, &sources)?, url: repository.url() };
        let installed =
            InstalledApplication { release: release.clone(), reported_operation: Value::Null, has_moved: false };
        // Argo CD calls objects synced that it does not track yet, after a handover or a change of the tracking method.
        let syncs_by_hand = match self.installed.insert(release.name.clone(), installed) {
            Some(last) => last.has_moved,
            None => delivery.kind != StepKind::Install,
        };
        driver
            .instance()
            .refresh(&release.name, |app| application::declare(app, release, &sources, &commit, syncs_by_hand))
    }

    pub fn uninstall(&mut self, driver: &mut ApplicationDriver, release: &Unit) -> Result<Outcome> {
        // The settings stay as they are: under another tracking method, Argo CD would not find the release's objects.
        driver.instance_mut().start_controller()?;
        let Some(app) = driver.instance().try_edit(&release.name, |_| ())? else { return Ok(Outcome::Succeeded) };
        terminate(driver, &app, "its deletion")?;
        self.installed.remove(&release.name);
        driver.forget_all();
        driver.delete(key_of(&app.0), &app)?.with_context(|| format!("cannot delete {}", app.0.key()))?;
        Ok(match converge(&self.context.cluster, driver, UnitSet::Fixed)?.into_values().next() {
            Some(UnitProgress::Waiting(message)) => Outcome::Stalled { message },
            Some(UnitProgress::Failed(message, _)) => Outcome::Failed { message },
            _ => Outcome::Succeeded,
        })
    }

    /// Does what `argocd app delete --cascade=false` does.
    pub fn orphan(&mut self, driver: &mut ApplicationDriver, release: &Unit) -> Result<Outcome> {
        driver.instance_mut().servers.kill_controller();
        self.installed.remove(&release.name);
        let drop_finalizers = |app: &mut Value| app["metadata"]["finalizers"] = json!([]);
        if let Some(App(app)) = driver.instance().try_edit(&release.name, drop_finalizers)? {
            let _ = self.context.cluster.api(Actor::Harness).delete(&app.key())?;
        }
        Ok(Outcome::Succeeded)
    }

    /// Notes that the platform moves, so that each release's next delivery is an explicit sync.
    pub fn note_move(&mut self) {
        for installed in self.installed.values_mut() {
            installed.has_moved = true;
        }
    }

    /// Asks for a pass over all `releases` at once, and follows one after the other.
    pub fn reconcile(
        &mut self,
        driver: &mut ApplicationDriver,
        releases: &[&Unit],
        pass: ForcedPass,
    ) -> Result<Vec<EngineState>> {
        driver.instance_mut().start_controller()?;
        let mut requests = Vec::new();
        for release in releases {
            requests.push(self.ask_for_pass(driver, &release.name, pass)?);
        }
        requests.into_iter().map(|written| self.follow_pass(driver, written)).collect()
    }

    fn ask_for_pass(&mut self, driver: &ApplicationDriver, name: &str, pass: ForcedPass) -> Result<App> {
        let repository = self.repositories.get_mut(name).with_context(|| format!("{name} was never delivered"))?;
        if !pass.new_commit {
            return driver.instance().refresh(name, |_| ());
        }
        let revision = repository.commit_nothing()?;
        driver.instance().refresh(name, |app| application::point_at(app, &revision))
    }

    fn follow_pass(&mut self, driver: &mut ApplicationDriver, written: App) -> Result<EngineState> {
        let end = follow_to_end(driver, written.clone(), SyncRequest::default())?;
        let app = &end.app;
        // Two syncs can start within one second, but only the earlier one is backdated.
        let acted = self.take_new_operation(app) || written.is_operating() || app.operation() != written.operation();
        let phase = match end.progress {
            UnitProgress::Failed(..) if app.is_operating() => Phase::Retrying,
            UnitProgress::Failed(..) | UnitProgress::Waiting(_) => Phase::Failed,
            _ if acted => Phase::Acted,
            _ if app.is_out_of_sync() => Phase::Differs,
            _ => Phase::Settled,
        };
        let trouble = trouble(driver, &end)?.or(app.comparison_error().filter(|_| phase == Phase::Settled));
        let summary = std::iter::once(app.summary()).chain(trouble).collect::<Vec<_>>().join(": ");
        Ok(EngineState { unit: app.0.name().into(), phase, summary, differing: app.differing() })
    }

    /// Returns whether the Application has an operation that no earlier call has seen.
    fn take_new_operation(&mut self, app: &App) -> bool {
        let started = &app.operation()["startedAt"];
        let Some(installed) = self.installed.get_mut(app.0.name()) else { return false };
        let is_new = !started.is_null() && installed.reported_operation != *started;
        installed.reported_operation = started.clone();
        is_new
    }
}

/// Has the driver follow this one request, and no other, until nothing more can happen.
fn follow_to_end(driver: &mut ApplicationDriver, written: App, request: SyncRequest) -> Result<SyncEnd> {
    let unit = key_of(&written.0);
    let cluster = driver.instance().cluster.clone();
    driver.forget_all();
    driver.follow(unit.clone(), written, request);
    let progress = converge(&cluster, driver, UnitSet::Fixed)?.remove(&unit);
    let (progress, app) = progress.zip(driver.latest(&unit)).context("the driver has lost the Application")?;
    Ok(SyncEnd { progress, app })
}

/// Returns why a request did not succeed. A sync that waits gets a line for each object that it may be waiting for.
fn trouble(driver: &ApplicationDriver, end: &SyncEnd) -> Result<Option<String>> {
    let cluster = &driver.instance().cluster;
    Ok(match &end.progress {
        UnitProgress::Working | UnitProgress::Ready => None,
        UnitProgress::Failed(message, Retry::Endless) => Some(format!("{message}\nArgo CD retries without limit.")),
        UnitProgress::Failed(message, _) => Some(message.clone()),
        UnitProgress::Waiting(message) => {
            let mut lines = vec![message.clone()];
            lines.extend(cluster.settle()?.iter().map(|(key, state)| format!("{key}: {state}")));
            lines.extend(held_objects(&cluster.mirror().snapshot(), &end.app));
            Some(lines.join("\n"))
        }
    })
}

/// Returns `true` as soon as the delivery has begun to change the cluster, or `false` if Argo CD comes to rest first.
fn await_beginning(driver: &ApplicationDriver, written: &App, has_begun: HasBegun) -> Result<bool> {
    let instance = driver.instance();
    let deadline = instance.cluster.clock().start(Wait::ArgoCdAnswer);
    loop {
        let app = instance.latest(written);
        if (app.is_compared() && !app.is_operating()) || app.awaits_retry() || deadline.has_expired() {
            return Ok(false);
        }
        if has_begun() {
            return Ok(true);
        }
        instance.servers.ensure_running()?;
        pause(Duration::from_millis(1))?;
    }
}

/// Terminates a running sync that would block `next`, and says so in the report.
fn terminate(driver: &mut ApplicationDriver, app: &App, next: &str) -> Result<()> {
    if !app.is_operating() {
        return Ok(());
    }
    let name = app.0.name();
    driver.add_remark(format!(
        "A sync of {name} would have blocked {next}, and was terminated as a person would have to."
    ));
    driver.instance().terminate(app)
}
