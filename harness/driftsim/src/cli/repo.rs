//! `driftsim repo`.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::{InputError, judge::Verdict};

use super::{
    flags::{RunFlags, hiding, variable},
    output,
    run::runner,
};
use crate::workflows::repo;

/// The arguments of `driftsim repo`.
#[derive(Debug, clap::Args)]
#[command(mut_args(hiding(&["shard"])))]
pub struct RepoArgs {
    /// The file or folder that is applied by hand to bootstrap a cluster, or a helmfile [default: all that the repository has]
    path: Option<PathBuf>,
    /// Bring up this git commit first, and test the move to the working tree
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Run every unit, and not only those that the change reaches
    #[arg(long)]
    all: bool,
    /// Start from a copy of your cluster, which is only read, in place of an install of the base
    #[arg(long)]
    live: bool,
    /// Let a helmfile run, which can start any program
    #[arg(long)]
    allow_exec: bool,
    /// What Flux puts for ${NAME}, where the repository lacks it or has it encrypted; a helmfile's environment variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable())]
    var: Vec<(String, String)>,
    /// Mirrors, prerequisites and accepted findings [default: driftsim.yaml in the repository's top folder]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also write the scenarios to this folder, for `run`
    #[arg(long, value_name = "PATH")]
    save: Option<PathBuf>,
    #[command(flatten)]
    running: RunFlags,
}

impl RepoArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { path, base, all, live, allow_exec, var, config, save, running } = self;
        if running.shard.is_some() {
            return Err(InputError::new("`repo` takes no --shard").help("its second trial builds on the first").into());
        }
        let selection = running.selection();
        let live = live || running.clusters.snapshot.is_some();
        let times = running.fan_out().times;
        let takes_all = path.is_none();
        let path = path.unwrap_or(".".into());
        let options = repo::Repo { path, base, all, live, allow_exec, variables: var, config, save, selection, times };
        let runner = runner(&running, offline)?;
        let report = if takes_all { options.run_every_bootstrap(&runner) } else { options.run(&runner) };
        output::report(&report?, &running.reporting, running.out.as_deref())
    }
}
