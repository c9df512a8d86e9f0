//! Which charts a gate tests, and with which settings.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef, report::NotRun};
use driftsim_host::{
    process::check_interrupted,
    sources::{Sibling, WorkTree, is_manifest, is_tracked_place, refuse_library},
};

use super::{
    Gate,
    base::Base,
    chart_testing::ChartTesting,
    inventory::{ChangeReason, Inventory},
};
use crate::{
    runner::Runner,
    workflows::config::{Config, GatedSettings, shown},
};

/// The charts that a gate tests, those that it leaves out, and what it compares them with.
#[derive(Default)]
pub(super) struct GateScope {
    pub charts: Vec<Chosen>,
    /// The names that several of the charts have.
    pub shared_names: BTreeSet<String>,
    /// The repository and its target branch, if there are both.
    pub base: Option<(WorkTree, Base)>,
    /// Whether the change reaches one of the charts. If not, they are the same as on the target branch.
    pub has_change: bool,
    pub inventory: Inventory,
    pub ct: ChartTesting,
    /// Why each of these charts is not tested, by its canonical folder.
    pub passed_over: BTreeMap<PathBuf, &'static str>,
    pub not_run: Vec<NotRun>,
    pub remarks: Vec<String>,
}

/// A chart that the gate tests.
pub struct Chosen {
    pub dir: PathBuf,
    pub name: String,
    /// Why the chart is tested, such as `changed`.
    pub why: String,
    pub(super) config: Config,
}

impl GateScope {
    /// Reads the settings and the change, and chooses the charts.
    pub fn of(gate: &Gate, runner: &Runner) -> Result<Self> {
        gate.charts.iter().try_for_each(|dir| refuse_unfit(dir))?;
        let git = runner.sources().work_tree(gate.charts.first().unwrap_or(&gate.here))?;
        if git.is_none() && (gate.charts.is_empty() || gate.since.is_some()) {
            let error =
                InputError::new("this folder is in no git repository, so nothing tells which charts have changed");
            return Err(error.help("name a chart's folder, and leave out --since").into());
        }
        let root = git.as_ref().map_or_else(|| gate.charts[0].canonicalize(), |git| Ok(git.root.clone()))?;
        if let Some(git) = &git {
            refuse_stray_links(git)?;
        }
        let given = gate.release.config.as_deref();
        let top = Config::find(given, git.as_ref().map(|_| &*root))?;
        let ct = ChartTesting::find(gate.ct_config.clone().or(top.get(|keys| &keys.ct_config)).as_deref(), &root)?;
        let since = gate.since.clone().or(top.get(|keys| &keys.since));
        let base = git.as_ref().map(|git| Base::find(git, gate, &top, &ct)).transpose()?;
        let inventory = git.as_ref().map(Inventory::of).transpose()?.unwrap_or_default();
        let found = base.iter().flatten().next();
        let change = git.as_ref().zip(found.map(|base| &*base.commit));
        let reached = found.map(|base| inventory.reached(&base.changed, ct.use_helmignore)).unwrap_or_default();
        let siblings =
            inventory.charts().filter(|chart| reached.contains_key(&chart.dir) && !inventory.is_subchart(&chart.dir));
        if let Some(git) = &git {
            runner.sources().confine_to(&git.root);
        }
        runner.sources().prefer(siblings.cloned().collect());
        runner.sources().name_repositories(ct.repositories.clone());

        let mut scope = Self { remarks: Vec::from_iter(ct.remark.clone()), ..Self::default() };
        scope.remarks.extend(found.and_then(|base| base.remark.clone()));
        // What is said nearer to the command line wins.
        let all = gate.all || (gate.since.is_none() && top.get(|keys| &keys.all).unwrap_or(ct.all));
        let (dirs, is_named) = match (&*gate.charts, &*ct.charts) {
            ([], [_, ..]) if !gate.all && gate.since.is_none() => (ct.charts.clone(), true),
            ([], _) => (every_chart(&inventory, &ct, &root)?, false),
            (named, _) => (named.into(), true),
        };
        if let Some(Err(why)) = base.as_ref().filter(|_| !is_named && !all) {
            return Err(why.clone().into());
        }
        let mut listed_dirs = BTreeSet::new();
        let mut listed_names = BTreeSet::new();
        let mut settings = GatedSettings::default();
        for dir in dirs.iter().filter(|dir| is_named || all || reached.contains_key(*dir)) {
            check_interrupted()?;
            let chart = Sibling::read(dir)?;
            let config = match change.filter(|(git, _)| chart.dir.starts_with(&git.root)) {
                _ if given.is_some() => top.clone(),
                Some(change) => settings.of_chart(change, &chart.dir)?,
                None => Config::find(None, Some(dir))?,
            };
            let config = config.for_chart(&chart.name, Some(dir)).over(ct.settings.clone());
            match obstacle(&chart, &config, &ct, is_named).filter(|_| gate.charts.is_empty()) {
                Some(reason) => {
                    scope.passed_over.insert(chart.dir, reason);
                    scope.not_run.push(NotRun { scenario: shown(dir).display().to_string(), reason: reason.into() })
                }
                None if listed_dirs.contains(&chart.dir) => {}
                None => {
                    listed_dirs.insert(chart.dir.clone());
                    if !listed_names.insert(chart.name.clone()) {
                        scope.shared_names.insert(chart.name.clone());
                    }
                    scope.has_change |= reached.contains_key(&chart.dir);
                    let why = why(&reached, &chart.dir, is_named);
                    let config = config.with_mirrors_in(runner.sources())?;
                    scope.charts.push(Chosen { dir: shown(dir), name: chart.name, why, config });
                }
            }
        }
        scope.remarks.extend(settings.remarks);
        if git.is_some() {
            scope.remarks.extend(idle_overrides(&top, &inventory));
        }
        // Whoever names a chart on the target branch itself is about to release it, and merges nothing.
        let is_release =
            |(git, base): &(WorkTree, Base)| !gate.charts.is_empty() && since.is_none() && base.is_checked_out(git);
        scope.base = git.zip(base.and_then(Result::ok)).filter(|base| !is_release(base));
        if let Some((git, base)) = &scope.base {
            runner.sources().distrust_change(git, &base.commit);
        }
        Ok(Self { inventory, ct, ..scope })
    }
}

