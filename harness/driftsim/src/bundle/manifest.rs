//! The table of contents of a bundle, `bundle.json`.

use std::collections::BTreeMap;

use driftsim_core::{
    recording::Header,
    scenario::{ClusterKind, EngineRange},
};
use serde::{Deserialize, Serialize};

/// The version of the bundle format.
pub const VERSION: u32 = 1;
pub const FILE: &str = "bundle.json";
pub const SCENARIO: &str = "bundled.scenario.yaml";

/// What a bundle holds, and what made it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BundleManifest {
    pub version: u32,
    /// The version of driftsim that made the bundle.
    pub driftsim: String,
    /// The scenario's name.
    pub scenario: String,
    /// Where each chart came from, by its folder in the bundle.
    pub charts: BTreeMap<String, ChartOrigin>,
    pub trials: Vec<RecordedTrial>,
}

/// Where a chart came from. It is only ever shown, and never fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChartOrigin {
    pub reference: String,
    pub tag: Option<String>,
}

/// One trial that a bundle holds the recording of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedTrial {
    pub engine: EngineRange,
    pub cluster: ClusterKind,
    /// The version of each program that ran, by its name.
    pub programs: BTreeMap<String, String>,
    /// The recording's file in the bundle.
    pub recording: String,
}

impl RecordedTrial {
    pub fn of(header: &Header, recording: String) -> Self {
        let named = |cluster: &ClusterKind| header.cell.split(',').any(|part| part == cluster.id());
        let cluster = ClusterKind::ALL.into_iter().find(named).unwrap_or_default();
        Self { engine: header.engines(), cluster, programs: header.programs.clone(), recording }
    }
}
