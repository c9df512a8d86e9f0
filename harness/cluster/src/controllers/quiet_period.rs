use std::time::{Duration, Instant};

use anyhow::Result;

use crate::mirror::Mirror;

/// Nothing tells when a real controller is done, so it counts as done when the cluster has been still this long.
const QUIET: Duration = Duration::from_millis(1500);
const LIMIT: Duration = Duration::from_secs(15);

/// The resource versions last seen, and since when.
#[derive(Default)]
pub struct QuietPeriod(Option<(Vec<u64>, Instant)>);

impl QuietPeriod {
    /// True if anything changed meanwhile, apart from the heartbeats of leaders and nodes.
    pub fn await_in(&mut self, mirror: &Mirror) -> Result<bool> {
        let state = || {
            let objects = mirror.all().into_iter().filter(|object| !["Lease", "Node"].contains(&object.kind()));
            objects.map(|object| object.resource_version()).collect::<Vec<_>>()
        };
        let first = state();
        let (last, since) = self.0.get_or_insert_with(|| (first.clone(), Instant::now()));
        mirror.wait_for(LIMIT, || {
            let now = state();
            if now != *last {
                *last = now;
                *since = Instant::now();
            }
            Ok((since.elapsed() > QUIET).then_some(()))
        })?;
        Ok(*last != first)
    }
}
