//! The units inside a repository, such as its Applications, Kustomizations and HelmReleases.

use serde::{Deserialize, Serialize};

use crate::{
    object::{FieldPath, ObjectKey},
    products::{ExclusiveName, SharedName},
};

/// The words that follow a removed unit's name in the [reason](UnitState::reason) of one that depends on it. Recordings
/// hold them, and the check for failed steps knows the failure by them.
pub const LOST_DEPENDENCY: &str = ", which the change removes, ";

/// How one unit of a repository stood when a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitState {
    pub unit: ObjectKey,
    #[serde(rename = "standing")]
    pub status: UnitStatus,
    /// Whether the step gives the unit something other than it had.
    pub changed: bool,
    /// Why the unit is not ready; empty if it is.
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub oversights: Vec<Oversight>,
}

/// A mistake in a unit that its engine passes over without a complaint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Oversight {
    /// `object` uses a variable that has no value and no default, and gets empty text for it.
    UnsetVariable { name: String, object: ObjectKey },
    /// The files of a chart have changed and its version has not, so the engine keeps the old ones.
    StaleChart { name: String, version: String },
    /// `object` needs a name that no unit has. `was_there` says that the step took the name away.
    DanglingName { object: ObjectKey, field: FieldPath, name: SharedName, was_there: bool },
    /// `object` newly takes a host or an address that `other` has too.
    TakenTwice { object: ObjectKey, field: FieldPath, name: ExclusiveName, other: ObjectKey },
}

/// How a unit stands at the end of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitStatus {
    Ready,
    /// The step removed the unit.
    Removed,
    /// The unit fails the step.
    Failed,
    /// The unit fails in the base of the change, which is not the change's fault.
    FailsInBase,
    /// driftsim could not, or would not, get what the unit delivers.
    NotLoaded,
    /// The unit was not meant to run.
    LeftOut,
}

/// A unit as reports and scenarios name it: `Kind/name`, or `Kind/namespace/name` where that tells two apart.
pub fn unit_name(unit: &ObjectKey) -> String {
    match &unit.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", unit.kind, unit.name),
        None => unit.to_string(),
    }
}
