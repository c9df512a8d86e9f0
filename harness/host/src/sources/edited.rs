//! A copy of a chart with some files changed, to see what those do to its rendering.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::yaml;

use super::{Chart, archive, files::FileSet};

/// A chart's files with its packed subcharts unpacked, at every depth.
pub struct Unpacked<'a> {
    chart: &'a Chart,
    files: FileSet,
}

impl Chart {
    /// The chart's files with its packed subcharts unpacked.
    pub fn unpacked(&self) -> Result<Unpacked<'_>> {
        let mut files = FileSet::default();
        unpack(&self.files, Path::new(""), &mut files)?;
        Ok(Unpacked { chart: self, files })
    }
}

fn unpack(from: &FileSet, folder: &Path, into: &mut FileSet) -> Result<()> {
    for (path, bytes) in from.iter() {
        let is_subchart = path.extension().is_some_and(|ending| ending == "tgz")
            && path.parent().is_some_and(|parent| parent.ends_with("charts"));
        // A subchart that is damaged stays as it is, for Helm to refuse.
        match is_subchart.then(|| archive::read(bytes).ok()).flatten() {
            Some(subchart) => unpack(&subchart, &folder.join(path.with_extension("unpacked")), into)?,
            None => into.insert(folder.join(path), bytes)?,
        }
    }
    Ok(())
}

impl Unpacked<'_> {
    /// The text files by their path.
    pub fn texts(&self) -> BTreeMap<String, String> {
        self.files.iter().filter_map(|(path, bytes)| Some((path.to_str()?.into(), text_of(bytes)?))).collect()
    }

    /// The texts of the files that Helm takes CRDs from, in the chart and in its subcharts.
    pub fn crd_files(&self) -> BTreeMap<String, String> {
        self.texts().into_iter().filter(|(path, _)| is_crd_file(path)).collect()
    }

    /// Writes the chart to `dir` with `changed` in place of those files. It has no values schema, which might refuse them.
    pub fn write(&self, changed: &BTreeMap<&str, &str>, dir: PathBuf) -> Result<Chart> {
        let mut files = FileSet::default();
        // What .helmignore names is gone already, and it must not apply to the subcharts now.
        let is_kept = |path: &Path| !path.ends_with("values.schema.json") && path != Path::new(".helmignore");
        for (path, bytes) in self.files.iter().filter(|(path, _)| is_kept(path)) {
            let text = path.to_str().and_then(|path| changed.get(path));
            files.insert(path.into(), text.map_or(bytes, |text| text.as_bytes()))?;
        }
        files.write(&dir)?;
        let Chart { info, kube_version, is_library, placeholder_in, .. } = self.chart;
        Ok(Chart {
            info: info.clone(),
            dir,
            kube_version: kube_version.clone(),
            files,
            is_library: *is_library,
            placeholder_in: placeholder_in.clone(),
        })
    }
}

/// Whether Helm takes CRDs from the file at this path of a chart.
pub(super) fn is_crd_file(path: &str) -> bool {
    path.split('/').step_by(2).find(|part| *part != "charts") == Some("crds")
        && [".yaml", ".yml", ".json"].iter().any(|ending| path.to_lowercase().ends_with(ending))
}

/// The text of a file, or `None` for a binary one. One stray byte, as from Latin-1, does not make a file binary.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => yaml::decode("", bytes).ok(),
        _ => (!bytes.contains(&0)).then(|| String::from_utf8_lossy(bytes).into()),
    }
}
