//! The thread that stands for the operator's process.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use driftsim_core::recording::Actor;

use super::{commands::Commands, pass::Pass, schedule::Schedule};
use crate::{
    engines::helm_operator::{
        log::Log,
        operator::{Host, Watch},
    },
    process::pause,
};

const TICK: Duration = Duration::from_millis(20);

/// Dropping it kills the helm command in progress.
pub struct Model {
    signals: Arc<Signals>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Signals {
    stopping: AtomicBool,
    killed: AtomicBool,
    error: OnceLock<String>,
}

impl Model {
    pub fn start(host: &Host, watch: &Watch, log: &Log) -> Result<Self> {
        log.record("Starting the model of helm-operator", None)?;
        let signals = Arc::new(Signals::default());
        let (host, watch, log, shared) = (host.clone(), watch.clone(), log.clone(), signals.clone());
        let work = move || {
            if let Err(error) = serve(&host, &watch, &log, &shared) {
                shared.error.get_or_init(|| format!("{error:#}"));
            }
        };
        let thread = std::thread::Builder::new().spawn(work).context("cannot start the model of helm-operator")?;
        Ok(Self { signals, thread: Some(thread) })
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.has_ended() {
            bail!(
                "the model of helm-operator stopped: {}",
                self.signals.error.get().map_or("it panicked", |error| error)
            );
        }
        Ok(())
    }

    /// Gives the pass in progress `limit` to finish.
    pub fn stop(self, limit: Duration) {
        self.signals.stopping.store(true, Ordering::Relaxed);
        let started = Instant::now();
        while !self.has_ended() && started.elapsed() < limit && pause(TICK / 4).is_ok() {}
    }

    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.signals.stopping.store(true, Ordering::Relaxed);
        self.signals.killed.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(host: &Host, watch: &Watch, log: &Log, signals: &Signals) -> Result<()> {
    let helm = Commands { helm: &host.helm, watch, killed: &signals.killed };
    let mut schedule = Schedule::new(watch);
    while !signals.stopping.load(Ordering::Relaxed) {
        if schedule.is_due(host.cluster.mirror())
            && let Some(resource) = host.cluster.api(Actor::Engine).get(&watch.resource)?
        {
            schedule.after(&resource, Pass::new(host, log, &helm, &resource).run()?);
        }
        pause(TICK)?;
    }
    Ok(())
}
