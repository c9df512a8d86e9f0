//! What a trial can ask of a cluster that started from a copy.

use anyhow::Result;
use driftsim_core::{
    object::Object,
    recording::{CopyOrigin, Exchange},
};

use crate::{copy::etcd_entries, handle::Cluster};

impl Cluster {
    /// Returns what the cluster is a copy of, if it is one.
    pub fn copy_origin(&self) -> Option<&CopyOrigin> {
        self.simulation().copied.get().map(|copied| &copied.origin)
    }

    /// Returns the names of the copied cluster's webhooks that do not run here.
    pub fn absent_webhooks(&self) -> impl Iterator<Item = &String> {
        self.backend.local().into_iter().flat_map(|local| &local.absent_webhooks)
    }

    /// Replaces texts in the objects as if they had always been so: no generation or field manager changes, and no
    /// controller sees a workload and its pods disagree.
    pub fn rewrite(&self, exchange: &Exchange) -> Result<()> {
        let Some(local) = self.backend.local().filter(|_| !exchange.is_empty()) else { return Ok(()) };
        self.mirror().barrier()?;
        let all = self.mirror().all();
        let pairs = exchange.in_objects(&all).into_iter().zip(&all);
        let changed: Vec<Object> = pairs.filter(|(new, old)| new != *old).map(|(new, _)| new).collect();
        let has_workload = changed.iter().any(|object| object.group() == "apps");
        if has_workload {
            local.plane.stop_controllers();
        }
        local.plane.put(&etcd_entries(&changed, &all))?;
        if has_workload {
            local.plane.start_controllers()?;
        }
        self.mirror().barrier()
    }
}
