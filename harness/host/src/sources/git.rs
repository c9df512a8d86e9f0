//! Checks out one revision of a git repository, with the user's own git and its credentials.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use driftsim_core::{InputError, chart_ref::Address, nearest};

use super::user::UserEnvironment;
use crate::{
    clock::Wait,
    process::{Command, Workspace},
};

const LIMIT: Duration = Wait::GitFetch.unscaled();

/// The user's variables that git does not get. Most are set inside git's hooks, where they would turn our commands on
/// the user's repository, and the others print credentials.
pub(super) const WITHHELD: [&str; 11] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CURL_VERBOSE",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_TRACE",
    "GIT_WORK_TREE",
];

/// The settings for every git command: the user's hooks must not run, the files must be the committed bytes, and a dead
/// connection must end.
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.autocrlf=false",
    "core.symlinks=true",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];

/// The files of one revision, in a folder that goes when this is dropped.
pub(super) struct Checkout {
    /// The canonical folder, which holds the committed files and no `.git`.
    pub root: PathBuf,
    /// The tag that the revision names, if it names one.
    pub tag: Option<String>,
    _workspace: Workspace,
}

impl Checkout {
    /// Fetches a tag, a branch or a commit, if possible without its history.
    pub(super) fn fetch(user: &UserEnvironment, repository: &Address, revision: &str) -> Result<Self> {
        let workspace = Workspace::new()?;
        let root = workspace.dir("files")?.canonicalize()?;
        let git = Git::init(user, repository, &workspace.dir("git")?)?;
        let listed = git.run(&["ls-remote", "origin"])?;
        let refs: BTreeSet<&str> = listed.lines().filter_map(|line| Some(line.split_once('\t')?.1)).collect();
        let name = full_names(revision).into_iter().find(|name| refs.contains(&**name));
        let commit = match &name {
            Some(name) => git.fetch_one(name)?,
            None => git.fetch_commit(revision)?.ok_or_else(|| unknown(revision, &refs))?,
        };
        let checkout = git.command.clone().flag("work-tree", &root);
        Git { command: checkout, ..git }.run(&["read-tree", "--reset", "-u", &commit])?;
        let tag = name.and_then(|name| name.strip_prefix("refs/tags/").map(Into::into));
        Ok(Self { root, tag, _workspace: workspace })
    }
}

/// The refs that a revision may name, in git's own order: a tag wins over a branch of the same name.
pub(super) fn full_names(revision: &str) -> [String; 3] {
    ["", "refs/tags/", "refs/heads/"].map(|prefix| format!("{prefix}{revision}"))
}

/// Fills `dir` with all branches and tags of a repository.
pub(super) fn clone_bare(user: &UserEnvironment, repository: &Address, dir: &Path) -> Result<()> {
    let git = Git::init(user, repository, dir)?;
    git.run(&["fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/heads/*", "+HEAD:refs/driftsim/head"])?;
    git.run(&["symbolic-ref", "HEAD", "refs/driftsim/head"]).map(drop)
}

/// The names of a repository's tags.
pub(super) fn tags(user: &UserEnvironment, repository: &Address) -> Result<Vec<String>> {
    let workspace = Workspace::new()?;
    let listed =
        Git::init(user, repository, &workspace.dir("git")?)?.run(&["ls-remote", "--tags", "--refs", "origin"])?;
    Ok(listed.lines().filter_map(|line| Some(line.split_once("\trefs/tags/")?.1.into())).collect())
}

/// The error for a revision that the repository lacks, with the nearest of its `refs`.
fn unknown(revision: &str, refs: &BTreeSet<&str>) -> InputError {
    let short = refs.iter().filter_map(|name| name.strip_prefix("refs/tags/").or(name.strip_prefix("refs/heads/")));
    let names: Vec<&str> = short.filter(|name| !name.ends_with("^{}")).collect();
    let other_spelling =
        names.iter().copied().find(|name| name.trim_start_matches('v') == revision.trim_start_matches('v'));
    let error = InputError::new(format!("the repository has no tag, branch or commit `{revision}`"));
    match other_spelling.or_else(|| nearest(revision, names.iter().copied())) {
        Some(name) => error.help(format!("did you mean `{name}`?")),
        None => error,
    }
}

/// A git command for a private bare repository whose `origin` is `repository`.
struct Git<'a> {
    command: Command,
    repository: &'a Address,
}

impl<'a> Git<'a> {
    fn init(user: &UserEnvironment, repository: &'a Address, dir: &Path) -> Result<Self> {
        // Git reads a bundle by its path, but not by a `file://` address.
        let address = repository.expose_all();
        let origin = address.strip_prefix("file://").filter(|path| Path::new(path).is_file()).unwrap_or(&address);
        let command = (user.command("git", |name| !WITHHELD.contains(&name)))
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never")
            // Makes ssh fail where it would ask on the terminal.
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force")
            // Through the environment, to keep a password off the command lines that errors show.
            .env("DRIFTSIM_GIT_ORIGIN", origin)
            .flag("config-env", "remote.origin.url=DRIFTSIM_GIT_ORIGIN")
            .flag("git-dir", dir)
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let command = match repository.login() {
            // Git would save the address's password with the user's helper.
            Some((_, password)) if !password.is_empty() => command.args(["-c", "credential.helper="]),
            _ => command,
        };
        let git = Self { command, repository };
        git.run(&["init", "--quiet", "--bare", "--template="]).context("git sources need git 2.31 or later on PATH")?;
        Ok(git)
    }

    /// Fetches a ref or a whole commit id without its history.
    fn fetch_one(&self, name: &str) -> Result<String> {
        let fetch =
            |depth: &[&str]| self.run(&[&["fetch", "--quiet", "--no-tags"], depth, &["--", "origin", name]].concat());
        match fetch(&["--depth=1"]) {
            // A repository served as plain files.
            Err(error) if error.to_string().contains("does not support shallow") => fetch(&[]),
            other => other,
        }?;
        self.commit("FETCH_HEAD")
    }

    /// Fetches a commit by its id, or returns `None` if there is none. A short id, or a server that serves only refs,
    /// takes the whole history.
    fn fetch_commit(&self, id: &str) -> Result<Option<String>> {
        if id.len() < 7 || !id.chars().all(|c| c.is_ascii_hexdigit()) {
            return Ok(None);
        }
        if id.len() == 40
            && let Ok(commit) = self.fetch_one(id)
        {
            return Ok(Some(commit));
        }
        self.run(&["fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*"])?;
        Ok(self.commit(id).ok())
    }

    fn commit(&self, name: &str) -> Result<String> {
        Ok(self.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])?.trim().into())
    }

    /// Runs git and returns its output. An error never holds the address's login.
    fn run(&self, args: &[&str]) -> Result<String> {
        let scrub = |text: &str| self.repository.scrub(text.trim_end());
        let output =
            self.command.clone().args(args).output(LIMIT).map_err(|error| anyhow!(scrub(&format!("{error:#}"))))?;
        if output.success() {
            return Ok(output.stdout);
        }
        let said = scrub(&output.stderr);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        Err(if says(&["does not appear to be a git repository", "' not found"]) {
            // A private repository looks like a missing one to whoever lacks its login.
            InputError::new(format!("there is no git repository at {}", self.repository)).out_of_reach().into()
        } else if says(&["terminal prompts disabled", "Authentication failed", "Permission denied", "Host key"]) {
            anyhow!(
                "{said}\n  help: driftsim never prompts; `git ls-remote {}` must work without asking",
                self.repository
            )
        } else {
            anyhow!("git {} failed: {said}", args[0])
        })
    }
}
