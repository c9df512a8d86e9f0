//! `bump`: `repo` for one release. Its Application or HelmRelease, with its source and values, is the whole bootstrap.

mod accounting;
mod files;
mod release;
mod version;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use accounting::{BumpChange, Compared};
use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{Plan, RepositorySource, Selection},
    recording::ChartInfo,
    report::{NotRun, Report, TrialReport},
    scenario::{self, Deliver},
};
use driftsim_engines::{Problem, UnitGraph, bootstrap_key};
use driftsim_host::sources::{WorkTree, below, version_in};
use files::FoundObjects;
use release::ReleaseManifests;

use super::{
    FanOut,
    config::Config,
    draft::{self, Draft, ReleaseOptions, deliver_repository},
};
use crate::runner::Runner;

#[derive(Debug, Default)]
pub struct Bump {
    /// Files or folders with the Application or HelmRelease, and with its source and values objects.
    pub paths: Vec<PathBuf>,
    /// The new version.
    pub to: Option<String>,
    /// The old version.
    pub from: Option<String>,
    /// Take the old version and values from this git commit. Alone, it tests every release that has changed since.
    pub base: Option<String>,
    /// Only the Application or HelmRelease of this name.
    pub name: Option<String>,
    /// Which of an Application's several charts is bumped.
    pub chart: Option<String>,
    /// What Flux would put for ${NAME}.
    pub var: Vec<(String, String)>,
    /// Roll back at the end.
    pub rollback: bool,
    /// Uninstall at the end.
    pub uninstall: bool,
    pub release: ReleaseOptions,
    pub selection: Selection,
}

/// What the scenarios of one run have in common.
struct BumpPlanner<'a> {
    bump: &'a Bump,
    runner: &'a Runner,
    config: Config,
    selection: Selection,
    git: Option<WorkTree>,
    commit: Option<String>,
}

struct BumpPlans {
    plans: Vec<Arc<Plan>>,
    not_run: Vec<NotRun>,
    /// `None` without a base.
    change: Option<BumpChange>,
}

impl Bump {
    pub fn run(&self, runner: &Runner, fan_out: FanOut) -> Result<Report> {
        super::repo::refuse_handover(&self.selection)?;
        let planner = BumpPlanner::new(self, runner)?;
        let BumpPlans { plans, mut not_run, change } = planner.plans()?;
        let selection = &planner.selection;
        runner.unit_loader().rest();
        let accounts =
            |trials: &[TrialReport]| change.as_ref().map(|change| change.accounts(trials)).unwrap_or_default();
        if let Some(base) = self.base.as_deref().filter(|_| plans.is_empty() && not_run.is_empty()) {
            return Ok(Report::without_trials(base, accounts(&[])));
        }
        let engine = |plan: &Plan| plan.file.scenario.matrix.engine[0];
        let chosen = &self.selection.engines;
        let (plans, others): (Vec<_>, Vec<_>) =
            plans.into_iter().partition(|plan| chosen.is_empty() || chosen.contains(&engine(plan)));
        let other = |plan: &Arc<Plan>| NotRun {
            scenario: plan.file.name.clone(),
            reason: format!("it is for {}, which --engine leaves out", engine(plan)),
        };
        not_run.extend(others.iter().map(other));
        let mut report =
            super::run(runner, draft::trials(runner, &plans, &self.release, selection)?, not_run, fan_out)?;
        report.account(accounts(&report.trials));
        Ok(report)
    }

    fn names_a_version(&self) -> bool {
        self.to.is_some() || self.from.is_some()
    }
}

impl<'a> BumpPlanner<'a> {
    fn new(bump: &'a Bump, runner: &'a Runner) -> Result<Self> {
        let config = Config::find(bump.release.config.as_deref(), None)?.with_mirrors_in(runner.sources())?;
        // What comes through a pipe, as from `kustomize build`, belongs to the repository that we are in.
        let first = &bump.paths[0];
        let git = runner.sources().work_tree(if files::is_pipe(first) { ".".as_ref() } else { first })?;
        let outside = || InputError::new("--base needs a git repository, and this is in none").in_file(first.display());
        let commit = bump.base.as_ref().map(|base| git.as_ref().ok_or_else(outside)?.base_commit(base)).transpose()?;
        let selection = config.selection_but_engines(&bump.selection);
        if !bump.names_a_version() && commit.is_none() && !selection.has_range() {
            let help = "give --to, --from or --base, or a range such as --kubernetes 1.33..1.34";
            return Err(InputError::new("`bump` needs a change to test").help(help).into());
        }
        Ok(Self { bump, runner, selection, config, git, commit })
    }

