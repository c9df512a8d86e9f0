use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use driftsim_core::{chart_ref::ChartRef, recording::ChartInfo};

use super::{
    Chart, archive,
    folder::{self, Reach},
    ignore,
    metadata::Metadata,
};
use crate::{process::Workspace, programs::Programs};

/// Fetches each reference once per run. The copies go when this is dropped.
pub struct Charts {
    programs: Arc<Programs>,
    workspace: Workspace,
    charts: Mutex<BTreeMap<ChartRef, Arc<Chart>>>,
}

impl Charts {
    pub fn new(programs: Arc<Programs>) -> Result<Self> {
        Ok(Self { programs, workspace: Workspace::new()?, charts: Mutex::default() })
    }

    /// The error is an [`InputError`](driftsim_core::InputError) where the reference is at fault, and any other where the network or a server is.
    pub fn get(&self, reference: &ChartRef) -> Result<Arc<Chart>> {
        let mut charts = self.charts.lock().unwrap();
        if let Some(chart) = charts.get(reference) {
            return Ok(chart.clone());
        }
        let ChartRef::Local(path) = reference;
        let path = Reach::Anywhere.resolve(path, path)?;
        let mut files = if path.is_dir() { folder::read(&path, Reach::Anywhere) } else { archive::open(&path) }?;
        files.remove(ignore::FILE);
        let Metadata { name, version, app_version } = Metadata::of(&files)?;
        let dir = self.workspace.dir(&format!("{}/{name}", charts.len()))?;
        files.write(&dir)?;
        let info = ChartInfo {
            reference: reference.to_string(),
            name,
            version,
            app_version,
            digest: files.digest(),
            tag: None,
        };
        Ok(charts.entry(reference.clone()).or_insert(Arc::new(Chart { info, dir, files })).clone())
    }
}
