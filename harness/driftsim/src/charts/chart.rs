use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use driftsim_core::recording::ChartInfo;

use super::{archive, files::Files, metadata};

/// A private copy with its dependencies in `charts/` and no symbolic links. Shared between trials: never write to it.
#[derive(Debug)]
pub struct Chart {
    pub info: ChartInfo,
    pub dir: PathBuf,
    pub(super) files: Files,
}

impl Chart {
    /// Writes the chart as a `.tgz` that Helm reads, with another `version` in Chart.yaml if one is given.
    pub fn package(&self, version: Option<&str>, to: &Path) -> Result<()> {
        let changed = version.map(|version| self.metadata_with(version)).transpose()?;
        let files = self.files.iter().map(|(path, bytes)| match &changed {
            Some(changed) if path == Path::new(metadata::FILE) => (path, changed.as_bytes()),
            _ => (path, bytes),
        });
        archive::write(&self.info.name, files, to).with_context(|| format!("cannot write {}", to.display()))
    }

    /// As JSON, which is YAML too.
    fn metadata_with(&self, version: &str) -> Result<String> {
        let mut fields = metadata::document(metadata::FILE, self.files.get(metadata::FILE).unwrap_or_default())?;
        fields["version"] = version.into();
        Ok(fields.to_string())
    }
}
