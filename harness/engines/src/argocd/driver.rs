//! Argo CD's one driver. It follows the Applications that it is given, whether a scenario or a repository defines them.

use std::collections::BTreeMap;

use anyhow::Result;
use driftsim_cluster::api::{Patch, Reply};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    recording::{Actor, DriftPromise},
};
use driftsim_host::clock::{Timer, Wait};
use serde_json::{Value, json};

use super::{
    application::{self, request_refresh, retry_now},
    deletion::Deletion,
    health::AssumedHealth,
    instance::{Instance, WRITE},
    launch::{Launch, RunningArgoCd},
    promise::promise,
    settings::{self, ArgoCdConfig, GROUP, NAMESPACE},
    source::RenderTools,
    status::App,
    sync::{SyncByHand, SyncRequest, SyncState, request_plain_sync},
};
use crate::{
    contract::{Context, Description},
    driver::{Attempt, Driver, DriverWaits, Progresses, UnitProgress},
};

/// Put in place of an operation's message. Argo CD overwrites it only at the end of a whole pass over the operation.
const ASKED: &str = "driftsim asked for another look";

/// A running Argo CD, and the syncs and deletions that are under way in it.
pub(crate) struct ApplicationDriver {
    argocd: RunningArgoCd,
    /// The keys of `argocd-cm` that the user sets.
    user_config: ArgoCdConfig,
    health: AssumedHealth,
    syncs: BTreeMap<ObjectKey, FollowedSync>,
    deletions: BTreeMap<ObjectKey, Deletion>,
    /// How long a waiting sync is given in a quiet cluster. A real controller takes its own time.
    standstill: Wait,
}

/// A request about one Application.
struct FollowedSync {
    /// The Application after driftsim's latest write. No older state counts.
    written: App,
    request: SyncRequest,
    /// Runs since Argo CD was last made to read the schemas.
    since_schema_read: Option<Timer>,
}

impl ApplicationDriver {
    pub fn start(context: &Context, launch: Launch) -> Result<Self> {
        let user_config = launch.config.clone();
        let launch = Launch { version: context.engine.argocd.as_deref(), ..launch };
        let has_real_controller = context.plan.file.scenario.controllers.iter().any(|controller| controller.executes());
        Ok(Self {
            argocd: launch.start(&context.cluster, &context.programs)?,
            user_config,
            health: AssumedHealth::default(),
            syncs: BTreeMap::new(),
            deletions: BTreeMap::new(),
            standstill: if has_real_controller { Wait::StandstillWithRealControllers } else { Wait::Standstill },
        })
    }

    pub fn describe(&self) -> Description {
        let mut description = self.argocd.description.clone();
        description.simulated.extend(self.health.simulated().iter().cloned());
        description
    }

    pub fn is_own(key: &ObjectKey) -> bool {
        settings::is_own(key)
    }

    /// Puts the context's version of Argo CD in the place of the running one.
    pub fn move_to(&mut self, context: &Context, launch: Launch) -> Result<()> {
        Launch { version: context.engine.argocd.as_deref(), ..launch }.replace(&mut self.argocd, &context.programs)
    }

    /// Returns the objects that the followed Applications call out of sync.
    pub fn differing(&self) -> Vec<ObjectKey> {
        self.syncs.keys().filter_map(|unit| self.latest(unit)).flat_map(|app| app.differing()).collect()
    }

    pub fn application_named(&self, name: &str) -> Option<Object> {
        self.instance().cluster.mirror().get(&application::key(name))
    }

    pub fn application_managing(&self, object: &ObjectKey) -> Option<Object> {
        let manages = |app: &Object| App(app.clone()).managed().any(|key| key == *object);
        let apps = self.instance().cluster.mirror().of_kind(GROUP, "Application");
        apps.into_iter().find(|app| app.namespace() == Some(NAMESPACE) && manages(app))
    }

