//! Commands that build scenarios from a chart's history or a user's manifests.

use anyhow::Result;
use driftsim_core::judge::Verdict;

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

pub fn dispatch(command: Command, _offline: bool) -> Result<Verdict> {
    match command {}
}
