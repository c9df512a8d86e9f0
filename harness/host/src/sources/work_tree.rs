//! The git repository around a user's file. It is only ever read.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, bail};
use driftsim_core::{
    InputError,
    chart_ref::{Address, ChartRef},
};

use super::{
    excerpt::GitRevision,
    git::{WITHHELD, full_names},
    git_objects::{GitNode, GitNodeKind, GitObjects},
    memo::Memo,
    paths::below,
    tree::LINK,
    user::UserEnvironment,
};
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
    pub(super) objects: Arc<GitObjects>,
    answers: Arc<KeptAnswers>,
}

/// The entries of a folder in a commit, by their names.
type FolderListing = Arc<BTreeMap<Box<OsStr>, GitNode>>;

/// What git has said to the questions that come up again for each chart of a run.
struct KeptAnswers {
    is_shallow: OnceLock<bool>,
    remotes: OnceLock<Vec<(String, Address)>>,
    /// The id of `HEAD` and of each ref, by its full name.
    refs: OnceLock<BTreeMap<String, String>>,
    /// The listing of a folder, by the name of its commit and by its path.
    folders: Memo<(String, PathBuf), FolderListing>,
}

impl WorkTree {
    /// Asks git for the repository around the folder `dir`.
    pub(super) fn open(user: &UserEnvironment, dir: &Path) -> Result<Self> {
        let git = user.command("git", |name| !WITHHELD.contains(&name));
        let git = git.env("GIT_OPTIONAL_LOCKS", "0").args(["-c", "core.fsmonitor=false"]);
        let output = git.clone().dir(dir).args(["rev-parse", "--show-toplevel"]).output(LIMIT)?;
        if !output.success() {
            bail!("git cannot read the repository around {}: {}", dir.display(), output.stderr.trim_end());
        }
        let root = Path::new(output.stdout.trim_end_matches('\n')).canonicalize()?;
        let address = ChartRef::repository(&root.to_string_lossy(), &root)?;
        let git = git.dir(&root);
        let objects = GitObjects::new(git.clone()).into();
        let answers = KeptAnswers {
            is_shallow: OnceLock::new(),
            remotes: OnceLock::new(),
            refs: OnceLock::new(),
            folders: Memo::new(),
        };
        Ok(Self { root, address, git, objects, answers: answers.into() })
    }

    /// The path from the top folder to `path`, as git names it.
    pub fn inside(&self, path: &Path) -> Result<String, InputError> {
        let below = path.canonicalize().ok().and_then(|path| Some(path.strip_prefix(&self.root).ok()?.to_owned()));
        let outside = || InputError::new(format!("it is not in the repository {}", self.root.display()));
        let below = below.ok_or_else(|| outside().in_file(path.display()))?;
        Ok(if below.as_os_str().is_empty() { ".".into() } else { below.to_string_lossy().into() })
    }

    /// Whether the clone lacks history, and so perhaps tags.
    pub fn is_shallow(&self) -> bool {
        let ask = || self.ask(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true");
        *self.answers.is_shallow.get_or_init(ask)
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

    /// What a fetch of `revision` from this repository would get. `None` for anything but a ref or a whole id.
    pub(super) fn as_fetched(&self, revision: &str) -> Option<GitRevision> {
        let refs = self.answers.refs.get_or_init(|| {
            let listed = self.ask(&["show-ref", "--head"]).unwrap_or_default();
            listed.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (name.into(), id.into())).collect()
        });
        let is_id = revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (id, tag) = match full_names(revision).iter().find_map(|name| refs.get_key_value(name)) {
            Some((name, id)) => (id.clone(), name.strip_prefix("refs/tags/").map(Into::into)),
            None if is_id => (revision.into(), None),
            None => return None,
        };
        Some(GitRevision { repository: self.address.clone(), name: revision.into(), id, tag })
    }

    /// The trimmed text of a file in a commit. That of a link is its target.
    pub fn file_at(&self, commit: &str, path: &str) -> Option<String> {
        let node = self.node_at(commit, &below(Path::new(""), Path::new(path))?)?;
        let is_text = matches!(node.kind, GitNodeKind::File | GitNodeKind::Link);
        let content = is_text.then(|| self.objects.read(&node.id))?.ok()?;
        Some(String::from_utf8_lossy(&content).trim().into())
    }

    /// What a commit has at `path`, without following links.
    fn node_at(&self, commit: &str, path: &Path) -> Option<GitNode> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return self.objects.top_folder(commit).ok();
        };
        let listing = self.answers.folders.get((commit.into(), parent.into()), || {
            let folder = self.node_at(commit, parent).filter(|node| node.kind == GitNodeKind::Folder);
            let entries = folder.map(|folder| self.objects.list(&folder, |_| true)).transpose()?;
            Ok(Arc::new(entries.into_iter().flatten().collect()))
        });
        listing.ok()?.get(name).cloned()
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
        let list = || self.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        let remote = |line: &str| {
            let (name, url) = line.strip_prefix("remote.")?.split_once(".url ")?;
            Some((name.into(), ChartRef::repository(url, &self.root).ok()?))
        };
        self.answers.remotes.get_or_init(|| list().lines().filter_map(remote).collect()).clone()
    }

    /// The trimmed output of a git command, or `None` if it fails.
    fn ask(&self, args: &[&str]) -> Option<String> {
        Some(self.git.clone().args(args).read(LIMIT).ok()?.trim().into())
    }
}
