//! Finds the charts in a folder that mirrors a Helm repository or a registry.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{archive, metadata::Metadata};

/// A chart in a mirror's folder.
#[derive(Clone)]
pub(super) struct MirroredChart {
    pub name: String,
    pub version: String,
    pub path: PathBuf,
}

/// The charts in the folders and archives at `path`, and up to `depth` levels below it.
pub(super) fn search(path: &Path, depth: usize) -> Vec<MirroredChart> {
    let packed =
        || Metadata::of(&archive::open(path.extension().filter(|ending| *ending == "tgz").map(|_| path)?).ok()?).ok();
    if let Some(Metadata { name, version, .. }) = Metadata::in_folder(path).or_else(packed) {
        return vec![MirroredChart { name, version, path: path.into() }];
    }
    let entries =
        fs::read_dir(path).into_iter().flatten().flatten().filter(|entry| depth > 0 && entry.file_name() != ".git");
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| search(path, depth - 1)).collect()
}
