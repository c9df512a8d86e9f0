//! `repo`: a change to a whole GitOps repository, and its start on an empty cluster.

mod advice;
mod bootstraps;
mod helmfile;
mod node_ports;
mod trials;
mod units;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{RepositorySource, Selection},
    recording::StepRole,
    report::{Account, Changed, Coverage, Report},
    scenario::EngineKind,
};
use driftsim_engines::{ChangedFile, UnitGraph, helmfile::is_helmfile};
use driftsim_host::sources::{Tree, below};

use self::{
    trials::TrialResults,
    units::{LoadedUnits, RepoRun},
};
use super::{
    accounting::{CoverageEntry, Ledger, account},
    config::Config,
    running::selection_on_copy,
};
use crate::runner::Runner;

/// What the command line says to `repo`.
#[derive(Clone, Debug, Default)]
pub struct Repo {
    /// What is applied by hand to bootstrap a cluster.
    pub path: PathBuf,
    /// The git commit that the change starts from.
    pub base: Option<String>,
    /// Whether to run every unit, and not only those that the change reaches.
    pub all: bool,
    /// Whether to start from a copy of the user's cluster.
    pub live: bool,
    /// Whether a helmfile may run.
    pub allow_exec: bool,
    pub variables: Vec<(String, String)>,
    pub config: Option<PathBuf>,
    pub save: Option<PathBuf>,
    pub selection: Selection,
    /// How often each trial runs.
    pub times: usize,
}

/// The two states of a repository that a run compares, and the settings for it.
#[derive(Clone)]
struct Commits {
    head: RepositorySource,
    base: Option<RepositorySource>,
    config: Config,
}

impl Repo {
    /// Tests the working tree, and its change since the base if there is one.
    pub fn run(&self, runner: &Runner) -> Result<Report> {
        self.run_on(runner, self.commits(runner)?)
    }

    /// Tests the bootstrap at `self.path` in the given states of its repository.
    fn run_on(&self, runner: &Runner, commits: Commits) -> Result<Report> {
        let Commits { head, base, config } = commits;
        let config = config.with_mirrors_in(runner.sources())?;
        let head = self.with_bootstrap(head, &config)?;
        let base = base.map(|base| RepositorySource { revision: base.revision, ..head.clone() });
        let tree = |state: &RepositorySource| tree_of(runner, state);
        let (before, now) = std::thread::scope(|scope| {
            let now = scope.spawn(|| tree(&head));
            anyhow::Ok((base.as_ref().map(tree).transpose()?, now.join().expect("reading files does not panic")?))
        })?;
        let path = head.path.as_deref().and_then(|path| below(Path::new(""), path)).unwrap_or_default();
        let commits = Commits { head, base, config };
        if is_helmfile(&now, &path) {
            return self.run_helmfile(runner, &commits, &path, before.as_ref(), &now);
        }
        let mut selection = commits.config.selection_but_engines(&self.selection);
        if self.live {
            selection = selection_on_copy(selection, &self.selection);
        }
        let engine = self.engine(runner.unit_loader().engine_of(&commits.head)?)?;
        // A move of the platform reaches every unit.
        let all = self.all || selection.has_range();
        let is_same = |before: &Arc<Tree>| before.commit == now.commit && before.omitted_differences(&now).is_empty();
        if !all && before.as_ref().is_some_and(is_same) {
            return Ok(Report::of_change(self.base_name(), Vec::new(), Vec::new(), Vec::new()));
        }
        let mut run = RepoRun { repo: self, runner, commits, selection, all, engine };
        let units = run.load()?;
        if let Some(before) = &before {
            units.refuse_moved_submodules(runner.unit_loader(), before, &now)?;
        }
        self.test(&run, &units, before.as_ref())
    }

    /// Runs the trials for the loaded units, and accounts for each file that has changed since `before`.
    fn test(&self, run: &RepoRun, units: &LoadedUnits, before: Option<&Arc<Tree>>) -> Result<Report> {
        let RepoRun { runner, commits, .. } = run;
        let LoadedUnits { old, new, reach } = units;
        let unit_loader = runner.unit_loader();
        let files = before.map(|before| unit_loader.changed_files(before, old.as_deref(), new)).transpose()?;
        let mut files = files.unwrap_or_default();
        for file in files.iter_mut().filter(|file| file.readers.is_empty() && commits.config.is_undeployed(&file.path))
        {
            file.doubt = None;
        }
        let TrialResults { mut trials, not_run } = match reach.selections.is_empty() {
            true => TrialResults::default(),
            false => {
                runner.tell(&format!("{} has {}", self.path.display(), units.counted()));
                run.run_trials(units)?
            }
        };
        let role = if old.is_some() { StepRole::Change } else { StepRole::FreshInstall };
        let ledger = Ledger::new(&reach.changed, &trials, role);
        let accounts = before.map(|before| self.accounts(&ledger, &files, before, new)).unwrap_or_default();
        let states = Vec::from_iter([&**new].into_iter().chain(old.as_deref()));
        advice::place_findings(&mut trials, unit_loader, &states, &files)?;
        unit_loader.rest();
        let mut report = Report::of_change(self.base_name(), trials, not_run, accounts);
        advice::add_missing_settings(&mut report, &commits.head, new, &files);
        Ok(report)
    }

