//! Writes a trial's recording and logs.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::BufWriter,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use driftsim_core::InputError;

use crate::trial::Finished;

/// In bytes. File systems allow 255.
const LONGEST: usize = 200;

/// Gives each trial of a run a file name of its own.
#[derive(Default)]
pub struct Stems(Mutex<BTreeSet<String>>);

impl Stems {
    pub fn take(&self, name: &str) -> String {
        let (stem, mut taken) = (stem(name), self.0.lock().unwrap());
        let mut stems = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        stems.find(|stem| taken.insert(stem.to_lowercase())).expect("the numbers do not run out")
    }
}

/// A name made safe for a file. It starts with no dot or dash, so that neither uploads nor shells pass it over.
pub fn stem(name: &str) -> String {
    let words = name.split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c))).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_");
    let stem = stem.trim_start_matches(['.', '-']);
    stem[..stem.floor_char_boundary(LONGEST)].into()
}

/// Makes the folder before any trial starts, so that none is run for nothing.
pub fn prepare(out: &Path) -> Result<(), InputError> {
    (fs::create_dir_all(out).and_then(|()| tempfile::tempfile_in(out).map(drop)))
        .map_err(|error| InputError::new(format!("cannot create it, or write in it: {error}")).in_file(out.display()))
}

/// Writes `STEM.jsonl` and `STEM.logs/`, and returns the first name.
pub fn save(finished: &Finished, out: &Path, stem: &str) -> Result<String> {
    let (name, logs) = (format!("{stem}.jsonl"), out.join(format!("{stem}.logs")));
    let write = || {
        finished.recording.write(BufWriter::new(File::create(out.join(&name))?))?;
        finished
            .logs
            .iter()
            .try_for_each(|(name, log)| fs::create_dir_all(&logs).and_then(|()| fs::write(logs.join(name), log)))
    };
    write().with_context(|| format!("cannot save {}", out.join(&name).display()))?;
    Ok(name)
}

/// Saves into a new private folder that no later run sweeps away.
pub fn save_aside(finished: &Finished, stem: &str) -> Result<PathBuf> {
    let dir =
        tempfile::Builder::new().prefix("driftsim.failed-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
    let dir = dir.context("cannot create a folder for the recording and the logs")?;
    save(finished, dir.path(), stem)?;
    Ok(dir.keep())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_share_a_file_do_not() {
        let stems = Stems::default();
        let names = ["a/b [helm]", "a_b [helm]", "../A/b [helm]"];
        assert_eq!(names.map(|name| stems.take(name)), ["a_b_helm", "a_b_helm-2", "_A_b_helm"]);
        assert_eq!(stems.take(&"ü".repeat(300)).len(), LONGEST);
    }
}
