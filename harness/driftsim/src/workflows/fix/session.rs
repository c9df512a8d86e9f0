//! Runs the search for each matrix cell.

use std::{cell::OnceCell, num::NonZeroUsize, sync::Arc};

use anyhow::{Context, Result};
use driftsim_core::{
    judge::Verdict,
    plan::{Plan, Selection},
    recording::{Recording, StepRole},
    report::TrialReport,
    scenario::EngineKind,
};
use driftsim_host::{
    process::check_interrupted,
    sources::{Released, version_in},
};

use super::{
    assess::Assessment,
    lookup::NewChart,
    print::{CellAnswer, Ending, TriedRoute, UpgradeTarget, crd_folders, describe},
    route::FixRoute,
    search::{AssessedRoute, RemedySearch},
};
use crate::{
    runner::Runner,
    trial::Trial,
    workflows::{
        ReleaseOptions,
        config::holds,
        one_off::{Upgrade, UpgradeEnd, UpgradeVariation},
        save,
        search::{RouteSearchEnd, RouteTrial, Versions, find_route},
    },
};

/// What the command line says to `fix`.
#[derive(Debug)]
pub struct Fix {
    pub from: String,
    pub to: String,
    pub rollback: bool,
    /// How many trials each matrix cell may take.
    pub limit: NonZeroUsize,
    pub release: ReleaseOptions,
    pub selection: Selection,
}

/// The searches of all cells.
pub struct Fixed {
    pub answers: Vec<CellAnswer>,
    /// The report of every trial, in the order run.
    pub reports: Vec<TrialReport>,
    /// For each answer, the trial of its steps, or else of the plain upgrade.
    pub decisive: Vec<Trial>,
}

/// What the searches of all matrix cells share.
struct FixSession<'a> {
    fix: &'a Fix,
    runner: &'a Runner,
    upgrade: Upgrade<'a>,
    /// The releases between the two charts, once they are needed. `None` if the two are no releases of one source.
    versions: OnceCell<Option<Versions>>,
}

impl Fix {
    /// Searches for steps in each matrix cell.
    pub fn run(&self, runner: &Runner) -> Result<Fixed> {
        let target = self.release.save.iter().filter(|path| !path.is_dir());
        target.clone().try_for_each(|path| save::refuse_existing(path))?;
        let upgrade = Upgrade::new(runner, [&self.from, &self.to], self.rollback, &self.release)?;
        let selection = upgrade.selection(&self.selection);
        let cells = runner.trials(&upgrade.plan(UpgradeVariation::default(), &selection)?, &selection)?;
        let plans = Vec::from_iter(cells.iter().map(|trial| trial.plan.clone()));
        target.clone().try_for_each(|path| save::targets(&plans, path).map(drop))?;
        let session = FixSession { fix: self, runner, upgrade, versions: OnceCell::new() };
        let mut fixed = Fixed { answers: Vec::new(), reports: Vec::new(), decisive: Vec::new() };
        cells.iter().try_for_each(|cell| session.search(cell, &mut fixed))?;
        Ok(fixed)
    }

    /// Writes the scenarios, if the options ask for it. Show the answers first, since this can fail.
    pub fn save(&self, runner: &Runner, fixed: &Fixed) -> Result<()> {
        let selections: Vec<Selection> = fixed.decisive.iter().map(only).collect();
        let plans: Vec<_> = fixed.decisive.iter().map(|trial| &trial.plan).zip(&selections).collect();
        self.release.save.iter().try_for_each(|path| save::save_each(runner, &plans, path))
    }
}

impl Fixed {
    /// The worst verdict among the cells.
    pub fn verdict(&self) -> Verdict {
        let has = |verdict: &Verdict| self.answers.iter().any(|answer| answer.verdict() == *verdict);
        [Verdict::Fail, Verdict::Inconclusive].into_iter().find(has).unwrap_or(Verdict::Pass)
    }
}

