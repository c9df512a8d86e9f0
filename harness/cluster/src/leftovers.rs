//! Removes what the state files of ended processes name, and nothing else.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use driftsim_host::process::{Workspace, pause};

use crate::{
    existing, kind,
    state_file::{Record, StateFile},
};

/// The time in which a process that holds kept clusters must remove them. It decides no verdict.
const RELEASE_LIMIT: Duration = Duration::from_secs(300);
const LOOK: Duration = Duration::from_millis(100);

/// What `driftsim clean` did, with a line for each thing.
#[derive(Default)]
pub struct Sweep {
    pub removed: Vec<String>,
    /// What could not be removed, each with the reason.
    pub left: Vec<String>,
    /// How many processes hold clusters for `--keep`, and were left running.
    pub kept: usize,
}

/// Removes the clusters and objects that ended runs have left. With `kept` it also removes those of `--keep`.
pub fn sweep(cache: &Path, kept: bool, allow_changes: bool) -> Result<Sweep> {
    let mut sweep = Sweep::default();
    for state in StateFile::all(cache).iter().filter(|state| state.records().contains(&Record::Kept)) {
        match (state.is_abandoned(), kept) {
            (true, _) => state.close(),
            (false, false) => sweep.kept += 1,
            (false, true) => {
                release(state)?;
                sweep.removed.push("what a run with --keep left".into());
            }
        }
    }
    for state in StateFile::all(cache).iter().filter(|state| state.is_abandoned()) {
        let (what, outcome) = match state.records().into_iter().next() {
            Some(Record::Kind { name, docker_host }) => {
                (format!("kind cluster {name}"), kind::remove(&name, docker_host))
            }
            Some(Record::Existing { kubeconfig, context }) => {
                let remove = || {
                    ensure!(allow_changes, "pass --allow-changes to delete them");
                    let left = existing::remove(&existing::Upstream::connect(&kubeconfig, &context)?, state)?;
                    ensure!(left.is_empty(), "{}", left.join("; "));
                    Ok(())
                };
                (format!("a trial's objects in context {context} of {}", kubeconfig.display()), remove())
            }
            _ => continue,
        };
        match outcome {
            Ok(()) => {
                state.close();
                sweep.removed.push(what);
            }
            Err(error) => sweep.left.push(format!("{what}: {error:#}")),
        }
    }
    // The first workspace of a process removes those of ended ones.
    Workspace::new()?;
    Ok(sweep)
}

/// Asks the process that holds kept clusters to remove them, and waits until it has ended.
fn release(keeper: &StateFile) -> Result<()> {
    keeper.add(&Record::Release)?;
    let started = std::time::Instant::now();
    while !keeper.is_abandoned() {
        ensure!(started.elapsed() < RELEASE_LIMIT, "a kept cluster was not removed within {RELEASE_LIMIT:?}");
        pause(LOOK)?;
    }
    keeper.close();
    Ok(())
}