    /// Returns what the settings of `application` promise about an edit of `object`, and the setting that says so.
    pub fn drift_promise(
        &self,
        application: Option<Object>,
        object: &Object,
        fields: &[FieldPath],
    ) -> (DriftPromise, String) {
        let Some(app) = application.map(App) else {
            return (DriftPromise::Nothing, "no Application manages the object".into());
        };
        match promise(&app, self.instance().config(), object, fields) {
            (DriftPromise::Heal, _) if app.is_operating() || app.failure().is_some() => {
                (DriftPromise::Notice, "Argo CD does not self-heal until a sync has succeeded".into())
            }
            promised => promised,
        }
    }

    pub(super) fn instance(&self) -> &Instance {
        &self.argocd.instance
    }

    pub(super) fn instance_mut(&mut self) -> &mut Instance {
        &mut self.argocd.instance
    }

    pub(super) fn tools(&self) -> &RenderTools {
        &self.argocd.tools
    }

    pub(super) fn add_remark(&mut self, remark: String) {
        self.argocd.description.remarks.push(remark);
    }

    /// Leaves the controller running with these keys of `argocd-cm` over the defaults.
    pub(super) fn configure(&mut self, user_config: ArgoCdConfig) -> Result<()> {
        self.user_config = user_config;
        let mut config = settings::default_config(&self.tools().argocd_version);
        config.extend(self.health.config().clone());
        config.extend(self.user_config.clone());
        self.argocd.instance.configure(config)
    }

    /// Follows a request about `unit`, which driftsim has just `written` to its Application.
    pub(super) fn follow(&mut self, unit: ObjectKey, written: App, request: SyncRequest) {
        let request = SyncRequest { seen_operation: written.operation().clone(), ..request };
        self.syncs.insert(unit, FollowedSync { written, request, since_schema_read: None });
    }

    /// Returns the newest known state of a followed unit's Application.
    pub(super) fn latest(&self, unit: &ObjectKey) -> Option<App> {
        self.syncs.get(unit).map(|sync| self.instance().latest(&sync.written))
    }

    /// Returns the units whose syncs are being followed.
    pub(super) fn followed_units(&self) -> Vec<ObjectKey> {
        self.syncs.keys().cloned().collect()
    }

    pub(super) fn forget_all(&mut self) {
        self.syncs.clear();
        self.deletions.clear();
    }

    /// Deletes a unit's Application and follows the deletion. Its finalizers decide whether its objects go too.
    pub(super) fn delete(&mut self, unit: ObjectKey, app: &App) -> Result<Reply<()>> {
        self.syncs.remove(&unit);
        let cluster = &self.argocd.instance.cluster;
        let reply = cluster.api(Actor::Harness).delete(&app.0.key())?;
        if reply.is_ok() {
            self.deletions.insert(unit, Deletion::new(app.clone(), cluster.clock()));
        }
        Ok(reply.map(drop))
    }

    pub(super) fn is_deleting(&self, unit: &ObjectKey) -> bool {
        self.deletions.contains_key(unit)
    }
}

impl FollowedSync {
    /// Asks Argo CD for whatever is due, and returns the Application's progress.
    fn advance(&mut self, instance: &Instance) -> Result<UnitProgress> {
        let app = instance.latest(&self.written);
        let name = app.0.name();
        match self.request.classify(&app) {
            SyncState::Reached(progress) => return Ok(progress),
            SyncState::OperationEnded => {
                self.request.operations += 1;
                self.request.seen_operation = app.operation().clone();
                self.written = instance.edit(name, request_refresh)?;
            }
            SyncState::SchemasAreStale if self.since_schema_read.as_ref().is_some_and(|timer| !timer.has_expired()) => {
            }
            SyncState::SchemasAreStale => {
                self.request.schema_reads += 1;
                self.since_schema_read = Some(instance.cluster.clock().start(Wait::BetweenLooks));
                // A change to any CRD makes Argo CD read all schemas again.
                let version = app.0.resource_version().to_string();
                let touch = json!({"metadata": {"annotations": {"driftsim/read-again": version}}});
                let crd = Object::from(settings::crd("AppProject")).key();
                let _ = instance.cluster.api(Actor::Harness).patch(&crd, Patch::Merge(&touch), WRITE)?;
                self.written = instance.edit(name, request_refresh)?;
            }
            SyncState::SyncIsDue => {
                self.request.by_hand = SyncByHand::Never;
                self.start_over(instance.edit(name, request_plain_sync)?);
            }
            SyncState::SelfHealIsDue => {
                self.request.may_self_heal = false;
                self.start_over(instance.refresh(name, |_| ())?);
            }
        }
        Ok(UnitProgress::Working)
    }

