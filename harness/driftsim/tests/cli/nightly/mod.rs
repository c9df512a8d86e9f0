//! Shards, merging, reports, and the files under .github.

mod github;
mod page;
mod release;
mod selection;
mod workflow;

use crate::support::{Execution, Project};

/// Runs without programs, so that every trial ends at once and is inconclusive.
pub fn without_programs(project: &Project, args: &str) -> Execution {
    Execution::of(
        project.command(args).env("DRIFTSIM_OFFLINE", "1").env("DRIFTSIM_CACHE", project.path().join(".cache")),
    )
}
