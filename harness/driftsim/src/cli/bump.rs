//! `driftsim bump`.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::judge::Verdict;

use super::{
    flags::{ReleaseFlags, RunFlags, variable},
    output,
    run::runner,
};
use crate::workflows::bump;

/// The arguments of `driftsim bump`.
#[derive(Debug, clap::Args)]
pub struct BumpArgs {
    /// Files or folders with the Application or HelmRelease, and with its source and values objects
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The new version [default: the one in the files]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// The old version [default: the one in the files]
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// Take the old version and values from this git commit. Alone, it tests every release that has changed since
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Only the Application or HelmRelease of this name
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    name: Option<String>,
    /// Which of an Application's several charts is bumped
    #[arg(long, value_name = "NAME")]
    chart: Option<String>,
    /// What Flux would put for ${NAME}
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable())]
    var: Vec<(String, String)>,
    /// Start from a copy of your cluster, which is only read, in place of an install of the old version
    #[arg(long)]
    live: bool,
    /// Roll back at the end
    #[arg(long)]
    rollback: bool,
    /// Uninstall at the end
    #[arg(long)]
    uninstall: bool,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    running: RunFlags,
}

impl BumpArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { paths, to, from, base, name, chart, var, live, rollback, uninstall, release, running } = self;
        let release = release.into();
        let live = live || running.clusters.snapshot.is_some();
        let selection = running.selection();
        let options =
            bump::Bump { paths, to, from, base, name, chart, var, live, rollback, uninstall, release, selection };
        output::report(
            &options.run(&runner(&running, offline)?, running.fan_out())?,
            &running.reporting,
            running.out.as_deref(),
        )
    }
}