    fn plans(&self) -> Result<BumpPlans> {
        let bump = self.bump;
        let git = self.git.as_ref();
        let files = FoundObjects::read(self.runner, &bump.paths, git, None)?;
        let earlier = self
            .commit
            .as_deref()
            .map(|commit| FoundObjects::read(self.runner, &bump.paths, git, Some(commit)))
            .transpose()?;
        let now = release::all(&files);
        let mut before = release::all(earlier.as_ref().unwrap_or(&files));
        let now = release::choose(now, &before, bump.name.as_deref(), bump.names_a_version())?;
        before.retain(|old| bump.name.as_deref().is_none_or(|name| old.is_named(name)));

        let mut outcomes = Vec::new();
        let mut added = Vec::new();
        for new in &now {
            let same = |old: &ReleaseManifests| old.object.key() == new.object.key();
            let index = before
                .iter()
                .position(|old| same(old) && old.file == new.file)
                .or_else(|| before.iter().position(same));
            match index.map(|index| before.remove(index)) {
                Some(old) => outcomes.push(self.change(&new.label(&now), &[old], std::slice::from_ref(new))?),
                None => added.push(new.clone()),
            }
        }
        // A release that goes may come back under another name.
        for kind in ["Application", "HelmRelease"].into_iter().filter(|_| !bump.names_a_version()) {
            let gone: Vec<ReleaseManifests> = before.iter().filter(|old| old.object.kind() == kind).cloned().collect();
            if !gone.is_empty() {
                let new: Vec<ReleaseManifests> = added.extract_if(.., |new| new.object.kind() == kind).collect();
                outcomes.push(self.change(
                    &Vec::from_iter(gone.iter().map(|old| old.object.name())).join(", "),
                    &gone,
                    &new,
                )?);
            }
        }
        for new in added.extract_if(.., |_| !bump.names_a_version()) {
            outcomes.push(self.addition(&new.label(&now), &new)?);
        }
        let (plans, compared): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        let plans = Vec::from_iter(plans.into_iter().flatten());
        if plans.is_empty() && self.commit.is_none() {
            let error =
                InputError::new(format!("there is no bump to test: {} is at that version", now[0].object.key()));
            return Err(error
                .help("if the file has the new version already, give the old one with --from or --base")
                .into());
        }
        let without_a_past = |release: &ReleaseManifests| NotRun {
            scenario: release.object.key().to_string(),
            reason: "it is new, so there is nothing to upgrade from".into(),
        };
        let change = match git.zip(earlier) {
            Some((git, earlier)) => {
                let tree = |commit| self.runner.sources().tree(Some(&git.root), commit);
                let inside = bump.paths.iter().filter_map(|path| below(Path::new(""), git.inside(path).ok()?.as_ref()));
                Some(BumpChange {
                    before: (tree(self.commit.as_deref())?, earlier),
                    now: (tree(None)?, files),
                    paths: inside.collect(),
                    is_narrowed: bump.name.is_some() || bump.names_a_version(),
                    compared,
                })
            }
            None => None,
        };
        Ok(BumpPlans { plans, not_run: added.iter().map(without_a_past).collect(), change })
    }

    /// One side of a change, and what of it is left out.
    fn state(
        &self,
        releases: &[ReleaseManifests],
        version: Option<&str>,
        revision: Option<String>,
    ) -> Result<(RepositorySource, Vec<String>)> {
        let mut objects = Vec::new();
        let mut notes = Vec::new();
        for release in releases {
            let mut release = release.clone();
            release.prepare(self.runner, self.bump, &self.config, &mut notes).map_err(|error| release.place(error))?;
            version
                .map_or(Ok(()), |version| {
                    version::set(&mut release, version, self.bump.chart.as_deref(), self.runner.sources())
                })
                .map_err(|error| release.place(error))?;
            let own = std::iter::once(release.object).chain(release.support).map(|object| object.to_value());
            objects.extend(Vec::from_iter(own.filter(|object| !objects.contains(object))));
        }
        Ok((
            RepositorySource {
                root: self.git.as_ref().map(|git| git.root.clone()),
                revision,
                objects,
                ..RepositorySource::default()
            },
            notes,
        ))
    }

    fn unit_graph(&self, state: &RepositorySource, release: &ReleaseManifests) -> Result<Arc<UnitGraph>> {
        let first = self.selection.before_moves();
        self.runner.unit_loader().unit_graph(state, release.engine(), first.argocd.first().map(String::as_str))
    }

    /// How `releases` differ between the two unit graphs, before any scenario is made of that.
    fn compare(
        &self,
        releases: &[&[ReleaseManifests]],
        old: Option<&UnitGraph>,
        new: &Arc<UnitGraph>,
    ) -> Result<Compared> {
        let unit_loader = self.runner.unit_loader();
        let mut changed = unit_loader.reach(old, new, true)?.changed;
        changed.remove(&bootstrap_key());
        let base = self.git.as_ref().zip(self.commit.as_deref());
        let before = base.map(|(git, commit)| self.runner.sources().tree(Some(&git.root), Some(commit))).transpose()?;
        let files = before.map(|before| unit_loader.changed_files(&before, old, new)).transpose()?.unwrap_or_default();
        let own = releases
            .iter()
            .copied()
            .flatten()
            .flat_map(|release| [&release.object].into_iter().chain(&release.support));
        Ok(Compared { tested_by: None, changed, objects: own.cloned().collect(), files, unit_graph: new.clone() })
    }

