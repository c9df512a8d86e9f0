//! What `merge` reads of a report.json. Words stay text, so that a report with other checks or verdicts still reads.

use std::{collections::BTreeMap, io::Read};

use serde::Deserialize;

use super::{Account, NotRun, Shard, ShardInfo, counted};
use crate::{InputError, object::ObjectKey};

const MAX_BYTES: u64 = 256 << 20;

/// A report.json of any release, as far as `merge` needs it.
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

/// One trial of a saved report.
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
    /// The name of the recording's file, which lies beside the report.
    pub recording: Option<String>,
}

/// One finding of a saved report.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct SavedFinding {
    pub check: String,
    pub severity: String,
    pub object: ObjectKey,
    pub accepted: Option<String>,
}

impl SavedReport {
    /// Reads a report, and refuses one that driftsim cannot have written. `file` names it in errors.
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

/// Refuses results, each with its file's name, that are not parts of one run. Returns what is missing from it.
pub fn check_parts(results: &[(String, SavedReport)]) -> Result<Vec<String>, InputError> {
    let Some((first_file, first)) = results.first() else { return Ok(Vec::new()) };
    let whole = |report: &SavedReport| report.shard.as_ref().map(|part| (part.count, part.total, part.run.clone()));
    let mut shards = BTreeMap::new();
    let mut trials = BTreeMap::new();
    for (file, report) in results {
        let refuse = |message: String, help: &str| Err(InputError::new(message).in_file(file).help(help));
        if whole(report) != whole(first) {
            let help = "give every shard the same driftsim, scenarios and flags, and merge each run by itself";
            return refuse(format!("this is not a shard of the same run as {first_file}"), help);
        }
        if let Some(part) = &report.shard
            && let Some(other) = shards.insert(part.index, file)
        {
            return refuse(format!("shard {}/{} is in {other} too", part.index, part.count), "leave one of them out");
        }
        for trial in &report.trials {
            if let Some(other) = trials.insert(&trial.name, file).filter(|other| *other != file) {
                return refuse(format!("trial {} is in {other} too", trial.name), "leave one of them out");
            }
        }
    }
    let Some(part) = &first.shard else { return Ok(Vec::new()) };
    let lack = |index: usize| {
        let shard = Shard { index, count: part.count };
        let size = part.size_of(index);
        let own = results.iter().find(|(_, report)| report.shard.as_ref().is_some_and(|own| own.index == index));
        match own.map_or(0, |(_, report)| report.trials.len()) {
            held if held >= size => None,
            0 => Some(format!("shard {shard} is missing, with {}", counted(size, "trial"))),
            held => Some(format!("shard {shard} holds only {held} of its {size} trials")),
        }
    };
    Ok((1..=part.count).filter_map(lack).collect())
}
