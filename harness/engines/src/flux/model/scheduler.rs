//! Decides when each HelmRelease gets a pass. Passes of different HelmReleases run side by side.

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread::{Scope, ScopedJoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use driftsim_cluster::{Stop, Worker, api::Refusal, mirror::Mirror};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Actor,
};
use serde_json::{Value, json};

use super::{ModelEnvironment, decide::Requeue, pass};
use crate::flux::objects::{HELM_GROUP, REQUESTED_AT, generation, is_watched};

/// The delay after a first failed pass. It doubles with each further failure, up to `LONGEST_DELAY`.
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// Starts the model of helm-controller, which runs until the worker is dropped.
pub fn helm_controller(environment: Arc<ModelEnvironment>) -> Worker {
    Worker::spawn("the model of helm-controller", move |stop| {
        std::thread::scope(|scope| schedule(scope, &environment, stop).inspect_err(|_| stop.set()))
    })
}

/// What the last pass over one HelmRelease saw, and when the next is due if nothing changes.
#[derive(Default)]
struct ScheduleEntry<'scope> {
    running: Option<ScopedJoinHandle<'scope, Result<FinishedPass>>>,
    /// The HelmRelease's resource version when the last pass began. An older copy in the mirror is out of date.
    version: u64,
    /// What [`triggers`] returned when the last pass began.
    triggers: Value,
    due: Option<Instant>,
    /// The current delay between retries, or zero if the last pass did not fail.
    delay: Duration,
}

/// What a pass hands back to its [`ScheduleEntry`].
struct FinishedPass {
    version: u64,
    triggers: Value,
    next: Requeue,
}

/// Starts a pass for each HelmRelease that has changed or is due, until the model is stopped.
fn schedule<'scope>(
    scope: &'scope Scope<'scope, '_>,
    environment: &'scope ModelEnvironment,
    stop: &'scope Stop,
) -> Result<()> {
    let mirror = environment.cluster.mirror();
    let mut entries = BTreeMap::<ObjectKey, ScheduleEntry>::new();
    while !stop.is_set() {
        let releases: Vec<Object> = mirror.of_kind(HELM_GROUP, "HelmRelease").into_iter().filter(is_watched).collect();
        entries.values_mut().try_for_each(ScheduleEntry::collect)?;
        entries.retain(|key, entry| entry.running.is_some() || releases.iter().any(|release| release.key() == *key));
        for release in releases {
            let entry = entries.entry(release.key()).or_default();
            let changed = release.resource_version() >= entry.version && triggers(mirror, &release) != entry.triggers;
            if entry.running.is_none() && (changed || entry.due.is_some_and(|due| due <= Instant::now())) {
                entry.running = Some(scope.spawn(move || run(environment, stop, release)));
            }
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

impl ScheduleEntry<'_> {
    /// Takes the result of the running pass if that has ended, and works out when the next is due.
    fn collect(&mut self) -> Result<()> {
        let Some(thread) = self.running.take_if(|thread| thread.is_finished()) else { return Ok(()) };
        let FinishedPass { version, triggers, next } = thread.join().map_err(|_| anyhow!("a pass panicked"))??;
        self.delay =
            if next == Requeue::Retry { (self.delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY) } else { Duration::ZERO };
        let wait = match next {
            Requeue::Retry => Some(self.delay),
            Requeue::After(wait) | Requeue::Await(wait) => Some(wait),
            Requeue::Never => None,
        };
        self.version = version;
        self.triggers = triggers;
        self.due = wait.map(|wait| Instant::now() + wait);
        Ok(())
    }
}

/// Makes one pass over a fresh copy of the HelmRelease, since the mirror's may lag.
fn run(environment: &ModelEnvironment, stop: &Stop, mirrored: Object) -> Result<FinishedPass> {
    let fresh = environment.cluster.api(Actor::Engine).get(&mirrored.key())?;
    let release = fresh.as_ref().unwrap_or(&mirrored);
    let version = release.resource_version();
    let triggers = triggers(environment.cluster.mirror(), release);
    let next = match fresh.filter(is_watched).map(|release| pass::run(environment, stop, release)) {
        None => Requeue::Retry,
        // The server's refusals pass, as when a webhook is down for a while. Other errors are faults of the model.
        Some(Err(error)) if error.is::<Refusal>() => {
            environment.log(&(&mirrored).into(), &format!("a request was refused: {error:#}"))?;
            Requeue::Retry
        }
        Some(next) => next?,
    };
    Ok(FinishedPass { version, triggers, next })
}

/// Everything whose change starts a pass over this HelmRelease. The release's own objects are not watched.
fn triggers(mirror: &Mirror, release: &Object) -> Value {
    let values: Vec<u64> = (items(&release["spec"]["valuesFrom"]).iter())
        .filter_map(|reference| {
            mirror.get(&ObjectKey::new("", text(&reference["kind"]), release.namespace(), text(&reference["name"])))
        })
        .filter(|source| source.label("reconcile.fluxcd.io/watch") == Some("Enabled"))
        .map(|source| source.resource_version())
        .collect();
    json!([release.uid(), generation(release), release.annotation(REQUESTED_AT), release.is_terminating(), values])
}
