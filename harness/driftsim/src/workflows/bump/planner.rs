//! Makes a scenario of each release that `bump` tests.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{Plan, RepositorySource, Selection},
    recording::ChartInfo,
    report::NotRun,
    scenario::{self, Deliver},
};
use driftsim_engines::{Problem, UnitGraph, bootstrap_key};
use driftsim_host::sources::{Tree, WorkTree, below, version_in};

use super::{
    Bump,
    accounting::{BumpChange, BumpSide, Compared},
    files::{self, FoundObjects},
    live,
    pairing::{self, ReleasePair},
    release::{self, ReleaseManifests},
    version,
};
use crate::{
    runner::Runner,
    workflows::{
        config::Config,
        draft::{Draft, ReleaseOptions, deliver_repository, transition},
        live::LiveCluster,
        running::selection_on_copy,
    },
};

/// What the scenarios of one run of `bump` have in common.
pub(super) struct BumpPlanner<'a> {
    bump: &'a Bump,
    runner: &'a Runner,
    config: Config,
    pub selection: Selection,
    /// The repository around the user's files, if they are in one.
    git: Option<WorkTree>,
    /// The commit that `--base` comes to.
    commit: Option<String>,
    /// The command line's settings for each release, with the copy of the cluster if there is one.
    flags: ReleaseOptions,
}

/// The scenarios of one run of `bump`, and what is needed to account for the change afterwards.
pub(super) struct BumpPlans {
    pub plans: Vec<Arc<Plan>>,
    pub not_run: Vec<NotRun>,
    /// `None` without a base.
    pub change: Option<BumpChange>,
}

/// The releases of one side of a change, as a repository whose bootstrap holds only them.
struct ScratchRepository {
    source: RepositorySource,
    unit_graph: Arc<UnitGraph>,
    /// What has been left out of the releases, in words for the report.
    notes: Vec<String>,
}

impl<'a> BumpPlanner<'a> {
    pub fn new(bump: &'a Bump, runner: &'a Runner) -> Result<Self> {
        let config = Config::find(bump.release.config.as_deref(), None)?.with_mirrors_in(runner.sources())?;
        // What comes through a pipe, as from `kustomize build`, belongs to the repository that we are in.
        let first = &bump.paths[0];
        let git = runner.sources().work_tree(if files::is_pipe(first) { ".".as_ref() } else { first })?;
        let outside = || InputError::new("--base needs a git repository, and this is in none").in_file(first.display());
        let commit = bump.base.as_ref().map(|base| git.as_ref().ok_or_else(outside)?.base_commit(base)).transpose()?;
        let mut selection = config.selection_but_engines(&bump.selection);
        if bump.live {
            selection = selection_on_copy(selection, &bump.selection);
        }
        if !bump.names_a_version() && commit.is_none() && !selection.has_range() {
            let help = "give --to, --from or --base, or a range such as --kubernetes 1.33..1.34";
            return Err(InputError::new("`bump` needs a change to test").help(help).into());
        }
        Ok(Self { bump, runner, selection, config, git, commit, flags: bump.release.clone() })
    }

    /// Finds the releases in the user's paths, and plans a scenario for each that differs.
    pub fn plans(&mut self) -> Result<BumpPlans> {
        let bump = self.bump;
        let read = |commit| FoundObjects::read(self.runner, &bump.paths, self.git.as_ref(), commit);
        let objects = read(None)?;
        let earlier = self.commit.as_deref().map(|commit| read(Some(commit))).transpose()?;
        let mut before = release::all(&earlier.as_ref().unwrap_or(&objects).found);
        let now = release::choose(release::all(&objects.found), &before, bump.name.as_deref(), bump.names_a_version())?;
        before.retain(|old| bump.name.as_deref().is_none_or(|name| old.is_named(name)));

        let mut compared = Vec::new();
        let mut not_run = Vec::new();
        let pairs = pairing::pairs(before, &now, !bump.names_a_version());
        if bump.live {
            self.copy_cluster(&pairs)?;
        }
        for pair in pairs {
            if !pair.old.is_empty() {
                compared.push(self.upgrade(&pair)?);
            } else if bump.names_a_version() {
                let reason = "it is new, so there is nothing to upgrade from".into();
                not_run.push(NotRun { scenario: pair.new[0].object.key().to_string(), reason });
            } else {
                compared.push(self.install(&pair)?);
            }
        }
        let plans = Vec::from_iter(compared.iter().filter_map(|compared| compared.plan.clone()));
        if plans.is_empty() && self.commit.is_none() {
            let error =
                InputError::new(format!("there is no bump to test: {} is at that version", now[0].object.key()));
            return Err(error
                .help("if the file has the new version already, give the old one with --from or --base")
                .into());
        }
        let Some(((git, earlier), base)) = self.git.as_ref().zip(earlier).zip(self.base_tree()?) else {
            return Ok(BumpPlans { plans, not_run, change: None });
        };
        let change = BumpChange {
            before: BumpSide { tree: base, objects: earlier },
            now: BumpSide { tree: self.runner.sources().tree(Some(&git.root), None)?, objects },
            paths: bump.paths.iter().filter_map(|path| below(Path::new(""), git.inside(path).ok()?.as_ref())).collect(),
            is_narrowed: bump.name.is_some() || bump.names_a_version(),
            compared,
        };
        Ok(BumpPlans { plans, not_run, change: Some(change) })
    }

