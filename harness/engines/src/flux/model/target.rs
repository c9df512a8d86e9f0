//! What a pass is to deliver.

use std::path::PathBuf;

use serde_json::Value;

use super::decide::DesiredRelease;

/// The chart and the values that a pass is to deliver.
pub struct ReleaseTarget {
    /// The chart's `.tgz` file.
    pub archive: PathBuf,
    pub values: Value,
    pub wanted: DesiredRelease,
}
