//! The git repository around a user's file. It is only ever read.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use driftsim_core::{
    InputError,
    chart_ref::{Address, ChartRef},
};

use super::{Sources, git::WITHHELD, tree::LINK};
use crate::{clock::Wait, process::Command};

const LIMIT: Duration = Wait::LocalGit.unscaled();

/// A git repository on this machine, with its checked-out files.
#[derive(Clone)]
pub struct WorkTree {
    /// The canonical top folder.
    pub root: PathBuf,
    /// The `file://` address of the top folder.
    pub address: Address,
    pub(super) git: Command,
}

impl Sources {
    /// The git repository around `path`, or `None` if it is in none.
    pub fn work_tree(&self, path: &Path) -> Result<Option<WorkTree>> {
        let unreadable = |error| InputError::new(format!("cannot read it: {error}")).in_file(path.display());
        let path = path.canonicalize().map_err(unreadable)?;
        let dir = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        if !dir.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        let git = self.user.command("git", |name| !WITHHELD.contains(&name));
        let git = git.env("GIT_OPTIONAL_LOCKS", "0").args(["-c", "core.fsmonitor=false"]);
        let output = git.clone().dir(dir).args(["rev-parse", "--show-toplevel"]).output(LIMIT)?;
        if !output.success() {
            bail!("git cannot read the repository around {}: {}", dir.display(), output.stderr.trim_end());
        }
        let root = Path::new(output.stdout.trim_end_matches('\n')).canonicalize()?;
        let address = ChartRef::repository(&root.to_string_lossy(), &root)?;
        Ok(Some(WorkTree { git: git.dir(&root), root, address }))
    }
}

impl WorkTree {
    /// The path from the top folder to `path`, as git names it.
    pub fn inside(&self, path: &Path) -> Result<String, InputError> {
        let below = path.canonicalize().ok().and_then(|path| Some(path.strip_prefix(&self.root).ok()?.to_owned()));
        let outside = || InputError::new(format!("it is not in the repository {}", self.root.display()));
        let below = below.ok_or_else(|| outside().in_file(path.display()))?;
        Ok(if below.as_os_str().is_empty() { ".".into() } else { below.to_string_lossy().into() })
    }

