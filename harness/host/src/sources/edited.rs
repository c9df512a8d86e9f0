//! A chart's texts, and a copy of it with some of them changed, to see what those do to its rendering.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::Result;
use driftsim_core::yaml;

use super::{Chart, archive, files::FileSet};

impl Chart {
    /// The text files by their path, with the packed subcharts unpacked at every depth.
    pub fn texts(&self) -> Result<&BTreeMap<String, String>> {
        if let Some(texts) = self.texts.get() {
            return Ok(texts);
        }
        let files = self.unpacked()?;
        let texts = files.iter().filter_map(|(path, bytes)| Some((path.to_str()?.into(), text_of(bytes)?)));
        Ok(self.texts.get_or_init(|| texts.collect()))
    }

    /// The texts of the files that Helm takes CRDs from, in the chart and in its subcharts.
    pub fn crd_files(&self) -> Result<BTreeMap<String, String>> {
        let files = self.texts()?.iter().filter(|(path, _)| is_crd_file(path));
        Ok(files.map(|(path, text)| (path.clone(), text.clone())).collect())
    }

    /// Writes the chart to `dir` with `changed` in place of those of its [`texts`](Self::texts). It has no values schema,
    /// which might refuse them.
    pub fn edited(&self, changed: &BTreeMap<&str, &str>, dir: PathBuf) -> Result<Self> {
        let mut files = self.unpacked()?;
        // What .helmignore names is gone already, and it must not apply to the subcharts now.
        files.retain(|path| !path.ends_with("values.schema.json") && path != Path::new(".helmignore"));
        for (path, text) in changed {
            files.replace(path, text.as_bytes());
        }
        files.write(&dir)?;
        Ok(Self {
            info: self.info.clone(),
            dir,
            kube_version: self.kube_version.clone(),
            files,
            texts: OnceLock::new(),
            is_library: self.is_library,
            placeholder_in: self.placeholder_in.clone(),
        })
    }

    fn unpacked(&self) -> Result<FileSet> {
        let mut files = FileSet::default();
        unpack(&self.files, Path::new(""), &mut files)?;
        Ok(files)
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
