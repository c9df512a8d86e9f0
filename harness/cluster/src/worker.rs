//! Background threads that follow the cluster and keep their errors.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use crate::mirror::Mirror;

/// The pause after a change. Changes come in bursts, and one pass serves a whole burst.
const GATHER: Duration = Duration::from_millis(10);
/// The longest time between two passes.
const IDLE: Duration = Duration::from_millis(250);

/// Tells a worker to end at once, as if it were killed.
#[derive(Default)]
pub struct Stop(AtomicBool);

impl Stop {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails once the worker has been told to stop.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_set(), "it was told to stop");
        Ok(())
    }
}

/// A background thread that keeps its error. Dropping it stops the thread and waits for it.
pub struct Worker {
    name: &'static str,
    stop: Arc<Stop>,
    failure: Arc<OnceLock<String>>,
    thread: Option<JoinHandle<()>>,
    /// The mirror on which the thread may be waiting.
    mirror: Option<Mirror>,
}

impl Worker {
    /// Runs `work` on a new thread. `name` is the subject of the error if the thread ends.
    pub fn spawn(name: &'static str, work: impl FnOnce(&Stop) -> Result<()> + Send + 'static) -> Self {
        let stop = Arc::<Stop>::default();
        let failure = Arc::<OnceLock<String>>::default();
        let stopped = stop.clone();
        let failed = failure.clone();
        let thread = thread::spawn(move || {
            if let Err(error) = work(&stopped) {
                failed.get_or_init(|| format!("{error:#}"));
            }
        });
        Self { name, stop, failure, thread: Some(thread), mirror: None }
    }

    /// Makes a pass after every change in the cluster, and now and then without one, until the first error.
    pub fn on_change(
        name: &'static str,
        mirror: &Mirror,
        mut pass: impl FnMut() -> Result<()> + Send + 'static,
    ) -> Self {
        let watched = mirror.clone();
        let mut worker = Self::spawn(name, move |stop| {
            while !stop.is_set() {
                let seen = watched.generation();
                pass()?;
                watched.wait_for_change(seen, IDLE);
                thread::sleep(GATHER);
            }
            Ok(())
        });
        worker.mirror = Some(mirror.clone());
        worker
    }

    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Fails with the worker's error if its thread has ended.
    pub fn ensure_running(&self) -> Result<()> {
        if self.has_ended() {
            bail!("{} stopped: {}", self.name, self.failure.get().map_or("it panicked", String::as_str));
        }
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.set();
        if let Some(mirror) = &self.mirror {
            mirror.wake();
        }
        if let Some(thread) = self.thread.take() {
            // A panic has been reported through `ensure_running`.
            let _ = thread.join();
        }
    }
}
