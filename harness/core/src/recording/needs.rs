//! What pods needed and did not find, and what came of that.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::provider::ProviderEvidence;
use crate::object::ObjectKey;

/// Something that a workload or a source needs from its cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// An object that must exist.
    Object(ObjectKey),
    /// A key of a Secret or ConfigMap.
    Key(ObjectKey, String),
    /// A volume for a claim that no provisioner serves.
    Volume(ObjectKey),
    /// A node with these labels.
    NodeLabels(String),
    /// At least this many nodes.
    Nodes(usize),
    /// A node against which the scheduler does not have this reason.
    Placement(String),
    /// A running scheduler of this name.
    Scheduler(String),
    /// A controller that sets this condition of a pod.
    ReadinessGate(String),
    /// A further version of another project's CRD.
    Version(ObjectKey, String),
}

impl Need {
    /// Returns the object that is needed, or whose key is.
    pub fn object(&self) -> Option<&ObjectKey> {
        match self {
            Self::Object(key) | Self::Key(key, _) => Some(key),
            _ => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => write!(f, "{key}"),
            Self::Key(object, key) => write!(f, "the key {key} of {object}"),
            Self::Version(crd, version) => write!(f, "the version {version} of {crd}"),
            Self::Volume(claim) => write!(f, "a volume for {claim}"),
            Self::NodeLabels(labels) => write!(f, "a node with {labels}"),
            Self::Nodes(count) => write!(f, "{count} nodes"),
            Self::Placement(reason) => write!(f, "a node that fits ({reason})"),
            Self::Scheduler(name) => write!(f, "the scheduler {name}"),
            Self::ReadinessGate(name) => write!(f, "a controller for the readiness gate {name}"),
        }
    }
}

/// A need that the trial took as met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandIn {
    /// The first object that had the need.
    pub object: ObjectKey,
    pub need: Need,
    /// What tells who would meet the need on the user's cluster.
    #[serde(flatten)]
    pub evidence: ProviderEvidence,
}

/// A workload, Job or bare pod that cannot get its pods running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub workload: ObjectKey,
    pub obstacle: Obstacle,
    /// What tells who could clear the obstacle.
    #[serde(flatten)]
    pub evidence: ProviderEvidence,
}

/// What keeps a workload's pods from running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The pods have a need that the cluster does not meet.
    Lacks(Need),
    /// The name of a container's image does not parse.
    InvalidImage { container: String, image: String },
    /// The registry has no such image.
    MissingImage { container: String, image: String },
    /// A container has `runAsNonRoot` and no `runAsUser`, and its image's user is root or a name. Empty means root.
    ImageUser { container: String, image: String, user: String },
    /// A container has `runAsNonRoot` together with `runAsUser: 0`.
    RunsAsRoot { container: String },
    /// A probe names a port that its container does not have.
    ProbePort { container: String, probe: String, port: String },
    /// The API server refuses the pods, for this reason.
    Refused { message: String },
    /// The scheduler cannot place the pods, for this reason.
    Unschedulable { message: String },
    /// A finalizer holds a pod that must go first.
    OldPod { finalizer: String },
    /// A real container keeps exiting, or stays unready. The step's probes tell how.
    Fails { container: String },
    /// What a real kubelet says of any other cause.
    Reported { message: String },
}