impl FixSession<'_> {
    /// Searches in the cell of `base`, and adds the answer to `fixed`.
    fn search(&self, base: &Trial, fixed: &mut Fixed) -> Result<()> {
        let limit = self.fix.limit.get();
        let mut trials = Vec::new();
        let mut run_route = |route: &FixRoute| {
            if !trials.is_empty() && (trials.len() >= limit || check_interrupted().is_err()) {
                return Ok(None);
            }
            let number = trials.len() + 1;
            self.runner.tell(&format!("trial {number} of at most {limit}: {}", describe(route, &self.stops(route))));
            let (trial, report, assessment) = self.attempt(base, route)?;
            self.runner.tell(&format!("trial {number}: {}", assessment.result()));
            trials.push(trial);
            fixed.reports.push(report);
            Ok(Some(assessment))
        };
        let mut search = RemedySearch::new(&mut run_route);
        search.attempt(&FixRoute::default())?;
        let mut found = search.extend(0)?;
        // If only unrelated failures are left, another release in between would have them too.
        found = found.or_else(|| search.tried.iter().position(|tried| tried.assessment.is_clear()));
        if found.is_none() && search.tried[0].assessment.doubt.is_none() {
            found = self.through_releases(base, &mut search)?;
        }
        let found = found.map(|found| search.shorten(found)).transpose()?;
        let ending = match (check_interrupted(), search.is_cut_short) {
            (Err(_), _) => Ending::Interrupted,
            (_, true) => Ending::Limit,
            _ => Ending::Complete,
        };
        let with_stops =
            |AssessedRoute { route, assessment }| TriedRoute { stops: self.stops(&route), route, assessment };
        let tried: Vec<TriedRoute> = search.tried.into_iter().map(with_stops).collect();
        let shown = found.unwrap_or(0);
        let decisive = trials.swap_remove(shown);
        let target = self.target(&decisive, &tried[shown].route, &tried[shown].stops)?;
        fixed.answers.push(CellAnswer { target, tried, found, limit, ending });
        fixed.decisive.push(decisive);
        Ok(())
    }

    /// Tries the routes that `path` would, each with the candidates for its last hop.
    fn through_releases(&self, base: &Trial, search: &mut RemedySearch) -> Result<Option<usize>> {
        let Some(versions) = self.versions() else { return Ok(None) };
        // A release in between may be the only one whose CRDs serve both the old version and the new one.
        let has_crd_folder = |end: &UpgradeEnd| {
            end.chart.as_ref().is_some_and(|chart| chart.crd_files().is_ok_and(|files| !files.is_empty()))
        };
        let leaves_crds = base.cell.engine.last != EngineKind::ArgoCd
            && [&self.upgrade.from, &self.upgrade.to].into_iter().all(has_crd_folder);
        let end = find_route(&versions.numbers(), |stops| {
            let applies_crds_on_the_way = leaves_crds && !stops.is_empty();
            let route = FixRoute { via: stops.to_vec(), applies_crds_on_the_way, candidates: Vec::new() };
            let Some(start) = search.attempt(&route)? else { return Ok(RouteTrial::NotRun) };
            Ok(match search.extend(start)? {
                Some(found) => RouteTrial::Works(found),
                None if search.tried[start].assessment.fails_early => RouteTrial::FailsEarlier,
                None => RouteTrial::FailsAtLastHop,
            })
        })?;
        Ok(match end {
            RouteSearchEnd::Found(found) => Some(found),
            _ => search.tried.iter().position(|tried| tried.assessment.is_clear()),
        })
    }

    fn versions(&self) -> Option<&Versions> {
        let Upgrade { from, to, config, .. } = &self.upgrade;
        let list = || {
            from.reference.version()?;
            let prefix = config.get(|keys| &keys.tag_prefix);
            let versions = Versions::between(self.runner.sources(), &from.text, Some(&to.text), prefix, false);
            versions.inspect_err(|error| self.runner.tell(&format!("no release in between is tried: {error:#}"))).ok()
        };
        self.versions.get_or_init(list).as_ref()
    }

    /// The releases that a route goes through.
    fn stops(&self, route: &FixRoute) -> Vec<Released> {
        let stop = |index: &usize| {
            let versions = self.versions()?;
            let released = &versions.span[*index];
            Some(Released::new(released.version.clone(), versions.chart(self.runner.sources(), released)))
        };
        route.via.iter().filter_map(stop).collect()
    }

    /// Runs a route in the cell of `base`.
    fn attempt(&self, base: &Trial, route: &FixRoute) -> Result<(Trial, TrialReport, Assessment)> {
        let via = self.stops(route);
        let notes = route.notes(String::new());
        let variation = UpgradeVariation {
            via: &via,
            applies_crds_on_the_way: route.applies_crds_on_the_way,
            more: Some(&notes),
            moves_last: route.moves_last(),
        };
        let plan: Arc<Plan> = self.upgrade.plan(variation, &only(base))?;
        let trial = self.runner.trials(&plan, &only(base))?.pop().context("the cell has no trial")?;
        let keep = |_: &Trial, report: TrialReport, recording: Recording| (report, recording);
        let mut results = self.runner.run_with(std::slice::from_ref(&trial), 1, |_, _| Vec::new(), keep)?;
        let (report, recording) = results.pop().context("the trial did not run")?;
        let lookup = NewChart { runner: self.runner, plan: &plan, recording: &recording };
        let assessment = Assessment::of(&recording, route, trial.policy, &lookup);
        Ok((trial, report, assessment))
    }

    /// Describes the upgrade for the instructions.
    fn target(&self, trial: &Trial, route: &FixRoute, via: &[Released]) -> Result<UpgradeTarget> {
        let Upgrade { name, from, to, .. } = &self.upgrade;
        let unit = &trial.plan.delivery(StepRole::Change).context("there is no upgrade")?.unit;
        let crd_folders = match &to.chart {
            Some(chart) => crd_folders(chart.crd_files()?.keys(), chart.texts()?),
            None => Default::default(),
        };
        let old = via.last().map(|stop| stop.version.clone()).or(version_in(&from.version));
        let below = version_in(&to.version).map(|new| format!("<{new}"));
        let range = old.and_then(|old| match (below.filter(|below| holds(below, &old)), via) {
            (Some(below), []) => Some(below),
            (Some(below), _) => Some(format!(">={old} {below}")).filter(|range| holds(range, &old)),
            (None, _) => Some(old.to_string()),
        });
        Ok(UpgradeTarget {
            name: name.clone(),
            versions: [from.version.clone(), to.version.clone()],
            cell: trial.cell.label(),
            engine: if route.moves_last() { trial.cell.engine.first } else { trial.cell.engine.last },
            moves: trial.cell.moves().into_iter().map(|moved| moved.title).collect(),
            runs_pods: trial.cell.cluster.runs_pods(),
            release: unit.name.clone(),
            namespace: unit.namespace.clone(),
            context: trial.plan.copy.as_ref().map(|copy| copy.origin.context.clone()),
            flags: unit.settings.helm.clone(),
            has_new_values: self.upgrade.has_old_values(),
            chart: to.reference.clone(),
            chart_name: to.chart.as_ref().map_or(name, |chart| &chart.info.name).clone(),
            has_subcharts: to.chart.iter().any(|chart| chart.files().any(|(path, _)| path.starts_with("charts"))),
            crd_folders,
            range,
            given_notes: self.upgrade.notes().iter().map(|(_, place)| place.to_string()).collect(),
        })
    }
}

/// The selection that leaves only this trial's cell.
fn only(Trial { cell, controllers, policy, .. }: &Trial) -> Selection {
    Selection {
        engines: vec![cell.engine],
        helm: Vec::from_iter(cell.helm.clone()),
        argocd: Vec::from_iter(cell.argocd.clone()),
        kubernetes: Vec::from_iter(cell.kubernetes.clone()),
        clusters: vec![cell.cluster],
        controllers: Some(*controllers),
        deny_warnings: policy.deny_warnings,
    }
}
