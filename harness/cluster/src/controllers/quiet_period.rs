//! Guesses when a real controller is done, which nothing in the cluster tells.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use driftsim_core::object::Object;
use driftsim_host::clock::{Clock, Wait};

use crate::{mirror::Mirror, objects::is_static_pod, unchanged::Unchanged, worker::Worker};

/// Remembers since when the cluster's objects have had their present resource versions.
pub struct QuietPeriod {
    clock: Clock,
    versions: Arc<Mutex<Unchanged<Vec<u64>>>>,
    /// Notes each change as it comes, so that the time spent in other waits counts as quiet too.
    _observer: Option<Worker>,
}

impl QuietPeriod {
    /// Without a mirror to `follow`, the time counts from the first wait that sees the present state.
    pub fn new(clock: &Clock, follow: Option<&Mirror>) -> Self {
        let versions = Arc::new(Mutex::new(Unchanged::new(clock)));
        let observer = follow.map(|mirror| {
            let versions = versions.clone();
            let observed = mirror.clone();
            Worker::on_change("the watch for a quiet cluster", mirror, move || {
                let mut versions = versions.lock().unwrap();
                versions.observe(versions_in(&observed));
                Ok(())
            })
        });
        Self { clock: clock.clone(), versions, _observer: observer }
    }

    /// Waits until the cluster is quiet. Returns whether anything changed meanwhile.
    pub fn await_in(&mut self, mirror: &Mirror) -> Result<bool> {
        let first = versions_in(mirror);
        let mut last = first.clone();
        let quiet = self.clock.duration(Wait::QuietCluster);
        mirror.wait_for(self.clock.duration(Wait::QuietClusterRound), || {
            let mut versions = self.versions.lock().unwrap();
            last = versions_in(mirror);
            Ok((versions.observe(last.clone()) > quiet).then_some(()))
        })?;
        Ok(last != first)
    }
}

/// The resource versions of all objects but those that hold the heartbeats of leaders, nodes and the control plane.
fn versions_in(mirror: &Mirror) -> Vec<u64> {
    let counts = |object: &Object| !["Lease", "Node"].contains(&object.kind()) && !is_static_pod(object);
    mirror.all().into_iter().filter(counts).map(|object| object.resource_version()).collect()
}