/// Refuses a path from the command line that is no folder of an installable chart.
fn refuse_unfit(dir: &Path) -> Result<(), InputError> {
    let chart = ChartRef::parse(&dir.to_string_lossy(), Path::new(""), None)?;
    if !dir.is_dir() {
        let error = InputError::new(format!("{chart} is no folder, and `gate` tests a working tree"));
        return Err(error.help("to test two packaged versions, use `driftsim upgrade`"));
    }
    if !dir.join("Chart.yaml").is_file() {
        let error = InputError::new("the folder holds no Chart.yaml").in_file(dir.display());
        return Err(error.help("name a chart's own folder, or none for the charts that have changed"));
    }
    refuse_library(&chart)
}

/// The folders of all charts that stand by themselves. None is an error: a gate that looks in the wrong place would
/// pass for ever.
fn every_chart(inventory: &Inventory, ct: &ChartTesting, root: &Path) -> Result<Vec<PathBuf>, InputError> {
    let places = ct.chart_dirs.clone().unwrap_or_else(|| vec![root.into()]);
    let places: Vec<String> = places.iter().map(|dir| shown(dir).display().to_string()).collect();
    Some(inventory.tested(ct)).filter(|dirs| !dirs.is_empty()).ok_or_else(|| {
        InputError::new(format!("there is no chart in {}", places.join(" or ")))
            .help("name a chart's folder, or set `chart-dirs` in ct.yaml; a Chart.yaml that git ignores does not count")
    })
}

/// Why a chart is not tested, although the change concerns it. ct excludes none that its `charts` names.
fn obstacle(chart: &Sibling, config: &Config, ct: &ChartTesting, is_named: bool) -> Option<&'static str> {
    let is_excluded = ct.excluded.iter().any(|name| chart.dir.file_name() == Some(name.as_ref()));
    let reasons = [
        (chart.is_library, "it is a library, which only the charts that use it can test"),
        (config.get(|keys| &keys.skip) == Some(true), "driftsim.yaml skips it"),
        (is_excluded && !is_named, "it is in chart-testing's `excluded-charts`"),
        (chart.is_deprecated && ct.exclude_deprecated, "it is deprecated, and chart-testing has `exclude-deprecated`"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
}

/// Says why the chart in `dir` is tested.
fn why(reached: &BTreeMap<PathBuf, ChangeReason>, dir: &Path, is_named: bool) -> String {
    match reached.get(dir) {
        Some(ChangeReason::Changed) => "changed".into(),
        Some(ChangeReason::DependsOn(other)) => format!("depends on {}", shown(other).display()),
        None => if is_named { "named" } else { "one of all" }.into(),
    }
}

/// A remark for each name under `charts` in driftsim.yaml that fits no chart. A misspelt one would silently set
/// nothing.
fn idle_overrides(config: &Config, inventory: &Inventory) -> Vec<String> {
    let mut remarks = Vec::new();
    for layer in config.layers() {
        let used =
            BTreeSet::from_iter(inventory.charts().flat_map(|chart| layer.keys_for(&chart.name, Some(&chart.dir))));
        for key in layer.chart_keys().filter(|key| !used.contains(key)) {
            let place = layer.place.below(&format!("charts.{key}"));
            remarks.push(format!("{place}: the repository has no chart `{key}`."));
        }
    }
    remarks
}

/// Refuses a link to settings or values that leads out of the repository. It would let a pull request pass this
/// machine's files off as its own.
fn refuse_stray_links(git: &WorkTree) -> Result<()> {
    let is_read = |file: &PathBuf| is_manifest(file) || file.ends_with("ci");
    let leaves =
        |file: &PathBuf| git.root.join(file).canonicalize().is_ok_and(|real| !is_tracked_place(&git.root, &real));
    match git.links()?.into_iter().find(|file| is_read(file) && leaves(file)) {
        Some(link) => Err(InputError::new("this link leads out of the repository").in_file(link.display()).into()),
        None => Ok(()),
    }
}
