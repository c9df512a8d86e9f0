//! The files of a repository at one moment, as a commit in a private git store and as a folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use driftsim_core::chart_ref::Address;

use super::{archive, edited::text_of, memo::Memo};

/// Git's mode for a symbolic link.
pub(super) const LINK: &str = "120000";

/// The files of a repository at one moment. It has no submodule, and no link that leads out of it. Trials share it, so
/// never write to it.
#[derive(Debug)]
pub struct Tree {
    /// The canonical folder with the files, and without `.git`.
    pub dir: PathBuf,
    /// The id of a commit without a parent, which is the same for the same files.
    pub commit: String,
    /// The commit of each submodule that is left out, by its path.
    pub submodules: BTreeMap<String, String>,
    /// The id of each link that is left out, by its path.
    pub(super) strays: BTreeMap<String, String>,
    /// Each file by its path from the top folder.
    pub(super) files: BTreeMap<PathBuf, GitEntry>,
}

/// What git knows of a file.
#[derive(Debug, PartialEq)]
pub(super) struct GitEntry {
    pub(super) mode: String,
    /// The id of the file's content.
    pub id: String,
}

/// The trees and the bare clones that a run has made.
pub(super) struct Trees {
    pub(super) trees: Memo<(Option<PathBuf>, Option<String>), Arc<Tree>>,
    pub(super) clones: Memo<Address, PathBuf>,
    /// The lock that is held while the store is made or given more objects to borrow.
    pub(super) store: Mutex<()>,
}

impl Default for Trees {
    fn default() -> Self {
        Self { trees: Memo::new(), clones: Memo::new(), store: Mutex::default() }
    }
}

/// The keys that only one of two maps has, or whose values differ.
fn differing<'a, K: Ord, V: PartialEq>(
    one: &'a BTreeMap<K, V>,
    other: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    one.keys().chain(other.keys()).filter(|key| one.get(key) != other.get(key))
}

impl Tree {
    /// A gzipped tar archive of its files.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let files = self
            .files
            .keys()
            .map(|path| Ok((path.as_path(), fs::read(self.dir.join(path))?)))
            .collect::<Result<Vec<_>>>()?;
        Ok(archive::write("", files.iter().map(|(path, bytes)| (*path, &bytes[..])))?)
    }

    /// Copies the files into the folder `to`, for a program that writes beside them. Links stay links.
    pub fn copy_to(&self, to: &Path) -> Result<()> {
        for file in self.files.keys() {
            let original = self.dir.join(file);
            let copy = to.join(file);
            fs::create_dir_all(copy.parent().unwrap_or(to))?;
            match fs::read_link(&original) {
                Ok(target) => std::os::unix::fs::symlink(target, copy),
                Err(_) => fs::copy(original, copy).map(drop),
            }
            .with_context(|| format!("cannot copy {}", file.display()))?;
        }
        Ok(())
    }

    /// The text of a file, unless it is missing or binary.
    pub fn text(&self, file: &Path) -> Option<String> {
        text_of(&fs::read(self.dir.join(file)).ok()?)
    }

    /// The files that only one of the two has, or that differ.
    pub fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        differing(&self.files, &other.files).cloned().collect()
    }

    /// The submodules and the left-out links that only one of the two trees has, or that differ.
    pub fn omitted_differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        differing(&self.submodules, &other.submodules)
            .chain(differing(&self.strays, &other.strays))
            .map(Into::into)
            .collect()
    }

    /// The files at or below `path`.
    pub fn files_under<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.files.range(path.to_path_buf()..).map(|(file, _)| file).take_while(move |file| file.starts_with(path))
    }
}
