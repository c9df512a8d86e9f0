//! Writes a trial's recording and logs. The folder for them may have come with a pull request, so no link in it is followed.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use driftsim_core::InputError;

use crate::trial::Finished;

/// The folder of the control trials' recordings. They lie apart, so that `*.jsonl` names only the trials that count.
const CONTROLS: &str = "controls";

/// The longest stem of a file name, in bytes. File systems allow 255.
const LONGEST: usize = 200;

/// Gives each trial of a run a file name of its own.
#[derive(Default)]
pub struct Stems(Mutex<BTreeSet<String>>);

impl Stems {
    /// A stem for `name` that no other trial has, even where the file system ignores case.
    pub fn take(&self, name: &str) -> String {
        let stem = stem(name);
        let mut taken = self.0.lock().unwrap();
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

/// Makes the folder `out` before any trial starts, so that none is run for nothing.
pub fn prepare(out: &Path) -> Result<(), InputError> {
    refuse_link(out)?;
    (fs::create_dir_all(out).and_then(|()| tempfile::tempfile_in(out).map(drop)))
        .map_err(|error| InputError::new(format!("cannot create it, or write in it: {error}")).in_file(out.display()))
}

/// Refuses a path through a link that lies in a git repository, where anybody may have put it.
pub fn refuse_link(out: &Path) -> Result<(), InputError> {
    let is_in_repository = |link: &Path| {
        let folder = Path::new(".").join(link).parent().and_then(|folder| folder.canonicalize().ok());
        folder.is_some_and(|folder| folder.ancestors().any(|above| above.join(".git").exists()))
    };
    // A slash at the end would make the system follow the link.
    let out: PathBuf = out.components().collect();
    match out.ancestors().find(|part| part.is_symlink() && is_in_repository(part)) {
        Some(link) => Err(InputError::new("it is a link inside a git repository, and --out writes through none")
            .in_file(link.display())
            .help("give --out a real folder")),
        None => Ok(()),
    }
}

/// Removes a file or a link, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() { fs::remove_file(path) } else { Ok(()) }
}

/// Creates a file in the place of any file or link of that name.
fn create(path: &Path) -> io::Result<File> {
    remove(path)?;
    File::create_new(path)
}

/// Writes `text` in the place of any file or link of that name.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = create(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `STEM.jsonl` and `STEM.logs/`, and returns the first name.
pub fn save(finished: &Finished, out: &Path, stem: &str) -> Result<String> {
    let name = format!("{stem}.jsonl");
    let logs = out.join(format!("{stem}.logs"));
    let write_all = || {
        finished.recording.write(BufWriter::new(create(&out.join(&name))?))?;
        if logs.is_symlink() {
            remove(&logs)?;
        }
        for (name, log) in &finished.logs {
            fs::create_dir_all(&logs)?;
            write(&logs.join(name), log)?;
        }
        anyhow::Ok(())
    };
    write_all().with_context(|| format!("cannot save {}", out.join(&name).display()))?;
    Ok(name)
}

/// The file of a control trial's recording, relative to the folder of its subject's.
pub fn control_file(stem: &str) -> String {
    format!("{CONTROLS}/{stem}.jsonl")
}

/// Writes a control trial's recording and logs below `out`.
pub fn save_control(finished: &Finished, out: &Path, stem: &str) -> Result<()> {
    prepare(out)?;
    let dir = out.join(CONTROLS);
    let make_dir = || {
        if dir.is_symlink() {
            remove(&dir)?;
        }
        fs::create_dir_all(&dir)
    };
    make_dir().with_context(|| format!("cannot create {}", dir.display()))?;
    save(finished, &dir, stem).map(drop)
}

/// Saves a trial, and the recordings of its controls, into a new private folder that no later run sweeps away.
pub fn save_aside(finished: &Finished, stem: &str) -> Result<PathBuf> {
    let dir =
        tempfile::Builder::new().prefix("driftsim.failed-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
    let dir = dir.context("cannot create a folder for the recording and the logs")?;
    save(finished, dir.path(), stem)?;
    for control in &finished.recording.header.controls {
        if let Some((file, recording)) = control.file.as_ref().zip(control.recording.as_ref()) {
            fs::create_dir_all(dir.path().join(CONTROLS))?;
            recording.write(BufWriter::new(create(&dir.path().join(file))?))?;
        }
    }
    Ok(dir.keep())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_through_a_link() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        fs::create_dir_all(path("checkout/.git")).unwrap();
        fs::write(path("notes"), "mine").unwrap();
        for (target, link) in [("notes", "checkout/report.md"), ("", "checkout/out")] {
            std::os::unix::fs::symlink(path(target), path(link)).unwrap();
        }
        write(&path("checkout/report.md"), "a report").unwrap();
        assert_eq!(fs::read_to_string(path("notes")).unwrap(), "mine");
        assert!(prepare(&path("checkout/out/")).is_err() && prepare(&path("checkout/out/below")).is_err());
        prepare(&path("checkout/real")).unwrap();
    }

    #[test]
    fn names_that_would_share_a_file_do_not() {
        let stems = Stems::default();
        let names = ["a/b [helm]", "a_b [helm]", "../A/b [helm]"];
        assert_eq!(names.map(|name| stems.take(name)), ["a_b_helm", "a_b_helm-2", "_A_b_helm"]);
        assert_eq!(stems.take(&"ü".repeat(300)).len(), LONGEST);
    }
}
