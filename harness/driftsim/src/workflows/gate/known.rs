//! Tells the faults that a change brings from those that the target branch has already.

use std::path::PathBuf;

use anyhow::{Context, Result};
use driftsim_core::{
    chart_ref::ChartRef, checks::Severity, judge::shared_findings, recording::Recording, report::TrialReport,
};
use driftsim_host::process::check_interrupted;

use super::{
    drafts::{Drafts, GateCase},
    subject::GatedChart,
};
use crate::{trial::Trial, workflows::config::Config};

impl GatedChart<'_> {
    /// If `recording` has a finding, runs its trial with the target branch in place of the working tree, and notes in
    /// the recording what both have.
    pub fn mark_known(&self, case: &GateCase, trial: &Trial, recording: &mut Recording) {
        let Some(in_base) = self.in_base.as_ref().filter(|_| check_interrupted().is_ok()) else { return };
        let report = TrialReport::of(recording, trial.policy);
        let mut open = report.judged.findings.iter().filter(|it| it.accepted.is_none()).map(|it| &it.finding);
        if !open.any(|it| it.severity != Severity::Note && it.released.is_none()) {
            return;
        }
        let has_failed = report.steps.iter().any(|step| step.kind.delivers() && step.has_failed());
        self.drafts.runner.tell(&format!("{}: comparing its findings with the target branch", trial.name()));
        match self.control(in_base, case, trial, !has_failed) {
            Ok(control) => recording.header.known = shared_findings(recording, &self.drafts.runner.rehearse(&control)),
            Err(error) => {
                let error = format!("{error:#}");
                let why = error.lines().next().unwrap_or_default();
                recording.header.not_checked.push(format!("whether the target branch has these findings too: {why}"));
            }
        }
    }

    /// With `renumbered`, the target branch gets the working tree's version. It is often the very release that the trial starts
    /// from, and an engine that sees no new version shows no fault. A failed step is no such fault: if the new number alone
    /// causes it, the change is what breaks the upgrade.
    fn control(&self, in_base: &ChartRef, case: &GateCase, trial: &Trial, renumbered: bool) -> Result<Trial> {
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
        let variant = case.upgrade.iter_mut().flat_map(|(_, it)| [&mut it.before, &mut it.after]);
        for file in variant.chain(case.fresh.iter_mut().map(|(_, file)| file)).flatten() {
            let then: Option<PathBuf> = file.strip_prefix(dir).ok().and_then(|it| folder.join(it).canonicalize().ok());
            *file = then.filter(|then| then.starts_with(&root)).unwrap_or(file.clone());
        }
        let plan =
            Drafts { config, candidate, chart, ..self.drafts.clone() }.plan(&case).context("it cannot be planned")?;
        Ok(Trial { plan, ..trial.clone() })
    }
}
