//! What a recording says of a chart.

use serde::{Deserialize, Serialize};

/// The chart that a step delivers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartInfo {
    /// The chart's address as the user wrote it, without credentials.
    pub reference: String,
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
    /// SHA-256 of the chart's files.
    pub digest: String,
    /// The git or OCI tag that was asked for. A branch or a commit is no tag.
    pub tag: Option<String>,
}
