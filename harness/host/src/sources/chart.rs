//! A fetched chart.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use driftsim_core::{InputError, chart_ref::ChartRef, recording::ChartInfo};

use super::{
    archive,
    files::FileSet,
    metadata::{self, Metadata},
};

/// A private copy of a chart, with its dependencies in `charts/` and no symbolic links. Trials share it, so never write
/// to it.
pub struct Chart {
    pub info: ChartInfo,
    pub dir: PathBuf,
    /// The `kubeVersion` of Chart.yaml.
    pub kube_version: Option<String>,
    pub(super) files: FileSet,
    /// The result of [`Self::texts`], once it has been asked for.
    pub(super) texts: OnceLock<BTreeMap<String, String>>,
    pub(super) is_library: bool,
    /// The git tag of a chart whose version is a placeholder. `info` lacks it, so that nothing compares the two.
    pub(super) placeholder_in: Option<String>,
}

/// Shows nothing of the files, which may hold secrets.
impl fmt::Debug for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chart").field("info", &self.info).field("dir", &self.dir).finish_non_exhaustive()
    }
}

/// Refuses a folder that holds a library chart. It fetches nothing, so any other reference passes.
pub fn refuse_library(reference: &ChartRef) -> Result<(), InputError> {
    match reference {
        ChartRef::Local(dir) if Metadata::in_folder(dir).is_some_and(|own| own.is_library) => Err(library(reference)),
        _ => Ok(()),
    }
}

fn library(reference: impl fmt::Display) -> InputError {
    InputError::new(format!("{reference} is a library chart (`type: library`), which cannot be installed"))
        .help("test a chart that depends on it")
}

impl Chart {
    /// Refuses a library chart.
    pub fn check_installable(&self) -> Result<(), InputError> {
        if self.is_library { Err(library(&self.info.reference)) } else { Ok(()) }
    }

    /// The git or OCI tag that was asked for.
    pub fn tag(&self) -> Option<&str> {
        self.info.tag.as_deref().or(self.placeholder_in.as_deref())
    }

    /// Whether the chart came from a git tag, and gets its real version only when it is packaged.
    pub fn has_placeholder_version(&self) -> bool {
        self.placeholder_in.is_some()
    }

    /// Every file, by its path inside the chart.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.files.iter()
    }

    /// Writes the chart as a `.tgz` that Helm reads, with another `version` in Chart.yaml if one is given.
    pub fn package(&self, version: Option<&str>, to: &Path) -> Result<()> {
        let changed = version.map(|version| self.metadata_with(version)).transpose()?;
        let files = self.files.iter().map(|(path, bytes)| match &changed {
            Some(changed) if path == Path::new(metadata::FILE) => (path, changed.as_bytes()),
            _ => (path, bytes),
        });
        std::fs::write(to, archive::write(&self.info.name, files)?)
            .with_context(|| format!("cannot write {}", to.display()))
    }

    /// The chart as a `.tgz`. The same chart gives the same bytes.
    pub fn archive(&self) -> Result<Vec<u8>> {
        Ok(archive::write(&self.info.name, self.files.iter())?)
    }

    /// The chart's Chart.yaml with another version. It is written as JSON, which is YAML too.
    pub(super) fn metadata_with(&self, version: &str) -> Result<String> {
        let mut fields = metadata::document(metadata::FILE, self.files.get(metadata::FILE).unwrap_or_default())?;
        fields["version"] = version.into();
        Ok(fields.to_string())
    }
}
