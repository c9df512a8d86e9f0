//! `driftsim new`.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::judge::Verdict;

use super::output;
use crate::workflows::new;

/// The arguments of `driftsim new`.
#[derive(Debug, clap::Args)]
pub struct NewArgs {
    /// The folder to write it in, or the file's own name
    #[arg(default_value = "repro")]
    path: PathBuf,
    /// The chart to install [default: a small one, written beside the scenario]
    #[arg(long, value_name = "CHART", requires = "to")]
    from: Option<String>,
    /// The chart to upgrade to, or just @VERSION
    #[arg(long, value_name = "CHART", requires = "from")]
    to: Option<String>,
}

impl NewArgs {
    pub fn run(self) -> Result<Verdict> {
        let Self { path, from, to } = self;
        let files = new::NewScenario { path, from, to }.write()?;
        files.iter().try_for_each(|file| output::print(&format!("wrote {}\n", file.display())))?;
        output::print(&format!("next: driftsim run {}\n", files[0].display()))?;
        Ok(Verdict::Pass)
    }
}
