//! A thread that stands in for a program.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
};

use anyhow::{Result, bail, ensure};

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

    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_set(), "it was told to stop");
        Ok(())
    }
}

/// Dropping it stops the thread and waits for it.
pub struct Worker {
    name: &'static str,
    stop: Arc<Stop>,
    fault: Arc<OnceLock<String>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn spawn(name: &'static str, work: impl FnOnce(&Stop) -> Result<()> + Send + 'static) -> Self {
        let (stop, fault) = (Arc::<Stop>::default(), Arc::<OnceLock<String>>::default());
        let (flag, slot) = (stop.clone(), fault.clone());
        let thread = std::thread::spawn(move || {
            if let Err(error) = work(&flag) {
                slot.get_or_init(|| format!("{error:#}"));
            }
        });
        Self { name, stop, fault, thread: Some(thread) }
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.thread.as_ref().is_some_and(JoinHandle::is_finished) {
            bail!("{} stopped: {}", self.name, self.fault.get().map_or("it panicked", String::as_str));
        }
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.set();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
