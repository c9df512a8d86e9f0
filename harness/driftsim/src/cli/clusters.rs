use anyhow::{Result, bail};
use driftsim_core::judge::Verdict;

#[derive(Debug, clap::Args)]
pub struct Clean {}

pub fn clean(_: &Clean, _offline: bool) -> Result<Verdict> {
    bail!("not implemented")
}
