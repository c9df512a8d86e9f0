use std::collections::BTreeMap;

use driftsim_core::{
    recording::Header,
    scenario::{ClusterKind, EngineRange},
};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const FILE: &str = "bundle.json";
pub const SCENARIO: &str = "bundled.scenario.yaml";

/// `bundle.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BundleManifest {
    pub version: u32,
    /// The version of driftsim that made it.
    pub driftsim: String,
    /// The scenario's name.
    pub scenario: String,
    /// By folder in the bundle.
    pub charts: BTreeMap<String, ChartOrigin>,
    pub trials: Vec<RecordedTrial>,
}

/// Where a chart came from. It is only ever shown, and never fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChartOrigin {
    pub reference: String,
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedTrial {
    pub engine: EngineRange,
    pub cluster: ClusterKind,
    pub programs: BTreeMap<String, String>,
    /// Its file in the bundle.
    pub recording: String,
}

impl RecordedTrial {
    pub fn of(header: &Header, recording: String) -> Self {
        let named = |cluster: &ClusterKind| header.cell.split(',').any(|part| part == cluster.id());
        let cluster = ClusterKind::ALL.into_iter().find(named).unwrap_or_default();
        Self { engine: header.engines(), cluster, programs: header.programs.clone(), recording }
    }
}
