//! A chart's files in memory, within fixed limits.

use std::{
    collections::BTreeMap,
    fmt, fs,
    io::Read,
    ops::Bound,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use driftsim_core::InputError;
use sha2::{Digest, Sha256};

/// Helm's own limit for an unpacked chart.
pub(super) const MAX_BYTES: u64 = 100 << 20;
pub(super) const MAX_ENTRIES: usize = 20_000;

/// Regular files by their path inside the chart. No path leaves the chart.
#[derive(Clone, Default)]
pub(super) struct FileSet {
    content: BTreeMap<PathBuf, Vec<u8>>,
    bytes: u64,
}

impl FileSet {
    /// Adds a file from `reader`. One that is too large is refused by its declared `size`, before anything is read.
    pub(super) fn add(&mut self, path: PathBuf, size: u64, reader: impl Read) -> Result<(), InputError> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(too_large(format!("{} takes the chart past the limit of {limit} MiB", path.display())));
        }
        if self.content.len() >= MAX_ENTRIES {
            return Err(too_many());
        }
        let after = self.content.range::<Path, _>((Bound::Excluded(&*path), Bound::Unbounded)).next();
        let is_folder = after.is_some_and(|(next, _)| next.starts_with(&path));
        if is_folder || path.ancestors().skip(1).any(|above| self.content.contains_key(above)) {
            return Err(InputError::new(format!("{} uses one name for a file and for a folder", path.display())));
        }
        let mut bytes = Vec::new();
        (reader.take(size).read_to_end(&mut bytes))
            .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
        self.content.insert(path, bytes);
        Ok(())
    }

    pub(super) fn insert(&mut self, path: PathBuf, bytes: &[u8]) -> Result<(), InputError> {
        self.add(path, bytes.len() as u64, bytes)
    }

    pub(super) fn get(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        self.content.get(path.as_ref()).map(Vec::as_slice)
    }

    /// Gives a file other content, if there is one at `path`.
    pub(super) fn replace(&mut self, path: impl AsRef<Path>, bytes: &[u8]) {
        if let Some(content) = self.content.get_mut(path.as_ref()) {
            *content = bytes.into();
        }
    }

    pub(super) fn remove(&mut self, path: impl AsRef<Path>) {
        self.content.remove(path.as_ref());
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.content.retain(|path, _| keep(path));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.content.iter().map(|(path, bytes)| (path.as_path(), bytes.as_slice()))
    }

    /// The SHA-256 of names and content, which is the same for a folder and for its archive.
    pub(super) fn digest(&self) -> String {
        let parts = self.iter().flat_map(|(path, bytes)| [path.as_os_str().as_encoded_bytes(), bytes]);
        let add = |hash: Sha256, part: &[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
        hex::encode(parts.fold(Sha256::new(), add).finalize())
    }

    /// Writes every file below `dir`.
    pub(super) fn write(&self, dir: &Path) -> Result<()> {
        self.iter().try_for_each(|(path, bytes)| {
            let path = dir.join(path);
            (fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, bytes)))
                .with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

/// Shows the names without the content, which may hold secrets.
impl fmt::Debug for FileSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.content.keys()).finish()
    }
}

pub(super) fn too_many() -> InputError {
    too_large(format!("the chart holds more than the limit of {MAX_ENTRIES} files and folders"))
}

fn too_large(message: String) -> InputError {
    InputError::new(message).help("list what is no part of the chart in its .helmignore")
}
