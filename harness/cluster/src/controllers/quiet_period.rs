//! Guesses when a real controller is done, which nothing in the cluster tells.

use anyhow::Result;
use driftsim_host::clock::{Clock, Wait};

use crate::{mirror::Mirror, unchanged::Unchanged};

/// Remembers since when the cluster's objects have had their present resource versions.
pub struct QuietPeriod {
    clock: Clock,
    versions: Unchanged<Vec<u64>>,
}

impl QuietPeriod {
    pub fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), versions: Unchanged::new(clock) }
    }

    /// Waits until the cluster is quiet, apart from the heartbeats of leaders and nodes. Returns whether anything changed
    /// meanwhile.
    pub fn await_in(&mut self, mirror: &Mirror) -> Result<bool> {
        let versions = || {
            let objects = mirror.all().into_iter().filter(|object| !["Lease", "Node"].contains(&object.kind()));
            objects.map(|object| object.resource_version()).collect::<Vec<_>>()
        };
        let first = versions();
        let mut last = first.clone();
        let quiet = self.clock.duration(Wait::QuietCluster);
        mirror.wait_for(self.clock.duration(Wait::QuietClusterRound), || {
            last = versions();
            Ok((self.versions.observe(last.clone()) > quiet).then_some(()))
        })?;
        Ok(last != first)
    }
}
