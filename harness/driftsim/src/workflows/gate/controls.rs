//! The control trials of a gate: the same trial on the target branch, and an install with other values.

use std::path::PathBuf;

use anyhow::{Context, Result};
use driftsim_core::{
    chart_ref::ChartRef,
    checks::Severity,
    history::History,
    judge::{empty_releases, has_objects, judge},
    recording::{Control, ControlPurpose, Recording},
};
use driftsim_host::process::check_interrupted;

use super::{
    drafts::{Drafts, GateCase},
    subject::GatedChart,
};
use crate::{trial::Trial, workflows::config::Config};

impl GatedChart<'_> {
    /// Runs the control trials that the judge needs for `recording`.
    pub fn controls(&self, case: &GateCase, trial: &Trial, recording: &Recording) -> Vec<Control> {
        let history = History::new(recording);
        [self.with_other_values(trial, &history), self.on_target_branch(case, trial, &history)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// For a trial without objects, such as that of the defaults of a chart that only wraps its user's objects: an install
    /// with values that do give the chart objects. The gate's own trials with those values may be another shard's.
    fn with_other_values(&self, trial: &Trial, history: &History) -> Option<Control> {
        let installs: Vec<_> = self.cases.iter().filter_map(|(case, _)| case.fresh.clone()).collect();
        if installs.len() < 2 || empty_releases(history).is_empty() {
            return None;
        }
        let install_with_objects = |fresh| {
            let plan = self.drafts.plan(&GateCase { upgrade: None, fresh: Some(fresh) }).ok()?;
            let control = self.drafts.runner.control(ControlPurpose::OtherValues, &Trial { plan, ..trial.clone() });
            has_objects(&History::new(control.recording.as_ref()?)).then_some(control)
        };
        self.install_with_objects.get_or_init(|| installs.into_iter().find_map(install_with_objects)).clone()
    }

    /// For a trial with a finding that may be the change's: the same with the target branch in place of the working tree.
    fn on_target_branch(&self, case: &GateCase, trial: &Trial, history: &History) -> Option<Control> {
        let in_base = self.in_base.as_ref().filter(|_| check_interrupted().is_ok())?;
        let findings = judge(history, trial.policy).findings;
        let mut open = findings.iter().filter(|found| found.accepted.is_none()).map(|found| &found.finding);
        if !open.any(|finding| finding.severity != Severity::Note && finding.inherited.is_none()) {
            return None;
        }
        let has_failed = history.steps.iter().any(|step| step.kind.delivers() && step.outcome.failure().is_some());
        self.drafts.runner.tell(&format!("{}: comparing its findings with the target branch", trial.name()));
        Some(match self.target_branch_trial(in_base, case, trial, !has_failed) {
            Ok(control) => self.drafts.runner.control(ControlPurpose::TargetBranch, &control),
            Err(error) => {
                let why = format!("{error:#}").lines().next().unwrap_or_default().into();
                Control::not_run(ControlPurpose::TargetBranch, why)
            }
        })
    }

    /// Plans `trial` with the chart, the values files and the upgrade notes of the target branch.
    ///
    /// With `renumbered`, that chart gets the working tree's version. It is often the very release that the trial starts
    /// from, and an engine that sees no new version shows no fault. A failed step is no such fault: if the new number alone
    /// causes it, the change is what breaks the upgrade.
    fn target_branch_trial(
        &self,
        in_base: &ChartRef,
        case: &GateCase,
        trial: &Trial,
        renumbered: bool,
    ) -> Result<Trial> {
        let Drafts { gate, runner, config, dir, chart: own, .. } = &self.drafts;
        let ChartRef::Git { repository, path, revision } = in_base else { unreachable!("a base is a commit") };
        let chart = runner.sources().get_found(in_base)?;
        let root = runner.sources().checkout(repository, revision)?;
        let version = if renumbered { &own.info.version } else { &chart.info.version };
        let candidate = ChartRef::Local(runner.scratch_chart(&chart, version)?);
        // A step that the change adds to the notes may be what does the harm.
        let folder = root.join(path);
        let config = match gate.release.config {
            Some(_) => config.clone(),
            None => config.with_notes_of(&Config::within(&root, &folder)?.for_chart(&own.info.name, Some(&folder))),
        };
        let mut case = case.clone();
        let variant = case.upgrade.iter_mut().flat_map(|(_, variant)| [&mut variant.before, &mut variant.after]);
        for file in variant.chain(case.fresh.iter_mut().map(|fresh| &mut fresh.file)).flatten() {
            let then: Option<PathBuf> =
                file.strip_prefix(dir).ok().and_then(|relative| folder.join(relative).canonicalize().ok());
            *file = then.filter(|then| then.starts_with(&root)).unwrap_or(file.clone());
        }
        let plan =
            Drafts { config, candidate, chart, ..self.drafts.clone() }.plan(&case).context("it cannot be planned")?;
        Ok(Trial { plan, ..trial.clone() })
    }
}
