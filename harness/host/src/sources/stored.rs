//! The chart of a running release, as a source like any other.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
    sync::Arc,
};

use anyhow::{Result, ensure};
use driftsim_core::{chart_ref::ChartRef, copy::StoredChart, yaml};

use super::{Chart, Sources, edited::is_crd_file, files::FileSet, metadata};

impl Sources {
    /// Makes a release's chart available, and returns its reference. Helm stores no subcharts, so they are taken from
    /// `lender`, without their CRDs. Returns `None` if that lacks one.
    pub fn add_stored(&self, release: &str, stored: &StoredChart, lender: Option<&Chart>) -> Result<Option<ChartRef>> {
        let mut files = FileSet::default();
        for (path, bytes) in &stored.files {
            let stays_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(stays_inside, "Helm's record of release {release} has a file outside its chart: {path:?}");
            files.insert(path.into(), bytes)?;
        }
        let lent = lender.map(Chart::texts).transpose()?.cloned().unwrap_or_default();
        let mut lacking: BTreeSet<&str> = stored.dependencies.iter().map(String::as_str).collect();
        for (path, text) in &lent {
            let Some(folder) = path.strip_suffix(metadata::FILE) else { continue };
            let documents = yaml::documents(path, text).unwrap_or_default();
            let name = documents.first().and_then(|document| document.value["name"].as_str()).unwrap_or_default();
            if folder.starts_with("charts/") && folder.matches('/').count() == 2 && lacking.remove(name) {
                let is_lent = |own: &str| own.starts_with(folder) && !is_crd_file(own);
                for (path, text) in lent.iter().filter(|(own, _)| is_lent(own)) {
                    files.insert(path.into(), text.as_bytes())?;
                }
            }
        }
        if !lacking.is_empty() {
            return Ok(None);
        }
        let reference = ChartRef::Release { name: release.into(), digest: files.digest() };
        self.charts.get(reference.clone(), || self.finish(&reference, files, None).map(Arc::new))?;
        Ok(Some(reference))
    }
}
