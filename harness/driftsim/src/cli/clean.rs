//! `driftsim clean`.

use anyhow::Result;
use driftsim_cluster::sweep;
use driftsim_core::{judge::Verdict, report::printable};
use driftsim_host::programs::Programs;

use super::output;
use crate::progress::Progress;

/// The arguments of `driftsim clean`.
#[derive(Debug, clap::Args)]
pub struct CleanArgs {
    /// Also remove the clusters that --keep left
    #[arg(long)]
    kept: bool,
    /// Also delete the objects that a trial left on an existing cluster
    #[arg(long)]
    allow_changes: bool,
}

impl CleanArgs {
    /// Removes what earlier runs left, and lists it. The result is inconclusive if something could not be removed.
    pub fn run(&self, offline: bool) -> Result<Verdict> {
        let programs = Programs::from_env(offline, Progress::on_stderr().bars())?;
        let swept = sweep(programs.cache(), self.kept, self.allow_changes)?;
        let mut lines: Vec<String> = swept.removed.iter().map(|what| format!("removed {what}")).collect();
        lines.extend(swept.left.iter().map(|what| format!("left {what}")));
        if swept.kept > 0 {
            lines.push("left what --keep holds; pass --kept to remove it".into());
        }
        if lines.is_empty() {
            lines.push("nothing was left to remove".into());
        }
        output::print(&printable(&(lines.join("\n") + "\n")))?;
        Ok(if swept.left.is_empty() { Verdict::Pass } else { Verdict::Inconclusive })
    }
}