    /// Copies what the releases that differ touch on the user's cluster.
    fn copy_cluster(&mut self, pairs: &[ReleasePair]) -> Result<()> {
        let mut cluster = LiveCluster::new(self.runner, &live::UNIT_GROUPS);
        loop {
            let mut has_change = false;
            for pair in pairs {
                let old = self.repository(pair, &pair.old, self.bump.from.as_deref(), self.commit.clone())?.unit_graph;
                let new = self.repository(pair, &pair.new, self.bump.to.as_deref(), None)?.unit_graph;
                let mut units = self.runner.unit_loader().reach(Some(&old), &new, true)?.changed;
                if self.selection.has_range() {
                    units.extend(new.units.keys().cloned());
                }
                has_change |= !units.is_empty();
                cluster.want_units(&old, &units)?;
                cluster.want_units(&new, &units)?;
                let running = self.flags.copy.as_ref().and_then(|copy| live::running(copy, first_of(pair)));
                if let Some(namespace) = running.and_then(live::applier).and_then(|applier| applier.namespace) {
                    cluster.want_namespace(&namespace);
                }
            }
            if !has_change || !cluster.update()? {
                return Ok(());
            }
            self.flags.copy = cluster.copy.clone();
        }
    }

    /// The files of the base, if there is one.
    fn base_tree(&self) -> Result<Option<Arc<Tree>>> {
        let base = self.git.as_ref().zip(self.commit.as_deref());
        base.map(|(git, commit)| self.runner.sources().tree(Some(&git.root), Some(commit))).transpose()
    }

    /// Edits `releases` to have `version` and the command line's settings. Their other files are those of `revision`.
    fn repository(
        &self,
        pair: &ReleasePair,
        releases: &[ReleaseManifests],
        version: Option<&str>,
        revision: Option<String>,
    ) -> Result<ScratchRepository> {
        let mut objects = Vec::new();
        let mut notes = Vec::new();
        for release in releases {
            let mut release = release.completed_like(&pair.old);
            let variables = self.flags.copy.as_ref().map(|copy| live::complete(copy, &mut release)).unwrap_or_default();
            release
                .prepare(self.runner, self.bump, &self.config, variables, &mut notes)
                .map_err(|error| release.place(error))?;
            if let Some(version) = version {
                version::set(&mut release, version, self.bump.chart.as_deref(), self.runner.sources())
                    .map_err(|error| release.place(error))?;
            }
            let own = release.objects().map(|object| object.to_value());
            objects.extend(Vec::from_iter(own.filter(|object| !objects.contains(object))));
        }
        let root = self.git.as_ref().map(|git| git.root.clone());
        let source =
            RepositorySource { root, revision, objects, copy: self.flags.copy.clone(), ..RepositorySource::default() };
        let argocd = self.selection.before_moves().argocd.first().cloned();
        let unit_graph = self.runner.unit_loader().unit_graph(&source, first_of(pair).engine(), argocd.as_deref())?;
        Ok(ScratchRepository { source, unit_graph, notes })
    }

    /// How a pair's units and files differ, before any scenario is made of that.
    fn compare(&self, pair: &ReleasePair, old: Option<&UnitGraph>, new: &Arc<UnitGraph>) -> Result<Compared> {
        let unit_loader = self.runner.unit_loader();
        let mut changed = unit_loader.reach(old, new, true)?.changed;
        changed.remove(&bootstrap_key());
        let files = self.base_tree()?.map_or(Ok(Vec::new()), |base| unit_loader.changed_files(&base, old, new))?;
        let objects = pair.old.iter().chain(&pair.new).flat_map(ReleaseManifests::objects).cloned().collect();
        Ok(Compared { plan: None, is_new: old.is_none(), changed, objects, files, unit_graph: new.clone() })
    }

