//! Runs a command, and maps what comes of it to an exit code.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use driftsim_core::{
    InputError,
    judge::Verdict,
    report::{NotRun, Report, printable},
};

use super::{
    arguments::{Cli, Command, Running},
    clusters, inspect, one_off, output, scenarios, workflows,
};
use crate::{
    process::interrupt_on_signals,
    progress::Progress,
    runner::{Options, Runner},
    trial::Trial,
};

/// The `driftsim` program.
pub fn main() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(Verdict::Pass) => ExitCode::SUCCESS,
        Ok(Verdict::Fail) => ExitCode::from(1),
        Ok(Verdict::Inconclusive) => ExitCode::from(3),
        Err(error) => fail(&error),
    }
}

/// Prints an error. Bad input exits 2; anything else has proved nothing, and exits 3.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::from(if error.is::<InputError>() { 2 } else { 3 })
}

fn dispatch(Cli { command, offline }: Cli) -> Result<Verdict> {
    let idle_runner = || Runner::new(Options { offline, ..Options::default() }, Progress::on_stderr());
    match command {
        Command::Run { scenarios, running } => {
            run(&running, offline, |runner| Ok(scenarios::select(runner, &scenarios, &running.cells.selection())?))
        }
        Command::Upgrade { from, to, rollback, release, running } => run(&running, offline, |runner| {
            let plan = one_off::upgrade(runner, [&from, &to], rollback, &release)?;
            Ok((runner.trials(&plan.into(), &running.cells.selection())?, Vec::new()))
        }),
        Command::Drift { chart, release, running } => run(&running, offline, |runner| {
            let plan = one_off::drift(runner, &chart, &release)?;
            Ok((runner.trials(&plan.into(), &running.cells.selection())?, Vec::new()))
        }),
        Command::Workflow(command) => workflows::dispatch(command, offline),
        Command::List { scenarios, cells, format } => {
            scenarios::list(&idle_runner()?, &scenarios, &cells.selection(), format)
        }
        Command::Validate { paths } => scenarios::validate(&idle_runner()?, &paths),
        Command::Replay { recordings, reporting } => inspect::replay(&recordings, &reporting),
        Command::Explain { check } => inspect::explain(check.as_deref()),
        Command::Doctor => inspect::doctor(offline),
        Command::Clean(clean) => clusters::clean(&clean, offline),
    }
}

pub(super) fn run(
    running: &Running,
    offline: bool,
    select: impl FnOnce(&Runner) -> Result<(Vec<Trial>, Vec<NotRun>)>,
) -> Result<Verdict> {
    interrupt_on_signals()?;
    let runner = Runner::new(running.options(offline), Progress::on_stderr())?;
    let (trials, not_run) = select(&runner)?;
    if trials.is_empty() {
        let reasons: String = not_run.iter().map(|entry| format!("\n  {}: {}", entry.scenario, entry.reason)).collect();
        return Err(InputError::new(format!("there is nothing to run{reasons}")).into());
    }
    output::report(&Report::new(runner.run(&trials)?, not_run), &running.reporting, running.out.as_deref())
}
