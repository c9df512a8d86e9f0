//! The operator's log. The cause of a failed upgrade, and some failures altogether, are told nowhere else.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use driftsim_core::object::text;
use serde_json::{Value, json};

/// All that the status says of a failed upgrade.
pub const ROLLBACK_REQUIRED: &str = "upgrade failed; rollback required";
/// The message that is logged for a pass that ended before it could write a status.
pub const NO_MANAGER: &str = "Failed to get release manager";
pub const ROLLBACK_FAILED: &str = "Error rolling back release";
pub const UNINSTALL_FAILED: &str = "Failed to uninstall release";

/// The words that begin the cause of a failed upgrade. The operator prints the cause between its records, unquoted and
/// with no line break after it.
const CAUSE: &str = "release upgrade failed; ";
/// The text that each JSON record of the log begins with.
const RECORD: &str = r#"{"level":""#;

/// The log file of one operator.
#[derive(Clone)]
pub struct OperatorLog(pub PathBuf);

/// The text of a log from some position to its end.
pub struct LogExcerpt(String);

impl OperatorLog {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The log's current length, for a later call of [`Self::since`].
    pub fn end(&self) -> u64 {
        self.0.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Reads what has been logged after `position`.
    pub fn since(&self, position: u64) -> Result<LogExcerpt> {
        let mut bytes = Vec::new();
        File::open(&self.0)
            .and_then(|mut file| file.seek(SeekFrom::Start(position)).and_then(|_| file.read_to_end(&mut bytes)))
            .with_context(|| format!("cannot read {}", self.0.display()))?;
        Ok(LogExcerpt(String::from_utf8_lossy(&bytes).into()))
    }

    /// Writes a record as the real operator does.
    pub fn record(&self, message: &str, error: Option<&str>) -> Result<()> {
        let level = if error.is_some() { "error" } else { "info" };
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let error = error.map(|error| format!(r#","error":{}"#, json!(error))).unwrap_or_default();
        self.append(&format!("{RECORD}{level}\",\"ts\":\"{time}\",\"msg\":{}{error}}}\n", json!(message)))
    }

    /// Writes the cause of a failed upgrade as the real operator does.
    pub fn record_cause(&self, cause: &str) -> Result<()> {
        self.append(&format!("{CAUSE}{cause}"))
    }

    fn append(&self, text: &str) -> Result<()> {
        (File::options().create(true).append(true).open(&self.0))
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}

impl LogExcerpt {
    /// The errors of the records with this message.
    pub fn errors(&self, message: &str) -> Vec<String> {
        let records = self.0.lines().filter_map(|line| serde_json::from_str(&line[line.rfind(RECORD)?..]).ok());
        records.filter(|record: &Value| record["msg"] == message).map(|record| text(&record["error"]).into()).collect()
    }

    /// Why the first upgrade in the excerpt failed, and why the first rollback did if it failed too.
    pub fn cause(&self) -> Option<String> {
        let cause = self.0.split_once(CAUSE)?.1.split(RECORD).next()?.trim();
        Some(match self.errors(ROLLBACK_FAILED).first() {
            Some(rollback) => format!("{cause}\nThen the {rollback}"),
            None => cause.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_cut_out_from_between_the_records() {
        let dir = tempfile::tempdir().unwrap();
        let log = OperatorLog(dir.path().join("log"));
        log.record_cause("an earlier step's").unwrap();
        let position = log.end();
        log.record("Reconciled release", None).unwrap();
        log.record_cause("2 errors:\n\t* {\"a\":1} is immutable\n").unwrap();
        log.record(ROLLBACK_FAILED, Some("rollback failed: no \"old\"")).unwrap();
        let cause = log.since(position).unwrap().cause().unwrap();
        assert_eq!(cause, "2 errors:\n\t* {\"a\":1} is immutable\nThen the rollback failed: no \"old\"");
        assert_eq!(log.since(log.end()).unwrap().cause(), None);
    }
}
