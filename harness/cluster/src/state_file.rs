//! Records of what would outlive a killed run, for `driftsim clean`.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "clusters";
const SUFFIX: &str = "jsonl";

/// One line of a state file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A kind cluster with its companions, on the engine that `DOCKER_HOST` named.
    Kind { name: String, docker_host: Option<String> },
    /// The cluster that the following objects are on.
    Existing { kubeconfig: PathBuf, context: String },
    /// An object that a trial made on an existing cluster. `path` is its URL path.
    Made { path: String, uid: String, by_user: bool },
    /// The file's holder is a process that `--keep` left.
    Kept,
    /// Asks the process that `--keep` left to remove its clusters and end.
    Release,
}

/// A file of records, locked for as long as the process that wrote them lives.
pub struct StateFile {
    path: PathBuf,
    file: File,
}

impl StateFile {
    /// Creates and locks a new state file in the cache, with one record.
    pub fn create(cache: &Path, first: &Record) -> Result<Self> {
        let dir = cache.join(FOLDER);
        let create = || {
            fs::create_dir_all(&dir)?;
            // The file is locked before it gets the name under which `clean` looks for it.
            let fresh = tempfile::Builder::new().prefix("").append(true).tempfile_in(&dir)?;
            fresh.as_file().lock()?;
            let path = fresh.path().with_extension(SUFFIX);
            let state = Self { file: fresh.persist_noclobber(&path)?, path };
            state.add(first).map(|()| state)
        };
        create().with_context(|| format!("cannot write in {}", dir.display()))
    }

    /// Opens all of this user's state files, whether their process lives or not.
    pub fn all(cache: &Path) -> Vec<Self> {
        let paths = fs::read_dir(cache.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
        let open = |path: PathBuf| Some(Self { file: File::options().append(true).open(&path).ok()?, path });
        paths.filter(|path| path.extension().is_some_and(|suffix| suffix == SUFFIX)).filter_map(open).collect()
    }

    /// Whether the file's process has ended. If so, this process takes the file's lock.
    pub fn is_abandoned(&self) -> bool {
        self.file.try_lock().is_ok()
    }

    pub fn add(&self, record: &Record) -> Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        (&self.file).write_all(line.as_bytes()).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn records(&self) -> Vec<Record> {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Deletes the file. Call it once all that the records name is gone.
    pub fn close(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
