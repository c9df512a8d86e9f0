//! Runs the trials that a workflow has planned.

use driftsim_core::{
    InputError,
    recording::Recording,
    report::{NotRun, Report, Shard, ShardInfo, TrialReport, counted},
};

use super::fix::Advisor;
use crate::{runner::Runner, trial::Trial};

/// Which part of the trials runs, and how many times each.
#[derive(Clone, Copy, Debug)]
pub struct FanOut {
    pub shard: Option<Shard>,
    pub times: usize,
}

impl FanOut {
    /// The trials that are this process's. Sorting by engine first gives each shard as many of the slow ones.
    pub fn share(self, trials: Vec<Trial>) -> (Vec<Trial>, Option<ShardInfo>) {
        let Some(shard) = self.shard else { return (trials, None) };
        let key =
            |trial: &Trial| format!("{} {} {:?}", trial.cell.engine, trial.name(), (trial.controllers, trial.policy));
        let (trials, part) = shard.take(trials, key, &format!("{:?}", (env!("CARGO_PKG_VERSION"), self.times)));
        (trials, Some(part))
    }
}

/// Runs this process's share of the trials. An `advisor` says in the report what to do about those that fail.
pub fn run(
    runner: &Runner,
    trials: Vec<Trial>,
    not_run: Vec<NotRun>,
    fan_out: FanOut,
    advisor: Option<&Advisor>,
) -> Result<Report, InputError> {
    if trials.is_empty() {
        return Err(nothing_to_run(&not_run));
    }
    let (trials, part) = fan_out.share(trials);
    if let Some(part) = &part {
        refuse_empty(&trials, part)?;
    }
    let keep = |trial: &Trial, report: TrialReport, recording: Recording| {
        if let Some(advisor) = advisor {
            advisor.consider(runner, trial, &report, &recording);
        }
        report
    };
    let mut report = Report::new(runner.run_with(&trials, fan_out.times, |_, _| Vec::new(), keep)?, not_run);
    report.shard = part;
    report.next = advisor.map(Advisor::advice).unwrap_or_default();
    Ok(report)
}

/// The error for a run without trials, with the reason for each scenario that was left out.
pub fn nothing_to_run(not_run: &[NotRun]) -> InputError {
    let reasons: String = not_run.iter().map(|entry| format!("\n  {}: {}", entry.scenario, entry.reason)).collect();
    InputError::new(format!("there is nothing to run{reasons}"))
}

/// A shard's trials, which are never none.
pub fn share(shard: Shard, trials: Vec<Trial>) -> Result<Vec<Trial>, InputError> {
    let (trials, part) = FanOut { shard: Some(shard), times: 1 }.share(trials);
    if let Some(part) = &part {
        refuse_empty(&trials, part)?;
    }
    Ok(trials)
}

fn refuse_empty(trials: &[Trial], ShardInfo { index, count, total, .. }: &ShardInfo) -> Result<(), InputError> {
    let error = InputError::new(format!("shard {index}/{count} is empty: the run has {}", counted(*total, "trial")));
    match trials {
        [] => Err(error.help("use fewer shards; `driftsim list --format github-matrix` never gives an empty one")),
        _ => Ok(()),
    }
}
