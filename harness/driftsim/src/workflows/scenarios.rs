//! Finds scenario files and bundles, and chooses among their trials.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{Plan, Selection},
    report::NotRun,
    scenario::{ClusterKind, ScenarioFile, find},
};

use crate::{
    bundle::{Opened, is_bundle},
    runner::Runner,
    trial::Trial,
};

const NEEDS_DOCKER: &str = "needs Docker; pass --cluster kind";

/// Which scenarios and trials the user asks for.
#[derive(Debug)]
pub struct Filter {
    /// Scenario files, bundles, or folders searched for *.scenario.yaml and *.scenario.yml.
    pub paths: Vec<PathBuf>,
    /// Only trials whose name, such as `pvc-renamed/fault [helm-3]`, holds one of these; `*` stands for any text.
    pub name: Vec<String>,
    /// Only scenarios with one of these tags.
    pub tag: Vec<String>,
    /// Only each scenario's first matrix cell.
    pub quick: bool,
    /// From folders, also take scenarios that need the network.
    pub network: bool,
    /// Let scenarios start programs: `run` steps, real controllers and post-renderers.
    pub allow_exec: bool,
}

/// A scenario with its trials.
pub struct Loaded {
    pub plan: Arc<Plan>,
    pub path: PathBuf,
    /// Whether the scenario was named on the command line, and not found in a folder.
    named: bool,
    pub trials: Vec<Trial>,
    /// Why `run` would leave the scenario out.
    pub obstacle: Option<&'static str>,
    /// The cells that `run` would leave out although it runs others.
    needing_docker: Vec<String>,
    /// Whether this is a bundle whose containers would run. A stranger's containers run only if the user asks for that.
    is_bundle_with_pods: bool,
}

/// Keeps a bundle's files for the trials of its plan.
pub(super) fn hold(runner: &Runner, bundle: Opened) -> Arc<Opened> {
    let bundle = Arc::new(bundle);
    runner.keep_alive(bundle.clone());
    bundle
}

/// Reads a scenario file or a bundle, and plans its trials.
fn read(runner: &Runner, name: &str, path: &Path, named: bool, selection: &Selection) -> Result<Loaded> {
    let (plan, trials, is_bundle_with_pods) = if named && is_bundle(path) {
        let bundle = hold(runner, Opened::read(path)?);
        let mut trials: Vec<Trial> = Vec::new();
        for own in bundle.selections(selection) {
            let more = runner.trials(&bundle.plan, &own).map_err(|error| {
                InputError::new(format!("{error}\n  --helm, --argocd and --kubernetes replace a bundle's versions"))
                    .in_file(path.display())
            })?;
            let new: Vec<_> =
                more.into_iter().filter(|trial| trials.iter().all(|known| known.cell != trial.cell)).collect();
            trials.extend(new);
        }
        let with_pods = bundle.ran_pods() || trials.iter().any(|trial| trial.cell.cluster != ClusterKind::Local);
        (bundle.plan.clone(), trials, with_pods)
    } else {
        let mut file = ScenarioFile::read(name, path)?;
        if let Some((own, given)) = file.scenario.snapshot.as_mut().zip(runner.options().provision.snapshot.as_ref()) {
            *own = std::path::absolute(given)?;
        }
        let plan = Arc::new(Plan::new(file)?);
        (plan.clone(), runner.trials(&plan, selection)?, false)
    };
    Ok(Loaded {
        plan,
        path: path.into(),
        named,
        trials,
        obstacle: None,
        needing_docker: Vec::new(),
        is_bundle_with_pods,
    })
}

/// Reads every file once, and reports the mistakes of all files together.
pub fn load(runner: &Runner, paths: &[PathBuf], selection: &Selection) -> Result<Vec<Loaded>> {
    let mut loaded = Vec::new();
    let mut mistakes = Vec::new();
    let mut files = BTreeSet::new();
    let mut names = BTreeSet::new();
    for root in paths {
        for (name, path) in
            find(root)?.into_iter().filter(|(_, path)| files.insert(path.canonicalize().unwrap_or(path.clone())))
        {
            let name = if names.insert(name.clone()) { name } else { path.display().to_string() };
            match read(runner, &name, &path, path == *root, selection) {
                Ok(scenario) => loaded.push(scenario),
                Err(error) => mistakes.push(error.downcast::<InputError>()?.to_string()),
            }
        }
    }
    mistakes.dedup();
    if mistakes.is_empty() { Ok(loaded) } else { Err(InputError::new(mistakes.join("\nerror: ")).into()) }
}