    /// A scenario that installs `first` and moves the platform, if a range asks for that. `then` adds the steps after those.
    fn scenario(
        &self,
        name: String,
        pair: &ReleasePair,
        first: ScratchRepository,
        then: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<Arc<Plan>> {
        let release = first_of(pair);
        let target = first.unit_graph.units.values().find_map(|unit| unit.namespace.clone());
        let block = scenario::Release { namespace: target.or(Some("default".into())), ..Default::default() };
        let mut draft = Draft::new(self.runner, release.object.name(), block, &self.flags, &self.config)?;
        let runs_already = self.flags.copy.is_some() && !pair.old.is_empty();
        draft.install(Deliver { released: runs_already, ..deliver_repository(&first.source) })?;
        if self.selection.has_range() {
            draft.move_and_redeliver(Deliver::default())?;
        }
        then(&mut draft)?;
        if self.bump.uninstall {
            draft.uninstall();
        }
        draft.scenario.not_checked = first.notes;
        Ok(draft.finish(name, &[release.engine().into()])?)
    }

    /// Plans the install of a release that the base lacks.
    fn install(&self, pair: &ReleasePair) -> Result<Compared> {
        let new = self.repository(pair, &pair.new, None, None)?;
        let compared = self.compare(pair, None, &new.unit_graph)?;
        let plan = self.scenario(format!("{} added", pair.label), pair, new, |_| Ok(()))?;
        Ok(Compared { plan: Some(plan), ..compared })
    }

    /// Plans the upgrade from a pair's old releases to its new ones, unless both deliver the same.
    fn upgrade(&self, pair: &ReleasePair) -> Result<Compared> {
        let bump = self.bump;
        let mut old = self.repository(pair, &pair.old, bump.from.as_deref(), self.commit.clone())?;
        let mut new = self.repository(pair, &pair.new, bump.to.as_deref(), None)?;
        let compared = self.compare(pair, Some(&old.unit_graph), &new.unit_graph)?;
        let differs = !compared.changed.is_empty();
        let Some(name) = self.upgrade_name(pair, &old.unit_graph, &new.unit_graph, differs)? else {
            return Ok(compared);
        };
        let mut units = old.unit_graph.units.values().chain(new.unit_graph.units.values());
        if units.all(|unit| unit.inputs.is_empty() && unit.problem.is_none()) {
            // No file of the repository is read, so a saved scenario need not name it.
            old.source.root = None;
            old.source.revision = None;
            new.source.root = None;
        }
        old.notes = BTreeSet::from_iter(old.notes.into_iter().chain(new.notes)).into_iter().collect();
        old.notes.iter().for_each(|note| self.runner.tell(&format!("{}: {note}", pair.label)));
        let plan = self.scenario(name, pair, old, |draft| {
            draft.upgrade(deliver_repository(&new.source))?;
            draft.repeat()?;
            if bump.rollback {
                draft.rollback();
            }
            Ok(())
        })?;
        Ok(Compared { plan: Some(plan), ..compared })
    }

    /// The name of an upgrade's scenario, or `None` if there is nothing to test. `differs` says whether any unit does.
    fn upgrade_name(
        &self,
        pair: &ReleasePair,
        old: &UnitGraph,
        new: &UnitGraph,
        differs: bool,
    ) -> Result<Option<String>> {
        let moves = self.selection.has_range();
        if !differs && !moves {
            return Ok(None);
        }
        let old_charts = self.charts(old, &pair.old[0])?;
        let new_charts = self.charts(new, pair.new.first().unwrap_or(&pair.old[0]))?;
        let charts = || old_charts.iter().zip(&new_charts);
        let stays = matches!((&pair.old[..], &pair.new[..]), ([old], [new]) if old.object.key() == new.object.key());
        let change = match charts().find(|(old, new)| old.digest != new.digest).or(charts().next()) {
            Some((old, new)) if old.digest == new.digest && self.commit.is_none() && !moves => return Ok(None),
            _ if !stays => "removed".into(),
            Some((old, new)) => transition(&version_of(old), &version_of(new), differs),
            None => {
                let Bump { from, to, base, .. } = self.bump;
                format!(
                    "{} to {}",
                    from.as_deref().or(base.as_deref()).unwrap_or("now"),
                    to.as_deref().unwrap_or("now")
                )
            }
        };
        Ok(Some(format!("{} {change}", pair.label)))
    }

    /// The charts of all units. A version that the command line names and that does not exist is the user's mistake.
    fn charts(&self, unit_graph: &UnitGraph, release: &ReleaseManifests) -> Result<Vec<ChartInfo>> {
        let mut charts = Vec::new();
        for key in unit_graph.units.keys() {
            let content = self.runner.unit_loader().load(unit_graph, key)?;
            if let Some(Problem::Missing(why)) = content.problem.as_ref().filter(|_| self.bump.names_a_version()) {
                return Err(release.place(InputError::new(why).into()));
            }
            charts.extend(content.charts.iter().map(|chart| chart.info.clone()));
        }
        Ok(charts)
    }
}

/// The release that gives a pair's scenario its engine and the name of its unit.
fn first_of(pair: &ReleasePair) -> &ReleaseManifests {
    pair.old.first().unwrap_or_else(|| &pair.new[0])
}

/// The version in a chart's tag, or else in its Chart.yaml.
fn version_of(chart: &ChartInfo) -> String {
    chart.tag.as_deref().and_then(version_in).map_or_else(|| chart.version.clone(), |version| version.to_string())
}
