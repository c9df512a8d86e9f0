//! `bump`: a new version of one release, tested as a change to a repository that holds nothing else.
//!
//! `files` reads the user's manifests, `release` picks the releases out of them, `pairing` matches those with the base's,
//! and `version` edits their versions. `live` completes them from a copy of the cluster. `planner` then makes each side the bootstrap of a repository, which is loaded,
//! compared and delivered just as for `repo`.

mod accounting;
mod files;
mod live;
mod pairing;
mod planner;
mod release;
#[cfg(test)]
mod tests;
mod version;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    plan::{Plan, Selection},
    report::{NotRun, Report, TrialReport},
};
use planner::{BumpPlanner, BumpPlans};

use super::{
    FanOut,
    draft::{self, ReleaseOptions},
};
use crate::runner::Runner;

/// The arguments of `driftsim bump`.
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
    /// Whether to start from a copy of the user's cluster.
    pub live: bool,
    /// Roll back at the end.
    pub rollback: bool,
    /// Uninstall at the end.
    pub uninstall: bool,
    pub release: ReleaseOptions,
    pub selection: Selection,
}

impl Bump {
    /// Tests each release that changes, and accounts for every changed file if there is a base.
    pub fn run(&self, runner: &Runner, fan_out: FanOut) -> Result<Report> {
        super::repo::refuse_handover(&self.selection)?;
        let mut planner = BumpPlanner::new(self, runner)?;
        let BumpPlans { plans, mut not_run, change } = planner.plans()?;
        let selection = &planner.selection;
        runner.unit_loader().rest();
        let accounts =
            |trials: &[TrialReport]| change.as_ref().map(|change| change.accounts(trials)).unwrap_or_default();
        if let Some(base) = self.base.as_deref().filter(|_| plans.is_empty() && not_run.is_empty()) {
            return Ok(Report::of_change(base, Vec::new(), Vec::new(), accounts(&[])));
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
            super::run(runner, draft::trials(runner, &plans, &self.release, selection)?, not_run, fan_out, None)?;
        report.account(accounts(&report.trials));
        Ok(report)
    }

    /// Whether the command line gives a version, which is then for one release.
    fn names_a_version(&self) -> bool {
        self.to.is_some() || self.from.is_some()
    }
}