/// The scenarios that the filters leave, each with what `run` would do about it.
pub fn chosen(runner: &Runner, filter: &Filter, selection: &Selection) -> Result<Vec<Loaded>> {
    let mut loaded = load(runner, &filter.paths, selection)?;
    let known: BTreeSet<&str> =
        loaded.iter().flat_map(|one| &one.plan.file.scenario.tags).map(String::as_str).collect();
    if let Some(tag) = filter.tag.iter().find(|tag| !known.contains(tag.as_str())) {
        return Err(InputError::unknown("tag", tag, known).into());
    }
    if let Some(text) = filter.name.iter().find(|text| !loaded.iter().any(|one| one.is_named(text))) {
        let error = InputError::new(format!("no trial's name holds `{text}`"));
        return Err(error.help("`driftsim list` shows the scenarios and their cells").into());
    }
    loaded.retain(|one| {
        (filter.tag.is_empty() || one.plan.file.scenario.tags.iter().any(|tag| filter.tag.contains(tag)))
            && (filter.name.is_empty() || filter.name.iter().any(|text| one.is_named(text)))
    });
    loaded.iter_mut().for_each(|one| one.narrow(filter, selection));
    Ok(loaded)
}

/// Whether `name` holds `text`, in which `*` stands for any text.
fn holds(name: &str, text: &str) -> bool {
    text.split('*').try_fold(name, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

impl Loaded {
    fn is_named(&self, text: &str) -> bool {
        holds(&self.plan.file.name, text) || self.trials.iter().any(|trial| holds(&trial.name(), text))
    }

    /// Drops the trials that the filter leaves out, and notes what would keep the rest from running.
    fn narrow(&mut self, filter: &Filter, selection: &Selection) {
        let names = &filter.name;
        self.trials.retain(|trial| names.is_empty() || names.iter().any(|text| holds(&trial.name(), text)));
        let unasked =
            |trial: &Trial| trial.cell.cluster == ClusterKind::Kind && selection.clusters.is_empty() && !self.named;
        self.obstacle = if self.trials.is_empty() {
            let anywhere = self.plan.cells(&Selection { clusters: Vec::new(), ..selection.clone() });
            Some(match anywhere.is_ok_and(|cells| cells.is_empty()) {
                true if self.plan.moves_platform() => "the chosen engines and versions leave it no range to move by",
                true => "its matrix has none of the chosen engines",
                false => "it runs on none of the chosen clusters",
            })
        } else if self.is_bundle_with_pods && selection.clusters.is_empty() {
            Some("the bundle's containers would run; pass --cluster kind if you trust it, or --cluster local")
        } else if self.trials.iter().all(unasked) {
            Some(NEEDS_DOCKER)
        } else if self.plan.executes.is_some() && !filter.allow_exec {
            Some("starts a program; needs --allow-exec")
        } else {
            (self.plan.needs_network() && !filter.network && !self.named).then_some("needs --network")
        };
        if self.obstacle.is_none() {
            let left_out = self.trials.extract_if(.., |trial| unasked(trial));
            self.needing_docker = left_out.map(|trial| trial.name()).collect();
        }
        if filter.quick {
            self.trials.truncate(1);
            self.needing_docker.clear();
        }
    }
}

/// The trials that `run` is to run, and the scenarios that it leaves out.
pub fn select(runner: &Runner, filter: &Filter, selection: &Selection) -> Result<(Vec<Trial>, Vec<NotRun>)> {
    let loaded = chosen(runner, filter, selection)?;
    loaded.iter().filter(|one| one.named).try_for_each(|one| check_trust(&one.plan, filter.allow_exec))?;
    Ok(runnable(&loaded))
}

/// Refuses a scenario that starts a program, unless the user allows that.
pub fn check_trust(plan: &Plan, allow_exec: bool) -> Result<(), InputError> {
    let Some(path) = plan.executes.as_ref().filter(|_| !allow_exec) else { return Ok(()) };
    let error = InputError::new("this starts a program on your machine");
    Err(plan.file.place(path, error.help("read it, and if you trust it pass --allow-exec")))
}

/// The trials that can run, and an entry for each scenario and cell that cannot.
pub fn runnable(loaded: &[Loaded]) -> (Vec<Trial>, Vec<NotRun>) {
    let mut trials = Vec::new();
    let mut not_run = Vec::new();
    let entry = |name: &String, reason: &str| NotRun { scenario: name.clone(), reason: reason.into() };
    for one in loaded {
        not_run.extend(one.needing_docker.iter().map(|name| entry(name, NEEDS_DOCKER)));
        match one.obstacle {
            Some(reason) => not_run.push(entry(&one.plan.file.name, reason)),
            None => trials.extend(one.trials.iter().cloned()),
        }
    }
    (trials, not_run)
}
