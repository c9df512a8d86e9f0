//! `repo`: a change to a whole GitOps repository, and its start on an empty cluster.

mod advice;
mod bootstraps;
mod helmfile;
mod node_ports;

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail};
use driftsim_core::{
    InputError,
    checks::{CheckId, Inherited},
    object::ObjectKey,
    plan::{Plan, RepositorySource, Selection},
    recording::{Control, ControlPurpose, Recording, StepRole, unit_name},
    report::{Account, Changed, Coverage, NotRun, Report, TrialReport, counted},
    scenario::{self, ClusterKind, Deliver, EngineKind},
};
use driftsim_engines::{ChangedFile, Problem, UnitGraph, bootstrap_key, delivers_to, helmfile::is_helmfile, holds_on};
use driftsim_host::sources::{Tree, below};

use super::{
    accounting::{CoverageEntry, Ledger, account},
    config::Config,
    draft::{Draft, ReleaseOptions, deliver_repository},
    live::LiveCluster,
    running::selection_on_copy,
    save::save_each,
};
use crate::{runner::Runner, saving, trial::Trial};

/// How the account of a file starts that no unit reads.
const UNREAD: &str = "no unit of";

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

/// What the trials of one run have in common.
struct RepoRun<'a> {
    repo: &'a Repo,
    runner: &'a Runner,
    config: Config,
    selection: Selection,
    all: bool,
    engine: EngineKind,
    head: RepositorySource,
    unit_graph: Arc<UnitGraph>,
    /// The range of node ports that the base shows the cluster to have, if that is not the usual one.
    node_ports: Option<String>,
}

/// The two states of a repository that a run compares, and the settings for it.
struct Commits {
    head: RepositorySource,
    base: Option<RepositorySource>,
    config: Config,
}

/// What the trials of a change have shown to be wrong with its base.
#[derive(Default)]
struct BaseFaults {
    /// The trials that show such a fault, as controls for the start on an empty cluster.
    controls: Vec<Control>,
    /// The objects and units at which a step fails in the base.
    failed: BTreeSet<ObjectKey>,
}

