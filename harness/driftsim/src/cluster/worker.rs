use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, bail};

use crate::mirror::Mirror;

/// Changes come in bursts, and one pass serves a whole burst.
const GATHER: Duration = Duration::from_millis(10);
const IDLE: Duration = Duration::from_millis(250);

/// A thread that makes a pass after every change in the cluster, and now and then without one.
/// It ends at its first error, or when dropped.
pub struct Worker {
    name: String,
    mirror: Mirror,
    stop: Arc<AtomicBool>,
    failure: Arc<OnceLock<String>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(name: &str, mirror: &Mirror, mut pass: impl FnMut() -> Result<()> + Send + 'static) -> Result<Self> {
        let (stop, failure) = (Arc::<AtomicBool>::default(), Arc::<OnceLock<String>>::default());
        let (watched, stopped, failed) = (mirror.clone(), stop.clone(), failure.clone());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                let seen = watched.generation();
                if let Err(error) = pass() {
                    failed.get_or_init(|| format!("{error:#}"));
                    return;
                }
                watched.wait_for_change(seen, IDLE);
                thread::sleep(GATHER);
            }
        })?;
        Ok(Self { name: name.into(), mirror: mirror.clone(), stop, failure, thread: Some(thread) })
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.thread.as_ref().is_some_and(JoinHandle::is_finished) {
            bail!("{} stopped: {}", self.name, self.failure.get().map_or("it panicked", String::as_str));
        }
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.mirror.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