    /// The base as a report names it. A commit's whole id is cut short, as git shows it.
    fn base_name(&self) -> &str {
        let base = self.base.as_deref().unwrap_or_default();
        if base.len() >= 40 && base.bytes().all(|byte| byte.is_ascii_hexdigit()) { &base[..7] } else { base }
    }

    /// An account for each changed file and unit.
    fn accounts(&self, ledger: &Ledger, files: &[ChangedFile], before: &Tree, new: &UnitGraph) -> Vec<Account> {
        let of_file = |file: &ChangedFile| {
            let entry = ledger.entry_for(file, before, new).unwrap_or_else(|| unread_by(self.path.display()));
            account(Changed::File(file.path.display().to_string()), entry)
        };
        files.iter().map(of_file).chain(ledger.accounts()).collect()
    }

    /// The working tree, the base, and the config file.
    fn commits(&self, runner: &Runner) -> Result<Commits> {
        let git = runner.sources().work_tree(&self.path)?;
        let mistake = |message: &str, help: &str| InputError::new(message).in_file(self.path.display()).help(help);
        let root = git.as_ref().map_or_else(std::env::current_dir, |git| Ok(git.root.clone()))?;
        let commit = match (&self.base, &git) {
            (Some(base), Some(git)) => Some(git.base_commit(base)?),
            (Some(_), None) => {
                return Err(mistake("--base needs a git repository, and this is in none", "leave out --base").into());
            }
            (None, _) => None,
        };
        if let Some((git, commit)) = git.as_ref().zip(commit.as_ref()) {
            runner.sources().distrust_change(git, commit);
        }
        let is_change = commit.is_some() || self.selection.has_range();
        if self.live && !is_change {
            let help = "name the commit that your cluster runs, such as `--base origin/main`";
            return Err(InputError::new("--live and --snapshot need --base").help(help).into());
        }
        let makes_two = is_change && !self.live;
        if let Some(file) = self.save.as_ref().filter(|path| makes_two && super::save::is_file_name(path)) {
            return Err(InputError::new("a change makes two scenarios, and a file holds one")
                .in_file(file.display())
                .help("give --save a folder")
                .into());
        }
        let config = match &self.config {
            Some(file) => Config::find(Some(file), None)?,
            // The settings are the base's newest, which a branch cannot escape by starting from an old commit.
            None => Config::of_repository(&root, git.as_ref().zip(self.base.as_deref()))?,
        };
        let variables = config.variables(&self.variables);
        let head = RepositorySource {
            root: Some(root),
            branch: git.as_ref().zip(self.base.as_deref()).and_then(|(git, base)| git.branch_at(base)),
            variables,
            ..RepositorySource::default()
        };
        let base = commit.map(|commit| RepositorySource { revision: Some(commit), ..head.clone() });
        Ok(Commits { head, base, config })
    }

    /// The state `head` of a repository, with `self.path` as its bootstrap.
    fn with_bootstrap(&self, head: RepositorySource, config: &Config) -> Result<RepositorySource> {
        let Ok(path) = self.path.canonicalize()?.strip_prefix(root_of(&head)).map(|path| Path::new(".").join(path))
        else {
            let error = InputError::new("it is in no git repository, and not below the current folder");
            return Err(error.in_file(self.path.display()).help("run driftsim in the repository's top folder").into());
        };
        let by_hand = below(Path::new(""), &path).and_then(|path| config.bootstraps().remove(&path));
        Ok(RepositorySource { by_hand: by_hand.unwrap_or_default(), path: Some(path.components().collect()), ..head })
    }

    /// The engine that the bootstrap is written for, which the selection must not leave out.
    fn engine(&self, found: Option<EngineKind>) -> Result<EngineKind, InputError> {
        refuse_handover(&self.selection)?;
        let error = match found {
            Some(engine) if self.selection.engines.is_empty() || self.selection.engines.contains(&engine.into()) => return Ok(engine),
            Some(engine) => InputError::new(format!("it is for {}, which --engine leaves out", engine.title())),
            None => InputError::new("it holds no Application, ApplicationSet, Kustomization or HelmRelease")
                .help("name the file or folder that you apply by hand to a new cluster; a file that git ignores does not count"),
        };
        Err(error.in_file(self.path.display()))
    }
}

/// Refuses a move from one engine to another, which manifests for one engine cannot make.
pub(super) fn refuse_handover(selection: &Selection) -> Result<(), InputError> {
    let Some(handover) = selection.engines.iter().find(|engine| engine.is_handover()) else { return Ok(()) };
    Err(InputError::new(format!(
        "these manifests are written for one engine, so `{handover}` cannot be tested on them"
    ))
    .help(format!("test each chart with `driftsim upgrade CHART CHART --engine {handover}`")))
}

/// The entry of a changed file that no unit of `bootstrap` reads.
fn unread_by(bootstrap: impl Display) -> CoverageEntry {
    (Coverage::DeploysNothing, format!("no unit of {bootstrap} reads it"))
}

/// The files of one state of a repository.
fn tree_of(runner: &Runner, state: &RepositorySource) -> Result<Arc<Tree>> {
    runner.sources().tree(state.root.as_deref(), state.revision.as_deref())
}

/// The top folder of a repository.
fn root_of(state: &RepositorySource) -> &Path {
    state.root.as_deref().unwrap_or(Path::new("."))
}
