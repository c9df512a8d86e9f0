//! `gate`: the working tree's charts against their released versions.

mod accounting;
mod base;
mod baselines;
mod chart_testing;
mod controls;
mod drafts;
mod inventory;
mod leftovers;
mod planned;
mod scope;
mod subject;
#[cfg(test)]
mod tests;
mod variants;

use std::{num::NonZeroUsize, path::PathBuf};

use driftsim_core::plan::Selection;
use driftsim_host::sources::Range;

use super::draft::ReleaseOptions;
pub use planned::PlannedGate;

/// What the command line says to `gate`. It wins over driftsim.yaml, and that over chart-testing's file.
#[derive(Debug, Default)]
pub struct Gate {
    /// The charts' folders. Without any, the charts that have changed are tested.
    pub charts: Vec<PathBuf>,
    /// A folder in the repository whose charts are tested.
    pub here: PathBuf,
    /// Whether to test every chart, changed or not.
    pub all: bool,
    /// What to compare with in place of the target branch.
    pub since: Option<String>,
    /// The branch or commit that CI says the change is to be merged into.
    pub pull_request: Option<String>,
    pub ct_config: Option<PathBuf>,
    /// Where the charts are published: oci://HOST/PATH/CHART, https://HOST/REPO#CHART or git+URL#PATH.
    pub from: Option<String>,
    /// Only the newest N releases.
    pub last: Option<NonZeroUsize>,
    /// Only releases in this range, such as '>=1.2 <2'.
    pub versions: Option<Range>,
    /// Take pre-releases too.
    pub prereleases: bool,
    /// Only the `ci/` files that fit one of these patterns.
    pub ci: Vec<String>,
    /// Whether findings that the target branch has too count like any other.
    pub strict: bool,
    /// Whether to start no cluster.
    pub dry_run: bool,
    pub release: ReleaseOptions,
    pub selection: Selection,
}
