//! Real charts with their users' values, from a folder that the user names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// The file with a chart's values, beside its two versions.
pub const VALUES: &str = "values.yaml";

/// The folders in `dir`, by name. Each must hold the charts `old` and `new`, and their values.
pub fn find(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(std::path::absolute(dir)?).with_context(|| format!("cannot read {}", dir.display()))?;
    let mut folders = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()));
    folders.sort();
    for part in folders.iter().flat_map(|folder| ["old", "new", VALUES].map(|name| folder.join(name))) {
        ensure!(part.exists(), "{} is missing; each chart's folder holds old, new and {VALUES}", part.display());
    }
    Ok(folders)
}
