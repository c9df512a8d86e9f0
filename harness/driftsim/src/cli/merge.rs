//! `driftsim merge`.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::judge::Verdict;

use super::{flags::ReportFlags, output};
use crate::workflows::merge;

/// The arguments of `driftsim merge`.
#[derive(Debug, clap::Args)]
pub struct MergeArgs {
    /// Folders that --out wrote, or folders that hold them
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// An earlier report.json, or its folder, to compare with
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// Save the merged report in this folder, in every format
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reporting: ReportFlags,
}

impl MergeArgs {
    pub fn run(self) -> Result<Verdict> {
        let Self { results, against, out, reporting } = self;
        let options = merge::Merge { results, against, out, policy: reporting.policy() };
        output::report(&merge::merge(&options)?, &reporting, options.out.as_deref())
    }
}
