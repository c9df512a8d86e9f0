//! The trials of all charts, and their run.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    judge::Verdict,
    recording::{Recording, StepRole},
    report::{Account, NotRun, Report, StepOutcome, TrialReport, counted, repetition},
};
use driftsim_host::process::check_interrupted;

use super::{
    Gate, accounting,
    drafts::GateCase,
    scope::{Chosen, GateScope},
    subject::GatedChart,
    variants,
};
use crate::{
    runner::Runner,
    trial::Trial,
    workflows::{FanOut, config::holds, fix::Advisor, save::save_each},
};

/// A gate whose trials are planned, and have not run yet.
pub struct PlannedGate<'a> {
    pub charts: Vec<Chosen>,
    pub trials: Vec<Trial>,
    pub not_run: Vec<NotRun>,
    pub remarks: Vec<String>,
    /// Why some chart has no trials, although it should.
    inconclusive: Vec<String>,
    pub accounting: Vec<Account>,
    subjects: Vec<GatedChart<'a>>,
    runner: &'a Runner,
    advisor: Advisor,
}

impl<'a> PlannedGate<'a> {
    /// Chooses the charts, and plans their trials. Saves the scenarios, if the options ask for that.
    pub fn of(gate: &'a Gate, runner: &'a Runner) -> Result<Self> {
        let scope = GateScope::of(gate, runner)?;
        variants::refuse_idle(
            &gate.ci,
            scope.charts.iter().filter(|_| !gate.charts.is_empty() || gate.all).map(|chart| &*chart.dir),
        )?;
        let mut subjects = Vec::new();
        let mut trials = Vec::new();
        let mut inconclusive = Vec::new();
        for chosen in &scope.charts {
            let subject = GatedChart::plan(gate, runner, &scope, chosen);
            // Whatever was cut short may look like a chart without releases, or like a server's fault.
            check_interrupted()?;
            match subject {
                Ok(subject) => subjects.push(subject),
                // A server that withholds one chart's dependency says nothing of the other charts.
                Err(error) if !error.is::<InputError>() && scope.charts.len() > 1 => {
                    inconclusive.push(format!("{} was not tested: {error:#}", chosen.dir.display()));
                }
                Err(error) => return Err(error),
            }
        }
        let plans =
            subjects.iter().flat_map(|subject| subject.cases.iter().map(|(_, plan)| (plan, &subject.drafts.selection)));
        let plans: Vec<_> = plans.collect();
        for (plan, selection) in &plans {
            trials.extend(runner.trials(plan, selection)?);
        }
        if let Some(path) = gate.release.save.as_ref().filter(|_| !plans.is_empty()) {
            save_each(runner, &plans, path)?;
        }
        let accounting = accounting::of(gate, &scope, &subjects);
        let own = subjects.iter().flat_map(|subject| subject.remarks.clone());
        let remarks = opening(gate, &scope, !Account::doubts(&accounting).is_empty())
            .into_iter()
            .chain(own)
            .chain(outgrown(&subjects))
            .chain(scope.remarks)
            .collect();
        Ok(Self {
            charts: scope.charts,
            trials,
            not_run: scope.not_run,
            remarks,
            inconclusive,
            accounting,
            subjects,
            runner,
            advisor: Advisor::new(gate.release.clone()),
        })
    }

    /// Why the run cannot pass, whatever its trials find.
    pub fn doubts(&self) -> Vec<String> {
        [self.inconclusive.clone(), Account::doubts(&self.accounting)].concat()
    }

    /// Runs this process's share of the trials. A shard may be empty, since a CI matrix cannot know how many charts
    /// will change.
    pub fn run(self, fan_out: FanOut) -> Result<Report> {
        let (trials, part) = fan_out.share(self.trials.clone());
        let has_doubts = !self.doubts().is_empty();
        let mut report = Report::new(self.run_trials(&trials, fan_out.times)?, self.not_run);
        report.unchanged = trials.is_empty() && (!has_doubts || part.is_some());
        if let Some(part) = part.as_ref().filter(|part| trials.is_empty() && part.total > 0) {
            report
                .remarks
                .push(format!("This shard is empty, since the run has only {}.", counted(part.total, "trial")));
        }
        report.remarks.extend(self.remarks);
        report.next = self.advisor.advice();
        report.shard = part;
        report.inconclusive = self.inconclusive;
        report.account(self.accounting);
        Ok(report)
    }

