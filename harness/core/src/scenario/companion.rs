//! A scenario's `companions`: containers that run beside a kind cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::is_default;

/// A container that the chart needs beside the cluster. It starts a program, so it needs `--allow-exec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Companion {
    /// Pulled if the Docker engine does not have it.
    pub image: String,
    /// The TCP ports that pods use.
    pub ports: Vec<u16>,
    /// Replaces the image's arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// Environment variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Text in its output that says it is ready. Without it, the trial waits for the ports to accept connections.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_log: Option<String>,
}