    /// Whether the clone lacks history, and so perhaps tags.
    pub fn is_shallow(&self) -> bool {
        self.ask(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true")
    }

    /// The address of `origin`, or else of the first remote.
    pub fn origin(&self) -> Option<Address> {
        let mut remotes = self.remotes();
        remotes.sort_by_key(|(name, _)| name != "origin");
        remotes.into_iter().next().map(|(_, address)| address)
    }

    /// The addresses under which others know this repository.
    pub fn addresses(&self) -> Vec<Address> {
        self.remotes().into_iter().map(|(_, address)| address).chain([self.address.clone()]).collect()
    }

    /// The commit of a tag, or of a commit's id. A branch has none.
    pub fn pinned(&self, revision: &str) -> Option<String> {
        let is_id = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        let tag = format!("refs/tags/{}", revision.trim_start_matches("refs/tags/"));
        self.commit(&tag).ok().or_else(|| self.commit(revision).ok().filter(|id| is_id && id.starts_with(revision)))
    }

    /// The whole id of what git's `revision` syntax names.
    pub fn commit(&self, revision: &str) -> Result<String, InputError> {
        let wanted = format!("{revision}^{{commit}}");
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &wanted]).ok_or_else(|| {
            InputError::new(format!("the repository {} has no commit `{revision}`", self.root.display()))
                .help("fetch it first; in GitHub Actions, check out with `fetch-depth: 0` and name origin/BRANCH")
        })
    }

    /// The text of a file in a commit.
    pub fn file_at(&self, commit: &str, path: &str) -> Option<String> {
        self.ask(&["cat-file", "blob", &format!("{commit}:{path}")])
    }

    /// Whether some text file of a commit has this host, with its port, as a whole name.
    pub(super) fn names_host(&self, commit: &str, host: &str) -> bool {
        let pattern = format!("(^|[^A-Za-z0-9.-]){}([^A-Za-z0-9.:-]|$)", host.replace('[', "\\[").replace('.', "\\."));
        self.ask(&["grep", "--quiet", "-I", "--ignore-case", "--extended-regexp", "-e", &pattern, commit, "--"])
            .is_some()
    }

    /// The branch that a name such as `HEAD` or `origin/HEAD` stands for.
    pub fn branch(&self, name: &str) -> Option<String> {
        self.ask(&["rev-parse", "--verify", "--quiet", "--abbrev-ref", "--end-of-options", name])
            .filter(|branch| !branch.is_empty() && branch != "HEAD")
    }

    /// The names of the clone's own branches, and of those that it has from a remote.
    pub fn branches(&self) -> Vec<String> {
        self.list_branches(&[])
    }

    /// The branch that `base` names, or else the one that ends at its commit.
    pub fn branch_at(&self, base: &str) -> Option<String> {
        let ending = self.list_branches(&["--points-at", &self.commit(base).ok()?]);
        let named = ending
            .iter()
            .filter(|name| base == *name || base.ends_with(&format!("/{name}")))
            .max_by_key(|name| name.len());
        named.or(ending.first().filter(|first| ending.iter().all(|name| name == *first))).cloned()
    }

    fn list_branches(&self, filter: &[&str]) -> Vec<String> {
        let list = |format, refs| self.ask(&[&["for-each-ref", format], filter, &[refs]].concat()).unwrap_or_default();
        let own = list("--format=%(refname:strip=2)", "refs/heads");
        let remote = list("--format=%(refname:strip=3)", "refs/remotes");
        own.lines().chain(remote.lines()).filter(|name| *name != "HEAD").map(Into::into).collect()
    }

    /// The commit that the working tree is compared with for `--base`. A merge brings only what was done since the
    /// two parted, so that is where a branch is taken. A tag names what is deployed, and is taken as it is.
    pub fn base_commit(&self, base: &str) -> Result<String, InputError> {
        let named = self.commit(base)?;
        let is_tag = self.commit(&format!("refs/tags/{}", base.trim_start_matches("refs/tags/"))).is_ok();
        // A shallow clone may have both ends and nothing between them.
        let parted = self.merge_base(base, "HEAD").ok().filter(|_| !is_tag);
        let goes_back = parted == self.commit("HEAD").ok() && self.pinned(base).is_some();
        Ok(parted.filter(|_| !goes_back).unwrap_or(named))
    }

    /// The newest commit that both have.
    pub fn merge_base(&self, one: &str, other: &str) -> Result<String, InputError> {
        self.ask(&["merge-base", &self.commit(one)?, &self.commit(other)?]).ok_or_else(|| {
            InputError::new(format!("`{one}` and `{other}` have no commit in common in this clone"))
                .help("run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`")
        })
    }

    /// The files that git tracks or would offer to, from the root. A deleted one is listed until that is staged.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        self.paths(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    }

    /// The symbolic links that git tracks.
    pub fn links(&self) -> Result<Vec<PathBuf>> {
        let listed = self.git.clone().args(["ls-files", "-z", "--stage"]).read(LIMIT)?;
        let link = |entry: &str| Some(entry.strip_prefix(LINK)?.split_once('\t')?.1.into());
        Ok(listed.split_terminator('\0').filter_map(link).collect())
    }

    /// The files that differ from `commit`, with the ones that are gone since.
    pub fn changed_since(&self, commit: &str) -> Result<Vec<PathBuf>> {
        let tracked = self.paths(&["diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", commit, "--"])?;
        Ok([tracked, self.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?].concat())
    }

    fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(self.git.clone().args(args).read(LIMIT)?.split_terminator('\0').map(Into::into).collect())
    }

    fn remotes(&self) -> Vec<(String, Address)> {
        let listed = self.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        let remote = |line: &str| {
            let (name, url) = line.strip_prefix("remote.")?.split_once(".url ")?;
            Some((name.into(), ChartRef::repository(url, &self.root).ok()?))
        };
        listed.lines().filter_map(remote).collect()
    }

    /// The trimmed output of a git command, or `None` if it fails.
    fn ask(&self, args: &[&str]) -> Option<String> {
        Some(self.git.clone().args(args).read(LIMIT).ok()?.trim().into())
    }
}
