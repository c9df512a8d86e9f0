//! A chart's files in memory, within fixed limits.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use driftsim_core::InputError;
use sha2::{Digest, Sha256};

/// Helm's own limit for an unpacked chart.
pub(super) const MAX_BYTES: u64 = 100 << 20;
pub(super) const MAX_ENTRIES: usize = 20_000;

/// Regular files by their path inside the chart. No path leaves the chart.
#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    content: BTreeMap<PathBuf, Vec<u8>>,
    bytes: u64,
}

impl Files {
    /// Refuses by the declared `size`, before reading anything.
    pub(super) fn add(&mut self, path: PathBuf, size: u64, reader: impl Read) -> Result<(), InputError> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(too_large(format!("{} takes the chart past the limit of {limit} MiB", path.display())));
        }
        if self.content.len() >= MAX_ENTRIES {
            return Err(too_many());
        }
        let mut bytes = Vec::new();
        (reader.take(size).read_to_end(&mut bytes))
            .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
        self.content.insert(path, bytes);
        Ok(())
    }

    /// Adds another chart's files below `dir`.
    pub(super) fn nest(&mut self, dir: &Path, other: &Self) -> Result<(), InputError> {
        other.iter().try_for_each(|(path, bytes)| self.add(dir.join(path), bytes.len() as u64, bytes))
    }

    pub(super) fn get(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        self.content.get(path.as_ref()).map(Vec::as_slice)
    }

    pub(super) fn remove(&mut self, path: impl AsRef<Path>) {
        self.content.remove(path.as_ref());
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.content.iter().map(|(path, bytes)| (path.as_path(), bytes.as_slice()))
    }

    /// SHA-256 of names and content, so the same for a folder and for its archive.
    pub(super) fn digest(&self) -> String {
        let parts = self.iter().flat_map(|(path, bytes)| [path.as_os_str().as_encoded_bytes(), bytes]);
        let add = |hash: Sha256, part: &[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
        hex::encode(parts.fold(Sha256::new(), add).finalize())
    }

    pub(super) fn write(&self, dir: &Path) -> Result<()> {
        self.iter().try_for_each(|(path, bytes)| {
            let path = dir.join(path);
            (fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, bytes)))
                .with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

pub(super) fn too_many() -> InputError {
    too_large(format!("the chart holds more than the limit of {MAX_ENTRIES} files and folders"))
}

fn too_large(message: String) -> InputError {
    InputError::new(message).help("list what is no part of the chart in its .helmignore")
}
