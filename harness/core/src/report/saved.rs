//! What `merge` reads of a report.json. Words stay text, so that a report with other checks or verdicts still reads.

use std::io::Read;

use serde::Deserialize;

use super::{Account, NotRun, ShardInfo};
use crate::{InputError, object::ObjectKey};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Deserialize)]
pub struct SavedReport {
    version: u32,
    pub trials: Vec<SavedTrial>,
    #[serde(default)]
    pub not_run: Vec<NotRun>,
    #[serde(default)]
    pub inconclusive: Vec<String>,
    #[serde(default)]
    pub remarks: Vec<String>,
    #[serde(default)]
    pub accounting: Vec<Account>,
    #[serde(default)]
    pub unchanged: bool,
    pub shard: Option<ShardInfo>,
    pub merged: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SavedTrial {
    pub name: String,
    pub verdict: String,
    pub(super) findings: Vec<SavedFinding>,
    #[serde(default)]
    pub inconclusive: Vec<String>,
    #[serde(default)]
    pub remarks: Vec<String>,
    #[serde(default)]
    pub deny_warnings: bool,
    pub recording: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SavedFinding {
    pub check: String,
    pub severity: String,
    pub object: ObjectKey,
    pub accepted: Option<String>,
}

impl SavedReport {
    /// `file` names it in errors.
    pub fn read(file: &str, input: impl Read) -> Result<Self, InputError> {
        let refuse = |message: String| InputError::new(message).in_file(file);
        let mut text = String::new();
        (input.take(MAX_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| refuse(format!("cannot read it: {error}")))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(refuse(format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let report: Self = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            refuse(format!("not a whole JSON report of driftsim's: {error}"))
                .help("give the report.json that --out wrote")
        })?;
        match (report.version, &report.shard) {
            (1, Some(part)) if !part.is_possible(report.unchanged) => {
                Err(refuse("its `shard` is not one that driftsim writes".into()))
            }
            (1, _) => Ok(report),
            (version, _) => Err(refuse(format!("this driftsim does not read report version {version}"))),
        }
    }
}
