//! The very binaries that driftsim runs, so that a comparison is about the harness alone.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};

/// The output of `driftsim doctor`, from which each program's version and path are read.
pub struct BenchPrograms(String);

impl BenchPrograms {
    pub fn of(driftsim: &Path) -> Result<Self> {
        Ok(Self(String::from_utf8(Command::new(driftsim).arg("doctor").output()?.stdout)?))
    }

    /// A program's version and state, from its row in the doctor's table.
    fn row(&self, name: &str) -> Option<(&str, &str)> {
        self.0.lines().find_map(|line| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
            [own, _, version, state] if own == name => Some((version, state)),
            _ => None,
        })
    }

    pub fn version(&self, name: &str) -> &str {
        self.row(name).map_or("unknown", |(version, _)| version)
    }

    /// The path of a program: the user's own binary, else the one in driftsim's cache, else one on PATH.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        if let Some(own) = self.row(name).and_then(|(_, state)| state.strip_prefix("yours: ")) {
            return Ok(own.into());
        }
        let cache = self.0.lines().find_map(|line| line.strip_prefix("cache:")).context("doctor names no cache")?;
        let version = format!("-{}", self.version(name));
        let cached = fs::read_dir(Path::new(cache.trim()).join("programs")).into_iter().flatten().flatten();
        let cached = cached.filter(|entry| entry.file_name().to_string_lossy().contains(&version));
        let search_path = env::var_os("PATH").unwrap_or_default();
        let folders = cached.map(|entry| entry.path().join("bin")).chain(env::split_paths(&search_path));
        match folders.map(|folder| folder.join(name)).find(|path| path.is_file()) {
            Some(path) => Ok(path),
            None => bail!("{name} is neither in driftsim's cache nor on PATH"),
        }
    }
}
