//! Whether a cached binary is still what was installed. A full disk or a CI cache can empty it, cut it short or drop its mode.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Where a conda package lists its files.
const LIST: &str = "info/paths.json";

/// How thoroughly a cached binary is checked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// Hashes only a binary that was written after its folder, so that a trial pays nothing.
    Quick,
    Full,
}

/// A conda package's list of its files.
#[derive(Deserialize, Serialize)]
struct PathsFile {
    paths: Vec<PathEntry>,
}

/// One file in that list.
#[derive(Deserialize, Serialize)]
struct PathEntry {
    #[serde(rename = "_path")]
    path: PathBuf,
    sha256: Option<String>,
    size_in_bytes: Option<u64>,
}

/// Lists `binary` for a download that came without a list.
pub(super) fn record(dir: &Path, binary: &Path) -> Result<()> {
    if !dir.join(LIST).exists() {
        let sha256 = Some(hash(binary)?);
        let size_in_bytes = Some(binary.metadata()?.len());
        let list =
            PathsFile { paths: vec![PathEntry { path: binary.strip_prefix(dir)?.into(), sha256, size_in_bytes }] };
        fs::create_dir_all(dir.join("info"))?;
        fs::write(dir.join(LIST), serde_json::to_vec(&list)?)?;
    }
    Ok(())
}

/// Checks a cached binary. The error says what is wrong with it, in a clause that starts with "it".
pub(super) fn verify(dir: &Path, binary: &Path, depth: Depth) -> Result<()> {
    let file = binary.metadata().context("it cannot be read")?;
    ensure!(file.len() > 0, "it is empty");
    ensure!(file.permissions().mode() & 0o111 != 0, "it is not executable");
    let list = fs::read(dir.join(LIST)).ok().and_then(|bytes| serde_json::from_slice::<PathsFile>(&bytes).ok());
    let listed = list.into_iter().flat_map(|list| list.paths).find(|listed| dir.join(&listed.path) == binary);
    let Some(PathEntry { sha256: Some(sha256), size_in_bytes: Some(size), .. }) = listed else { return Ok(()) };
    ensure!(file.len() == size, "it has {} bytes instead of {size}", file.len());
    if depth == Depth::Full || file.modified()? > dir.metadata()?.modified()? {
        ensure!(hash(binary).context("it cannot be read")? == sha256, "it has changed since it was installed");
    }
    Ok(())
}

fn hash(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    Ok(hex::encode(hash.finalize()))
}
