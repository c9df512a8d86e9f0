//! The processor of the simulated nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A processor, as a node's label `kubernetes.io/arch` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    #[default]
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
}