    /// Runs `trials`, and then each fresh install that a known failure of its upgrade kept from running.
    fn run_trials(&self, trials: &[Trial], times: usize) -> Result<Vec<TrialReport>> {
        let mut planned = Vec::new();
        for chart in &self.subjects {
            for (case, plan) in &chart.cases {
                let own = trials.iter().filter(|trial| Arc::ptr_eq(&trial.plan, plan));
                planned.extend(own.map(|trial| GateTrial { chart, case: case.clone(), trial: trial.clone() }));
            }
        }
        let mut reports = self.run_with_controls(&planned, times)?;
        let passes_without_install = |report: &TrialReport| {
            let mut installs = report.steps.iter().filter(|step| step.role == StepRole::FreshInstall);
            report.judged.verdict == Verdict::Pass && installs.any(|step| step.outcome == StepOutcome::Skipped)
        };
        let mut installs = Vec::new();
        for GateTrial { chart, case, trial } in &planned {
            let label = trial.cell.label();
            let is_own = |report: &&TrialReport| {
                let is_run = |number| report.cell == repetition(&label, number);
                report.scenario == trial.plan.file.name && (report.cell == label || (1..=times).any(is_run))
            };
            if reports.iter().filter(is_own).any(passes_without_install) {
                let case = GateCase { upgrade: None, ..case.clone() };
                let trial = Trial { plan: chart.drafts.plan(&case)?, ..trial.clone() };
                installs.push(GateTrial { chart, case, trial });
            }
        }
        reports.extend(self.run_with_controls(&installs, times)?);
        Ok(reports)
    }

    /// Runs the trials, each with the control trials that its recording calls for.
    fn run_with_controls(&self, planned: &[GateTrial], times: usize) -> Result<Vec<TrialReport>, InputError> {
        let controls = |trial: &Trial, recording: &Recording| {
            let own = planned.iter().find(|own| Arc::ptr_eq(&own.trial.plan, &trial.plan));
            own.map(|own| own.chart.controls(&own.case, trial, recording)).unwrap_or_default()
        };
        let keep = |trial: &Trial, report: TrialReport, recording: Recording| {
            self.advisor.consider(self.runner, trial, &report, &recording);
            report
        };
        let trials: Vec<Trial> = planned.iter().map(|own| own.trial.clone()).collect();
        self.runner.run_with(&trials, times, controls, keep)
    }
}

/// A trial, with the chart and the case that it was planned for.
struct GateTrial<'a> {
    chart: &'a GatedChart<'a>,
    case: GateCase,
    trial: Trial,
}

/// Says which charts the gate has chosen, if that was left to it.
fn opening(gate: &Gate, scope: &GateScope, has_doubts: bool) -> Option<String> {
    let since = scope.base.as_ref().map(|(_, base)| format!(" since {}", base.name)).unwrap_or_default();
    let charts = scope.charts.iter().map(|chart| format!("{} ({})", chart.dir.display(), chart.why));
    match (&*scope.charts, &*scope.not_run) {
        ([], []) if !has_doubts => Some(format!("No chart has changed{since}, so there is nothing to test.")),
        ([], _) => Some(format!("No chart that is to be tested has changed{since}.")),
        _ if gate.charts.is_empty() && !gate.all => {
            Some(format!("The charts to test{since}: {}.", Vec::from_iter(charts).join(", ")))
        }
        _ => None,
    }
}

/// Names the entries of driftsim.yaml whose range holds no tested release of any chart that they are for.
fn outgrown(subjects: &[GatedChart]) -> Vec<String> {
    let mut has_use: BTreeMap<String, bool> = BTreeMap::new();
    for subject in subjects {
        let config = &subject.drafts.config;
        let allow =
            config.allow().into_iter().filter_map(|(entry, place)| Some(("allow", entry.from.as_ref()?, place)));
        for (key, range, place) in
            allow.chain(config.upgrades().into_iter().map(|(notes, place)| ("upgrades", &notes.from, place)))
        {
            let remark = format!("{place}: no tested release is in `{range}`, so this `{key}` entry had no use.");
            *has_use.entry(remark).or_default() |=
                subject.baselines.iter().any(|release| holds(range, &release.version));
        }
    }
    has_use.into_iter().filter(|(_, has_use)| !has_use).map(|(remark, _)| remark).collect()
}
