//! The limit on how many clusters run at once.

use std::{fs::File, path::Path, sync::Once, time::Duration};

use anyhow::{Context, Result};
use driftsim_core::scenario::ClusterKind;
use driftsim_host::process::pause;

/// The right to run one cluster, until it is dropped. It is a file lock, so that the limit holds across processes: nextest
/// runs each test in its own.
pub(super) struct ClusterSlot {
    _lock: File,
}

impl ClusterSlot {
    /// Waits for one of `count` slots. Each is held by a trial whose every wait has a deadline.
    /// Trials on an existing cluster would meet each other's objects, so they take turns.
    pub fn take(cache: &Path, cluster: ClusterKind, count: usize, progress: &dyn Fn(&str)) -> Result<Self> {
        let is_existing = cluster == ClusterKind::Existing;
        let count = if is_existing { 1 } else { count };
        let dir = cache.join(if is_existing { "slots/existing" } else { "slots" });
        let unwritable = || format!("cannot write in {}; set DRIFTSIM_CACHE to another folder", dir.display());
        std::fs::create_dir_all(&dir).with_context(unwritable)?;
        let said = Once::new();
        loop {
            for number in 0..count {
                let lock = File::create(dir.join(number.to_string())).with_context(unwritable)?;
                match lock.try_lock() {
                    Ok(()) => return Ok(Self { _lock: lock }),
                    Err(std::fs::TryLockError::WouldBlock) => {}
                    Err(error) => return Err(error).with_context(unwritable),
                }
            }
            said.call_once(|| progress("waiting for another trial's cluster to stop"));
            pause(Duration::from_millis(100))?;
        }
    }
}
