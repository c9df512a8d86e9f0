use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    check_id::CheckId,
    object::{FieldPath, ObjectKey},
    scenario::{Allow, EngineKind, EngineRange, Expect},
};

/// The first line of a recording: all that judging needs besides the events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// The scenario's name.
    pub scenario: String,
    /// The matrix cell, such as `helm-4.2.0,k8s-1.34.3`.
    pub cell: String,
    pub description: Option<String>,
    /// The engine that the cell starts with. Each step names its own.
    pub engine: EngineKind,
    pub fidelity: Fidelity,
    /// Each unit's namespace.
    pub units: BTreeMap<String, String>,
    /// The names of the planned steps.
    pub steps: Vec<String>,
    /// Each program's version, as `A..B` for one that the `platform` step replaced.
    pub programs: BTreeMap<String, String>,
    pub simulated: Vec<Simulated>,
    /// What a reader should know about how the trial was run.
    pub remarks: Vec<String>,
    /// The entries that apply to this cell.
    pub expect: Vec<Expect>,
    pub allow: Vec<Allow>,
    /// What the scenario or the run knowingly left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<String>,
    /// The findings that the same trial gave on the target branch too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<FindingKey>,
    /// The chart has objects with other values of the same run, so it is no flaw if it has none with these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_empty: bool,
    /// The chart that a gate tests. Its trials are reported together, and to its author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gated_chart: Option<String>,
    /// The engine that takes over at the `platform` step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<EngineKind>,
    /// What that step changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Moved>,
    /// An earlier trial had used its API server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused_control_plane: bool,
}

impl Header {
    pub fn engines(&self) -> EngineRange {
        EngineRange { first: self.engine, last: self.successor.unwrap_or(self.engine) }
    }
}

/// One move of the platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    /// Such as `Helm 3 to 4`.
    pub title: String,
    /// The findings that the same trial does not give without this move.
    pub causes: Vec<FindingKey>,
}

/// Tells one of a recording's findings from its others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingKey {
    pub check: CheckId,
    pub object: ObjectKey,
    pub step: String,
    pub field: Option<FieldPath>,
}

/// Whether a cluster runs the containers of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fidelity {
    SimulatedPods,
    RealPods,
}

/// A part that a model stood in for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Simulated {
    pub name: String,
    /// What the model does, and so what the trial did not check.
    pub detail: String,
}

impl Simulated {
    pub fn new(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), detail: detail.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartInfo {
    /// As the user wrote it, without credentials.
    pub reference: String,
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
    /// SHA-256 of the chart's files.
    pub digest: String,
    /// The git or OCI tag that was asked for. A branch or a commit is no tag.
    pub tag: Option<String>,
}
