//! Runs a command, and maps what comes of it to an exit code.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use driftsim_core::judge::Verdict;

use super::{
    arguments::{Cli, CliCommand},
    inspect, keep, list,
    run::{run, run_with, runner},
};
use crate::{
    exit::fail,
    progress::Progress,
    runner::{Options, Runner},
    workflows::{fix, one_off, scenarios},
};

/// Runs the `driftsim` program on the process's arguments, and returns its exit code.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let keep = matches.subcommand().is_some_and(|(_, own)| matches!(own.try_get_one("keep"), Ok(Some(true))));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let command = || match dispatch(cli) {
        Ok(Verdict::Pass) => ExitCode::SUCCESS,
        Ok(Verdict::Fail) => ExitCode::from(1),
        Ok(Verdict::Inconclusive) => ExitCode::from(3),
        Err(error) => fail(&error),
    };
    if keep { keep::keeping(command).unwrap_or_else(|error| fail(&error)) } else { command() }
}

/// Hands a parsed command to the code that runs it.
fn dispatch(Cli { command, offline }: Cli) -> Result<Verdict> {
    let idle_runner = || Runner::new(Options { offline, ..Options::default() }, Progress::on_stderr());
    match command {
        CliCommand::Run { scenarios, running } => {
            run(&running, offline, |runner| scenarios::select(runner, &scenarios.into(), &running.selection()))
        }
        CliCommand::Upgrade { from, to, rollback, release, upgrading, running } => {
            let release = upgrading.with(release);
            let advisor = fix::Advisor::new(release.clone());
            run_with(&runner(&running, offline)?, &running, Some(&advisor), |runner| {
                Ok((one_off::upgrade(runner, [&from, &to], rollback, &release, running.selection())?, Vec::new()))
            })
        }
        CliCommand::Fix(fix) => fix.run(offline),
        CliCommand::Drift { chart, release, running } => run(&running, offline, |runner| {
            Ok((one_off::drift(runner, &chart, &release.into(), running.selection())?, Vec::new()))
        }),
        CliCommand::Snapshot(snapshot) => snapshot.run(offline),
        CliCommand::Gate(gate) => gate.run(offline),
        CliCommand::Repo(repo) => repo.run(offline),
        CliCommand::Bump(bump) => bump.run(offline),
        CliCommand::Bisect(bisect) => bisect.run(offline),
        CliCommand::Path(route) => route.run(offline),
        CliCommand::New(new) => new.run(),
        CliCommand::List(arguments) => list::list(&idle_runner()?, arguments),
        CliCommand::Merge(merge) => merge.run(),
        CliCommand::Bundle(bundle) => bundle.run(offline),
        CliCommand::Validate { paths } => inspect::validate(&idle_runner()?, &paths),
        CliCommand::Replay { recordings, reporting } => inspect::replay(&recordings, &reporting),
        CliCommand::Explain { check } => inspect::explain(check.as_deref()),
        CliCommand::Doctor => inspect::doctor(offline),
        CliCommand::Download(download) => download.run(offline),
        CliCommand::Clean(clean) => clean.run(offline),
        CliCommand::Completions { shell } => inspect::completions(shell, Cli::command()),
    }
}
