//! Folders of the cache that are either whole or absent, whatever runs beside us and however we end.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::integrity::{self, Depth};
use crate::process::pause;

/// One installed program's folder, and the name of its binary.
pub(super) struct CacheEntry {
    dir: PathBuf,
    binary: String,
}

impl CacheEntry {
    pub(super) fn new(cache: &Path, name: &str, binary: impl Into<String>) -> Self {
        Self { dir: cache.join("programs").join(name), binary: binary.into() }
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The path of the binary: `None` if it is not installed, and an error if it is damaged.
    pub(super) fn binary(&self, depth: Depth) -> Result<Option<PathBuf>> {
        let Some(binary) = self.binary_in(&self.dir) else { return Ok(None) };
        integrity::verify(&self.dir, &binary, depth).with_context(|| format!("{} is damaged", binary.display()))?;
        Ok(Some(binary))
    }

    /// Looks for the binary in `dir`. A Terraform provider lies deep in `plugins`, under its source address.
    fn binary_in(&self, dir: &Path) -> Option<PathBuf> {
        let plain = dir.join("bin").join(&self.binary);
        if plain.is_file() { Some(plain) } else { search(&dir.join("plugins"), &self.binary) }
    }

    /// Has `fill` write the folder's content, unless another thread or process does so first.
    /// `fill` gets the folder to fill and one for its downloads.
    pub(super) fn install(
        &self,
        on_wait: impl FnOnce(),
        fill: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let _lock = self.lock(on_wait)?;
        if let Ok(Some(binary)) = self.binary(Depth::Quick) {
            return Ok(binary);
        }
        let scratch = self.dir.with_added_extension("partial");
        // Only the lock's holder writes this, so what is there was left by a killed run.
        remove(&scratch)?;
        let filled = self.fill_and_rename(&scratch, fill);
        let _ = fs::remove_dir_all(&scratch);
        filled?;
        self.binary(Depth::Quick)?.with_context(|| format!("{} was removed while we installed it", self.dir.display()))
    }

    /// Fills a folder in `scratch`, and gives it the entry's name once it is whole.
    fn fill_and_rename(&self, scratch: &Path, fill: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<()> {
        let content = scratch.join("content");
        fs::create_dir_all(&content).with_context(|| format!("cannot create {}", content.display()))?;
        fill(&content, scratch)?;
        let binary = self.binary_in(&content).with_context(|| format!("the download holds no {}", self.binary))?;
        // Else a power cut could leave the name without the bytes.
        File::open(&binary)?.sync_all()?;
        integrity::record(&content, &binary)?;
        // A damaged folder goes only now, because it can hold a sound program too.
        remove(&self.dir)?;
        fs::rename(&content, &self.dir).with_context(|| format!("cannot create {}", self.dir.display()))
    }

    /// Takes the entry's lock. It polls, so that Ctrl-C ends the wait, which the holder's own stall timeout bounds.
    fn lock(&self, on_wait: impl FnOnce()) -> Result<File> {
        let path = self.dir.with_added_extension("lock");
        let parent = path.parent().context("a cache entry has a parent")?;
        let file = fs::create_dir_all(parent).and_then(|()| File::create(&path)).with_context(|| {
            format!("cannot write in {}; set DRIFTSIM_CACHE to a folder that you can write", parent.display())
        })?;
        let mut on_wait = Some(on_wait);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {
                    if let Some(on_wait) = on_wait.take() {
                        on_wait();
                    }
                }
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("cannot lock {}", path.display()));
                }
            }
            pause(Duration::from_millis(100))?;
        }
    }
}

/// The names in the cache's folder of programs.
pub(super) fn installed_names(cache: &Path) -> impl Iterator<Item = String> {
    let entries = cache.join("programs").read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into())
}

/// Keeps a cache that lies inside a checkout, as GitLab's must, from counting as the repository's own files.
pub(super) fn hide_from_git(cache: &Path) {
    let is_top = |dir: &Path| dir.join(".git").exists();
    let file = cache.join(".gitignore");
    if !is_top(cache) && cache.ancestors().any(is_top) && file.symlink_metadata().is_err() {
        // Whoever needs to write there says why that fails.
        let _ = fs::create_dir_all(cache).and_then(|()| fs::write(file, "*\n"));
    }
}

fn remove(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot remove {}", dir.display()))
    } else {
        Ok(())
    }
}

fn search(dir: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = fs::read_dir(dir).ok()?.flatten().map(|entry| entry.path());
    paths.find_map(|path| if path.is_file() && path.ends_with(name) { Some(path) } else { search(&path, name) })
}
