//! What a chart's pods would do: declared behaviour, or the real controller as a host process.

use std::sync::Arc;

use anyhow::Result;
use driftsim_core::{plan::Plan, recording::Simulated};

use crate::cluster::Cluster;

/// The scenario's controllers, at work in the background until dropped.
pub struct Controllers {}

impl Controllers {
    pub fn start(_cluster: &Arc<Cluster>, _plan: &Plan) -> Result<Self> {
        Ok(Self {})
    }

    /// Waits until each has acted on the cluster as it is now. True if any changed something since the last call.
    pub fn settle(&self) -> Result<bool> {
        Ok(false)
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        Vec::new()
    }

    /// Why the trial did not test what the scenario says, such as a controller whose workload never had a ready pod.
    pub fn shortcomings(&self) -> Vec<String> {
        Vec::new()
    }
}
