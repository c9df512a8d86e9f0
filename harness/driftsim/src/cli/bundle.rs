//! `driftsim bundle`.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::{InputError, judge::Verdict};
use driftsim_host::process::interrupt_on_signals;

use super::{
    flags::{RunFlags, hiding},
    output,
};
use crate::{progress::Progress, workflows::bundle};

/// The arguments of `driftsim bundle`.
#[derive(Debug, clap::Args)]
#[command(mut_args(hiding(&["shard"])))]
pub struct BundleArgs {
    /// A scenario file
    scenario: PathBuf,
    /// The file to write; it must not exist [default: the scenario's name with .driftsim.tgz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Pack this recording, which --out saved, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    recording: Vec<PathBuf>,
    /// Let the scenario start programs
    #[arg(long)]
    allow_exec: bool,
    #[command(flatten)]
    running: RunFlags,
}

impl BundleArgs {
    /// Makes the bundle and prints its report. A failing trial is what a bundle is for, so only an inconclusive one
    /// keeps the command from passing.
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { scenario, output, recording, allow_exec, running } = self;
        if running.shard.is_some() {
            return Err(InputError::new("a bundle cannot be made in shards").help("leave out --shard").into());
        }
        interrupt_on_signals()?;
        let selection = running.selection();
        let times = running.fan_out().times;
        let options = bundle::Bundle { scenario, output, recording, allow_exec, selection, times };
        let report = bundle::bundle(&options, running.options(offline), Progress::on_stderr())?;
        Ok(match output::report(&report, &running.reporting, running.out.as_deref())? {
            Verdict::Inconclusive => Verdict::Inconclusive,
            _ => Verdict::Pass,
        })
    }
}
