//! What all trials of a run share.

use std::sync::Arc;

use driftsim_cluster::{Pool, Provision};
use driftsim_engines::UnitLoader;
use driftsim_host::{programs::Programs, sources::Sources};

/// The programs, sources and clusters that all trials of a run share.
#[derive(Clone)]
pub struct Tools {
    pub programs: Arc<Programs>,
    pub sources: Arc<Sources>,
    pub unit_loader: Arc<UnitLoader>,
    pub provision: Provision,
    /// How many clusters may run at once, over all of this user's driftsim processes.
    pub max_clusters: usize,
    /// Whether the programs' logs are kept where pods are simulated. With real pods they always are.
    pub keep_logs: bool,
    /// The control planes that earlier trials have left for reuse.
    pub planes: Arc<Pool>,
}
