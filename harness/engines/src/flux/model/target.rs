//! What a pass is to deliver.

use std::path::PathBuf;

use serde_json::Value;

use super::decide::DesiredRelease;

/// The chart and values to deliver.
pub struct ReleaseTarget {
    pub archive: PathBuf,
    pub values: Value,
    pub wanted: DesiredRelease,
}
