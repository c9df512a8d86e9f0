//! What the commands that run trials have in common.

use anyhow::Result;
use driftsim_core::{judge::Verdict, report::NotRun};
use driftsim_host::process::interrupt_on_signals;

use super::{flags::RunFlags, output};
use crate::{progress::Progress, runner::Runner, trial::Trial, workflows};

/// Makes the runner for a command, once signals are caught and old reports are cleared from `--out`.
pub fn runner(running: &RunFlags, offline: bool) -> Result<Runner> {
    interrupt_on_signals()?;
    if let Some(out) = &running.out {
        output::clear(out)?;
    }
    Runner::new(running.options(offline), Progress::on_stderr())
}

/// Runs the trials that `plan` gives, and prints the report.
pub fn run(
    running: &RunFlags,
    offline: bool,
    plan: impl FnOnce(&Runner) -> Result<(Vec<Trial>, Vec<NotRun>)>,
) -> Result<Verdict> {
    run_with(&runner(running, offline)?, running, None, plan)
}

/// Does the same as [`run`], with a runner that the caller has made, and an advisor for failed upgrades.
pub fn run_with(
    runner: &Runner,
    running: &RunFlags,
    advisor: Option<&workflows::fix::Advisor>,
    plan: impl FnOnce(&Runner) -> Result<(Vec<Trial>, Vec<NotRun>)>,
) -> Result<Verdict> {
    let (trials, not_run) = plan(runner)?;
    let report = workflows::run(runner, trials, not_run, running.fan_out(), advisor)?;
    output::report(&report, &running.reporting, running.out.as_deref())
}