impl Repo {
    /// Tests the working tree, and its change since the base if there is one.
    pub fn run(&self, runner: &Runner) -> Result<Report> {
        let Commits { mut head, mut base, config } = self.commits(runner)?;
        let unit_loader = runner.unit_loader();
        let config = config.with_mirrors_in(runner.sources())?;
        let mut selection = config.selection_but_engines(&self.selection);
        if self.live {
            selection = selection_on_copy(selection, &self.selection);
        }
        let tree = |state: &RepositorySource| tree_of(runner, state);
        let (before, now) = std::thread::scope(|scope| {
            let now = scope.spawn(|| tree(&head));
            anyhow::Ok((base.as_ref().map(tree).transpose()?, now.join().expect("reading files does not panic")?))
        })?;
        let path = head.path.as_deref().and_then(|path| below(Path::new(""), path)).unwrap_or_default();
        if is_helmfile(&now, &path) {
            return self.run_helmfile(runner, &Commits { head, base, config }, &path, before.as_ref(), &now);
        }
        let is_moved = |(path, commit): &(&String, &String)| {
            before.as_ref().is_some_and(|before| before.submodules.get(*path) != Some(commit))
        };
        let submodule = now.submodules.iter().find(is_moved).map(|(path, _)| path);
        let base_name = self.base_name();
        let engine = self.engine(unit_loader.engine_of(&head)?)?;
        // A move of the platform reaches every unit.
        let moves = selection.has_range();
        let first = selection.before_moves();
        let all = self.all || moves;
        let is_same = |before: &Arc<Tree>| before.commit == now.commit && before.omitted_differences(&now).is_empty();
        if !all && before.as_ref().is_some_and(is_same) {
            return Ok(Report::without_trials(base_name, Vec::new()));
        }
        let unit_graph =
            |state: &RepositorySource| unit_loader.unit_graph(state, engine, first.argocd.first().map(String::as_str));
        let mut live = LiveCluster::new(runner, &[]);
        let (old, new, reach) = loop {
            let new = unit_graph(&head)?;
            // A bootstrap that the change brings has no earlier state.
            let old = base.as_ref().map(unit_graph).transpose()?.filter(|old| old.units.len() > 1);
            let reach = unit_loader.reach(old.as_deref(), &new, all)?;
            if !self.live {
                break (old, new, reach);
            }
            let selected = reach.selections.values().flatten().cloned().collect();
            for unit_graph in old.iter().chain([&new]) {
                live.want_units(unit_graph, &selected)?;
                // Only with the cluster's variables does it show which units a change reaches.
                let homes = unit_graph.units.keys().filter(|key| key.kind == "Kustomization");
                homes.filter_map(|key| key.namespace.as_deref()).for_each(|namespace| live.want_namespace(namespace));
            }
            if !live.update()? {
                break (old, new, reach);
            }
            base.iter_mut().chain([&mut head]).for_each(|state| state.copy = live.copy.clone());
        };
        if let Some(submodule) = submodule {
            for key in new.units.keys() {
                // A unit that reads the submodule cannot be built without it.
                if matches!(unit_loader.load(&new, key)?.problem, Some(Problem::Broken(_) | Problem::Missing(_))) {
                    bail!(
                        "the submodule {submodule} has changed and {} may need it, but driftsim fetches no submodules",
                        unit_name(key)
                    );
                }
            }
        }
        let mut files =
            before.as_ref().map(|before| unit_loader.changed_files(before, old.as_deref(), &new)).transpose()?;
        for file in
            files.iter_mut().flatten().filter(|file| file.readers.is_empty() && config.is_undeployed(&file.path))
        {
            file.doubt = None;
        }
        let changed_files = files.as_deref().unwrap_or_default();
        let accounts = |trials: &[TrialReport]| match before.as_ref().zip(files.as_ref()) {
            Some((before, files)) => {
                let ledger = Ledger::new(
                    &reach.changed,
                    trials,
                    if old.is_some() { StepRole::Change } else { StepRole::FreshInstall },
                );
                self.accounts(&ledger, files, before, &new)
            }
            None => Vec::new(),
        };
        if reach.selections.is_empty() {
            unit_loader.rest();
            let mut report = Report::without_trials(base_name, accounts(&[]));
            advice::add_missing_settings(&mut report, &head, &new, changed_files);
            return Ok(report);
        }
        let units = |keys: &mut dyn Iterator<Item = &ObjectKey>| keys.filter(|key| **key != bootstrap_key()).count();
        let changed =
            old.as_ref().map(|_| format!(", of which the change alters {}", units(&mut reach.changed.iter())));
        runner.tell(&format!(
            "{} has {}{}",
            self.path.display(),
            counted(units(&mut new.units.keys()), "unit"),
            changed.unwrap_or_default()
        ));

        let running = reach.selections.values().flatten().cloned().collect();
        let node_ports =
            old.as_ref().map(|old| node_ports::range_for(unit_loader, old, &running)).transpose()?.flatten();
        let setting =
            RepoRun { repo: self, runner, config, selection, all, engine, head, unit_graph: new.clone(), node_ports };
        let mut plans = Vec::new();
        let mut trials = Vec::new();
        let mut not_run = Vec::new();
        for (destination, selected) in &reach.selections {
            let place = if destination.is_empty() {
                self.path.display().to_string()
            } else {
                format!("{} on {destination}", self.path.display())
            };
            if let Some(reason) = setting.why_elsewhere(destination, selected) {
                not_run.push(NotRun { scenario: place, reason });
                continue;
            }
            let mut base_faults = None;
            let base = base.as_ref().filter(|_| old.is_some());
            if base.is_some() || moves {
                let name = match base {
                    Some(_) => format!("{place} since {base_name}"),
                    None => format!("{place} as it is"),
                };
                let plan = setting.change(name, base, selected)?;
                let (reports, faults) = setting.run_change(&plan)?;
                base_faults = Some(faults);
                trials.extend(reports);
                plans.push(plan);
                if self.live {
                    continue;
                }
            }
            let name = format!("{place} on {} cluster", if self.live { "your" } else { "an empty" });
            // A real container may start on the old version's data and not without it.
            if !reach.affects_start && !setting.selection.clusters.contains(&ClusterKind::Kind) {
                let reason =
                    "the change alters only images and settings, which do not bear on the order of a start".into();
                not_run.push(NotRun { scenario: name, reason });
                continue;
            }
            match setting.fresh(name.clone(), selected, base_faults)? {
                Some(plan) => {
                    trials.extend(runner.repeat(&setting.trials(&plan)?, self.times)?);
                    plans.push(plan);
                }
                None => not_run.push(NotRun {
                    scenario: name,
                    reason: "none of the units that the change reaches comes up in the base".into(),
                }),
            }
        }
        self.save.as_deref().map_or(Ok(()), |path| {
            let selections: Vec<Selection> = plans.iter().map(|plan| setting.selection_for(plan)).collect();
            save_each(runner, &Vec::from_iter(plans.iter().zip(&selections)), path)
        })?;
        let accounts = accounts(&trials);
        let states = Vec::from_iter([&*new].into_iter().chain(old.as_deref()));
        advice::place_findings(&mut trials, unit_loader, &states, changed_files)?;
        let mut report = Report::new(trials, not_run);
        report.account(accounts);
        advice::add_missing_settings(&mut report, &setting.head, &new, changed_files);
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
        let path = self.path.canonicalize()?.strip_prefix(&root).map(|relative| Path::new(".").join(relative));
        let path = path.map_err(|_| {
            mistake(
                "it is in no git repository, and not below the current folder",
                "run driftsim in the repository's top folder",
            )
        })?;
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
        let by_hand = below(Path::new(""), &path).and_then(|path| config.bootstraps().remove(&path));
        let head = RepositorySource {
            by_hand: by_hand.unwrap_or_default(),
            root: Some(root),
            branch: git.as_ref().zip(self.base.as_deref()).and_then(|(git, base)| git.branch_at(base)),
            path: Some(path.components().collect()),
            variables,
            ..RepositorySource::default()
        };
        let base = commit.map(|commit| RepositorySource { revision: Some(commit), ..head.clone() });
        Ok(Commits { head, base, config })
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

impl RepoRun<'_> {
    /// Why the `selected` units are not for the cluster that was copied, in a repository that delivers to several.
    fn why_elsewhere(&self, destination: &str, selected: &BTreeSet<ObjectKey>) -> Option<String> {
        let copy = self.head.copy.as_ref()?;
        let parents = self.unit_graph.parents();
        let leaves =
            || self.unit_graph.units.values().filter(|unit| unit.parent.is_some() && !parents.contains(&unit.key));
        let has_others = leaves().any(|unit| unit.destination != destination);
        let own = leaves().filter(|unit| unit.destination == destination).map(|unit| &unit.key);
        (has_others && !delivers_to(copy, own) && selected.iter().any(|unit| !parents.contains(unit))).then(|| {
            format!(
                "context {} has nothing that was delivered to that cluster; name it with --context",
                copy.origin.context
            )
        })
    }

    /// A plan with the steps that `steps` adds.
    fn plan(&self, name: String, steps: impl FnOnce(&mut Draft) -> Result<()>) -> Result<Arc<Plan>> {
        let flags = ReleaseOptions { copy: self.head.copy.clone(), ..ReleaseOptions::default() };
        let block = scenario::Release { namespace: Some("default".into()), ..Default::default() };
        let mut draft = Draft::new(self.runner, "repository", block, &flags, &self.config)?;
        let api_server = &mut draft.scenario.api_server;
        api_server.node_ports = api_server.node_ports.take().or(self.node_ports.clone());
        steps(&mut draft)?;
        if flags.copy.is_some() {
            draft.scenario.not_checked.push("a start on an empty cluster, which a run without --live tests".into());
        }
        Ok(draft.finish(name, &[self.engine.into()])?)
    }

    /// A step that delivers `units` from one state of the repository. With `may_be_whole`, a step that runs every unit
    /// names none.
    fn step(&self, state: &RepositorySource, units: &BTreeSet<ObjectKey>, may_be_whole: bool) -> Deliver {
        let names = units.iter().filter(|key| **key != bootstrap_key()).map(unit_name).collect();
        let is_whole = self.unit_graph.units.keys().eq(units) && may_be_whole;
        deliver_repository(&RepositorySource { units: (!is_whole).then_some(names), ..state.clone() })
    }

    /// The plan that installs the base, moves the platform if that is asked for, and then delivers the head.
    fn change(&self, name: String, base: Option<&RepositorySource>, units: &BTreeSet<ObjectKey>) -> Result<Arc<Plan>> {
        self.plan(name, |draft| {
            draft.scenario.not_checked.extend(self.head.copy.iter().flat_map(|copy| holds_on(copy, units)));
            draft.install(Deliver { released: true, ..self.step(base.unwrap_or(&self.head), units, self.all) })?;
            if self.selection.has_range() {
                draft.move_and_redeliver(Deliver::default())?;
            }
            base.map_or(Ok(()), |_| draft.upgrade(self.step(&self.head, units, self.all)))
        })
    }

    /// The plan that starts the head on an empty cluster, or `None` if no unit is left for that. With `base_faults`, the trial
    /// of the change has told of the units that cannot run, so they are left out.
    fn fresh(
        &self,
        name: String,
        selected: &BTreeSet<ObjectKey>,
        base_faults: Option<BaseFaults>,
    ) -> Result<Option<Arc<Plan>>> {
        let mut units: BTreeSet<ObjectKey> =
            selected.iter().filter(|key| self.unit_graph.units.contains_key(key)).cloned().collect();
        if let Some(base_faults) = &base_faults {
            let mut down = base_faults.failed.clone();
            for key in &units {
                let problem = self.runner.unit_loader().load(&self.unit_graph, key)?.problem.clone();
                down.extend(problem.filter(|_| !self.unit_graph.units[key].is_suspended).map(|_| key.clone()));
            }
            units
                .retain(|key| !down.contains(key) && self.unit_graph.ancestors(key).all(|above| !down.contains(above)));
            if units.iter().all(|key| *key == bootstrap_key()) {
                return Ok(None);
            }
        }
        let mut plan = self.plan(name, |draft| {
            draft.install_only(self.step(&self.head, &units, base_faults.is_none()));
            Ok(())
        })?;
        let reason = "not tried on an empty cluster, for a fault that the first trial tells of";
        let context = &mut Arc::make_mut(&mut plan).context;
        context.left_out = selected.difference(&units).map(|unit| (unit.clone(), reason.into())).collect();
        context.controls = base_faults.unwrap_or_default().controls;
        Ok(Some(plan))
    }

    /// The engines and versions to run a plan under. The empty cluster is one of the new platform.
    fn selection_for(&self, plan: &Plan) -> Selection {
        if plan.moves_platform() { self.selection.clone() } else { self.selection.after_moves() }
    }

    fn trials(&self, plan: &Arc<Plan>) -> Result<Vec<Trial>, InputError> {
        self.runner.trials(plan, &self.selection_for(plan))
    }

    /// Runs the trials of a change. Returns their reports, and what they show of the base.
    fn run_change(&self, plan: &Arc<Plan>) -> Result<(Vec<TrialReport>, BaseFaults)> {
        let keep = |_: &Trial, report: TrialReport, recording: Recording| (report, recording);
        let results = self.runner.run_with(&self.trials(plan)?, self.repo.times, |_, _| Vec::new(), keep)?;
        let mut reports = Vec::new();
        let mut faults = BaseFaults::default();
        for (report, recording) in results {
            let findings = report.judged.findings.iter().flat_map(|found| found.related.iter().chain([&found.finding]));
            let inherited: Vec<_> = findings.filter(|finding| finding.inherited == Some(Inherited::Base)).collect();
            let failures = inherited.iter().filter(|finding| finding.check == CheckId::FailedStep);
            faults.failed.extend(failures.map(|finding| finding.object.clone()));
            if !inherited.is_empty() {
                let file =
                    report.recording.clone().unwrap_or_else(|| saving::control_file(&saving::stem(&report.name)));
                faults.controls.push(Control::new(ControlPurpose::RepositoryBase, file, recording));
            }
            reports.push(report);
        }
        Ok((reports, faults))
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
    (Coverage::DeploysNothing, format!("{UNREAD} {bootstrap} reads it"))
}

/// The files of one state of a repository.
fn tree_of(runner: &Runner, state: &RepositorySource) -> Result<Arc<Tree>> {
    runner.sources().tree(state.root.as_deref(), state.revision.as_deref())
}

/// The top folder of a repository.
fn root_of(state: &RepositorySource) -> &Path {
    state.root.as_deref().unwrap_or(Path::new("."))
}
