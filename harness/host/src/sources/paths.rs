//! Paths within a repository, worked out without looking at the disk.

use std::path::{Component, Path, PathBuf};

/// `path` from the folder `dir`, both within a repository, unless it leads out of that.
pub fn below(dir: &Path, path: &Path) -> Option<PathBuf> {
    let mut whole = PathBuf::new();
    for part in dir.components().chain(path.components()) {
        match part {
            Component::Normal(name) => whole.push(name),
            Component::CurDir => {}
            Component::ParentDir if whole.pop() => {}
            _ => return None,
        }
    }
    Some(whole)
}