    fn draft(&self, release: &ReleaseManifests, unit_graph: &UnitGraph) -> Result<Draft<'_>> {
        let target = unit_graph.units.values().find_map(|unit| unit.namespace.clone());
        let block = scenario::Release { namespace: target.or(Some("default".into())), ..Default::default() };
        Draft::new(self.runner, release.object.name(), block, &self.bump.release, &self.config)
    }

    /// A release that the base lacks is installed.
    fn addition(&self, label: &str, release: &ReleaseManifests) -> Result<(Option<Arc<Plan>>, Compared)> {
        let releases = std::slice::from_ref(release);
        let (state, notes) = self.state(releases, None, None)?;
        let unit_graph = self.unit_graph(&state, release)?;
        let mut draft = self.draft(release, &unit_graph)?;
        draft.install(deliver_repository(&state))?;
        if self.selection.has_range() {
            draft.move_and_redeliver(Deliver::default())?;
        }
        if self.bump.uninstall {
            draft.uninstall();
        }
        draft.scenario.not_checked = notes;
        let name = format!("{label} added");
        let compared =
            Compared { tested_by: Some((name.clone(), "install")), ..self.compare(&[releases], None, &unit_graph)? };
        Ok((Some(draft.finish(name, &[release.engine().into()])?), compared))
    }

    /// There is no plan if both sides deliver the same.
    fn change(
        &self,
        label: &str,
        old: &[ReleaseManifests],
        new: &[ReleaseManifests],
    ) -> Result<(Option<Arc<Plan>>, Compared)> {
        let bump = self.bump;
        let completed =
            |releases: &[ReleaseManifests]| Vec::from_iter(releases.iter().map(|release| release.completed_like(old)));
        let (mut before, old_notes) = self.state(&completed(old), bump.from.as_deref(), self.commit.clone())?;
        let (mut after, new_notes) = self.state(&completed(new), bump.to.as_deref(), None)?;
        let moves = self.selection.has_range();
        let unit_graphs = [self.unit_graph(&before, &old[0])?, self.unit_graph(&after, &old[0])?];
        let compared = self.compare(&[old, new], Some(&unit_graphs[0]), &unit_graphs[1])?;
        let differs = !compared.changed.is_empty();
        if !differs && !moves {
            return Ok((None, compared));
        }
        let [old_charts, new_charts] =
            [self.charts(&unit_graphs[0], &old[0])?, self.charts(&unit_graphs[1], new.first().unwrap_or(&old[0]))?];
        let mut pairs = old_charts.iter().zip(&new_charts);
        let name = match pairs.clone().find(|(old, new)| old.digest != new.digest).or(pairs.next()) {
            Some((old, new)) if old.digest == new.digest && self.commit.is_none() && !moves => {
                return Ok((None, compared));
            }
            _ if new.len() != 1 || old.len() != 1 || old[0].object.key() != new[0].object.key() => {
                format!("{label} removed")
            }
            Some((old, new)) => {
                format!("{label} {}", super::draft::transition(&version_of(old), &version_of(new), differs))
            }
            None => format!(
                "{label} {} to {}",
                bump.from.as_ref().or(bump.base.as_ref()).map_or("now", |it| it),
                bump.to.as_deref().unwrap_or("now")
            ),
        };
        if unit_graphs
            .iter()
            .flat_map(|unit_graph| unit_graph.units.values())
            .all(|unit| unit.inputs.is_empty() && unit.problem.is_none())
        {
            before.root = None;
            before.revision = None;
            after.root = None;
        }
        let mut draft = self.draft(&old[0], &unit_graphs[0])?;
        draft.install(deliver_repository(&before))?;
        if moves {
            draft.move_and_redeliver(Deliver::default())?;
        }
        draft.upgrade(deliver_repository(&after))?;
        draft.repeat()?;
        if bump.rollback {
            draft.rollback();
        }
        if bump.uninstall {
            draft.uninstall();
        }
        draft.scenario.not_checked =
            std::collections::BTreeSet::from_iter([old_notes, new_notes].concat()).into_iter().collect();
        draft.scenario.not_checked.iter().for_each(|note| self.runner.tell(&format!("{label}: {note}")));
        let compared = Compared { tested_by: Some((name.clone(), "upgrade")), ..compared };
        Ok((Some(draft.finish(name, &[old[0].engine().into()])?), compared))
    }

    /// A version that the command line names and that does not exist is the user's mistake.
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

fn version_of(chart: &ChartInfo) -> String {
    chart.tag.as_deref().and_then(version_in).map_or_else(|| chart.version.clone(), |version| version.to_string())
}
