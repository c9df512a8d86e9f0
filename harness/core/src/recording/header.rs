//! A recording, and all that its header says: what was planned, what ran it, and which control trials belong to it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{CopyOrigin, Entry};
use crate::{
    check_id::CheckId,
    object::{FieldPath, ObjectKey},
    scenario::{Allow, EngineKind, EngineRange, Expect},
};

/// The format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// A header and its events. On disk it is JSON Lines: the header, then one entry a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    pub header: Header,
    pub entries: Vec<Entry>,
}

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
    /// The scenario's `expect` entries that apply to this cell.
    pub expect: Vec<Expect>,
    /// The scenario's `allow` entries that apply to this cell.
    pub allow: Vec<Allow>,
    /// What the scenario or the run knowingly left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<String>,
    /// The trials that this one is compared with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
    /// Written only by releases that saved no control trials: the findings that the target branch had too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<FindingKey>,
    /// Written only by releases that saved no control trials: the chart had objects with other values of the same run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_empty: bool,
    /// The chart that a gate tests. Its trials are reported together, and to its author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gated_chart: Option<String>,
    /// The engine that takes over at the `platform` step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<EngineKind>,
    /// What the `platform` step changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Moved>,
    /// Whether an earlier trial had used this trial's API server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused_control_plane: bool,
    /// The cluster on whose copy the trial ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyOrigin>,
}

impl Header {
    /// The engine that the trial starts with, and the one that it ends with.
    pub fn engines(&self) -> EngineRange {
        EngineRange { first: self.engine, last: self.successor.unwrap_or(self.engine) }
    }
}

/// A second trial, which differs from its subject in one respect. The judge compares the two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub purpose: ControlPurpose,
    /// The file of the control's recording, relative to the folder of the subject's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Why the control trial could not be run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// `None` if the control did not run, or if its file has not been read.
    #[serde(skip)]
    pub recording: Option<Arc<Recording>>,
}

/// How a control trial differs from its subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlPurpose {
    /// The control has the target branch's chart in place of the working tree's.
    TargetBranch,
    /// The control starts from a repository's base, while the subject starts the change on an empty cluster.
    RepositoryBase,
    /// The control leaves out the move of the platform that has this title.
    WithoutMove(String),
    /// The control installs the chart with other values.
    OtherValues,
    /// The control ran first, on a control plane that an earlier trial had used, and failed where the subject passes.
    ReusedControlPlane,
    /// The control installs on an empty cluster what the subject upgrades to.
    FreshInstall,
}

impl Control {
    /// A control trial that has run.
    pub fn new(purpose: ControlPurpose, file: String, recording: impl Into<Arc<Recording>>) -> Self {
        Self { purpose, file: Some(file), obstacle: None, recording: Some(recording.into()) }
    }

    /// A control trial that was wanted, but could not be run.
    pub fn not_run(purpose: ControlPurpose, obstacle: String) -> Self {
        Self { purpose, file: None, obstacle: Some(obstacle), recording: None }
    }
}

/// One move of the platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    /// A title such as `Helm 3 to 4`.
    pub title: String,
    /// Filled only by releases that saved no control trials: the findings that came with this move.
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
