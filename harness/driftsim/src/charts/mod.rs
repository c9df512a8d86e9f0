//! Fetches a chart from wherever it lives into a private, self-contained copy.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{chart_ref::ChartRef, recording::ChartInfo};

use crate::programs::Programs;

/// A private copy with its dependencies in `charts/` and no symbolic links. Shared between trials: never write to it.
#[derive(Debug)]
pub struct Chart {
    pub info: ChartInfo,
    pub dir: PathBuf,
}

impl Chart {
    /// Writes the chart as a `.tgz` that Helm reads, with another `version` in Chart.yaml if one is given.
    pub fn package(&self, _version: Option<&str>, _to: &Path) -> Result<()> {
        anyhow::bail!("not written yet")
    }

    /// Copies the chart into the new folder `to`.
    pub fn copy_to(&self, _to: &Path) -> Result<()> {
        anyhow::bail!("not written yet")
    }
}

/// Fetches each reference once per run. The copies go when this is dropped.
pub struct Charts {
    programs: Arc<Programs>,
}

impl Charts {
    pub fn new(programs: Arc<Programs>) -> Result<Self> {
        Ok(Self { programs })
    }

    /// The error is an [`InputError`](driftsim_core::InputError) where the reference is at fault, and any other where the network or a server is.
    pub fn get(&self, _reference: &ChartRef) -> Result<Arc<Chart>> {
        anyhow::bail!("not written yet")
    }
}
