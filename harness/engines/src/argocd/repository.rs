//! One release's git repository.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use driftsim_host::{clock::Wait, process::Command};

use super::source::{ApplicationSource, MANIFESTS};

/// With this file in a chart's folder the repo server never runs `helm dependency build`, which would use the network.
const DEPENDENCIES_BUILT: &str = ".argocd-helm-dep-up";

/// Returns the absolute path of the git on PATH.
pub(super) fn find_git() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join("git")).find(|file| file.is_file());
    Ok(std::path::absolute(found.context("the argocd engine needs git, which is not on PATH")?)?)
}

/// A bare repository, written with `git fast-import` so that no file of a chart is read as git's own settings.
pub(super) struct ReleaseRepository {
    git: Command,
    dir: PathBuf,
    head: Option<String>,
}

impl ReleaseRepository {
    pub fn create(git: &Path, dir: PathBuf) -> Result<Self> {
        let git = Command::new(git).env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", &dir);
        git.clone().args(["init", "--quiet", "--bare", "--template="]).read(Wait::ReleaseCommit.unscaled())?;
        git.clone().args(["symbolic-ref", "HEAD", "refs/heads/main"]).read(Wait::ReleaseCommit.unscaled())?;
        Ok(Self { git, dir, head: None })
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.dir.display())
    }

    /// Makes `sources` the whole content, and returns the commit. With the same content as before, the commit is empty.
    pub fn commit(&mut self, message: &str, sources: &[ApplicationSource]) -> Result<String> {
        let mut changes = b"deleteall\n".to_vec();
        for source in sources {
            match source {
                ApplicationSource::Helm(source) => {
                    let folder = Path::new(&source.folder);
                    add_folder(&mut changes, &source.chart.dir, folder)?;
                    add_file(&mut changes, &folder.join(DEPENDENCIES_BUILT), b"");
                    source
                        .values_files()
                        .for_each(|(path, text)| add_file(&mut changes, path.as_ref(), text.as_bytes()));
                }
                ApplicationSource::Manifests { manifests, .. } => {
                    add_folder(&mut changes, &manifests.root, MANIFESTS.as_ref())?
                }
            }
        }
        self.import(message, &changes)
    }

    /// Adds a commit that changes no file, and returns it.
    pub fn commit_nothing(&mut self) -> Result<String> {
        self.import("Change nothing", b"")
    }

    /// Commits the `changes`, which are commands of `git fast-import`, and returns the commit.
    fn import(&mut self, message: &str, changes: &[u8]) -> Result<String> {
        let parent = self.head.as_ref().map(|head| format!("from {head}\n")).unwrap_or_default();
        let header = format!(
            "commit refs/heads/main\nmark :1\ncommitter driftsim <driftsim@example.invalid> now\ndata {}\n{message}\n{parent}",
            message.len()
        );
        let stream = [header.as_bytes(), changes, b"\nget-mark :1\n"].concat();
        let output = self
            .git
            .clone()
            .args(["fast-import", "--quiet", "--date-format=now"])
            .stdin(stream)
            .read(Wait::ReleaseCommit.unscaled())?;
        Ok(self.head.insert(output.trim().into()).clone())
    }
}

/// Appends the commands that put every file below `from` at `to` in the repository.
fn add_folder(changes: &mut Vec<u8>, from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let from = entry.path();
        let to = to.join(entry.file_name());
        if entry.file_name().eq_ignore_ascii_case(".git") {
            continue;
        } else if from.is_dir() {
            add_folder(changes, &from, &to)?;
        } else {
            add_file(changes, &to, &fs::read(&from).with_context(|| format!("cannot read {}", from.display()))?);
        }
    }
    Ok(())
}

fn add_file(changes: &mut Vec<u8>, path: &Path, content: &[u8]) {
    // In octal throughout, so that no name can end the command.
    let quoted: String = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    changes.extend(format!("M 644 inline \"{quoted}\"\ndata {}\n", content.len()).bytes());
    changes.extend(content);
    changes.push(b'\n');
}