    /// Follows a write that may start a new operation.
    fn start_over(&mut self, written: App) {
        self.request.operations = 0;
        self.request.seen_operation = written.operation().clone();
        self.written = written;
    }

    fn retry(&mut self, instance: &Instance, attempt: Attempt) -> Result<bool> {
        let app = instance.latest(&self.written);
        let name = app.0.name();
        if app.awaits_retry() {
            self.written = instance.edit(name, |app| retry_now(app, attempt == Attempt::Last))?;
        } else if app.last_sync_failed() {
            self.start_over(instance.edit(name, request_plain_sync)?);
        } else if attempt == Attempt::Last && self.request.has_compared_again {
            return Ok(false);
        } else {
            self.request.has_compared_again = true;
            self.start_over(instance.edit(name, request_refresh)?);
        }
        Ok(true)
    }
}

impl Driver for ApplicationDriver {
    fn poll(&mut self) -> Result<Progresses> {
        let instance = &self.argocd.instance;
        instance.ensure_running()?;
        let mut progresses = Progresses::new();
        for (unit, deletion) in &mut self.deletions {
            if let Some(progress) = deletion.advance(instance)? {
                progresses.insert(unit.clone(), progress);
            }
        }
        self.deletions.retain(|unit, _| progresses.contains_key(unit));
        for (unit, sync) in &mut self.syncs {
            progresses.insert(unit.clone(), sync.advance(instance)?);
        }
        Ok(progresses)
    }

    fn retry(&mut self, unit: &ObjectKey, attempt: Attempt) -> Result<bool> {
        let instance = &self.argocd.instance;
        if let Some(deletion) = self.deletions.get_mut(unit) {
            return deletion.retry(instance).map(|()| true);
        }
        self.syncs.get_mut(unit).map_or(Ok(false), |sync| sync.retry(instance, attempt))
    }

    fn look_again(&mut self, attempt: Attempt) -> Result<()> {
        let states = self.syncs.keys().filter_map(|unit| Some((unit.clone(), self.latest(unit)?)));
        let waiting: Vec<(ObjectKey, App)> = states.filter(|(_, app)| app.is_waiting()).collect();
        let apps = waiting.iter().map(|(_, app)| app);
        if attempt == Attempt::Last && self.health.assume_for_awaited_kinds(&self.argocd.instance, apps) {
            self.configure(self.user_config.clone())?;
        }
        let instance = &self.argocd.instance;
        let mut asked = Vec::new();
        for (unit, app) in waiting {
            let mark = |latest: &mut Value| {
                if latest["status"]["operationState"] == *app.operation() {
                    latest["status"]["operationState"]["message"] = ASKED.into();
                }
            };
            asked.push((unit, instance.edit(app.0.name(), mark)?));
        }
        for (unit, app) in asked {
            let answered = instance.wait_until("go on with the sync of", &app, |app| app.message() != ASKED)?;
            self.syncs.entry(unit).and_modify(|sync| sync.written = answered);
        }
        Ok(())
    }

    fn waits(&self) -> DriverWaits {
        let clock = self.instance().cluster.clock();
        let is_syncing = self.syncs.keys().filter_map(|unit| self.latest(unit)).any(|app| app.is_operating());
        let silence = if is_syncing { Wait::ArgoCdSync } else { Wait::EngineSilence };
        DriverWaits { standstill: clock.duration(self.standstill), silence: clock.duration(silence) }
    }

    fn last_seen(&self, unit: &ObjectKey) -> Option<String> {
        match self.deletions.get(unit) {
            Some(deletion) => Some(deletion.what_is_left(self.instance())),
            None => self.latest(unit).map(|app| app.last_words()),
        }
    }
}
