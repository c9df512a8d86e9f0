//! `driftsim list`.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::{
    InputError,
    judge::Verdict,
    report::{Shard, inert_json, printable, table},
};
use serde_json::{Value, json};

use super::{
    flags::{MatrixFlags, ScenarioFlags},
    output,
};
use crate::{
    runner::Runner,
    trial::Trial,
    workflows::{
        nothing_to_run,
        scenarios::{self, Loaded},
        share,
    },
};

/// The most jobs that GitHub takes in one matrix.
const MAX_JOBS: u16 = 256;

/// The default size of a shard, which is enough to be worth a job's own start and downloads.
const TRIALS_PER_JOB: usize = 20;

/// The arguments of `driftsim list`.
#[derive(Debug, clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    scenarios: ScenarioFlags,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    format: ListFormat,
    /// Only the trials that `run --shard I/N` would take
    #[arg(long, value_name = "I/N", conflicts_with = "shards")]
    shard: Option<Shard>,
    /// github-matrix: at most this many jobs, up to 256 [default: one for every 20 trials]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_JOBS)))]
    shards: Option<u16>,
    #[command(flatten)]
    cells: MatrixFlags,
}

/// The values of `list --format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum ListFormat {
    #[default]
    Text,
    Json,
    /// One line for a job's `strategy.matrix`, with an entry for each shard
    GithubMatrix,
}

/// Runs `driftsim list`.
pub fn list(runner: &Runner, arguments: ListArgs) -> Result<Verdict> {
    let is_matrix = arguments.format == ListFormat::GithubMatrix;
    if (is_matrix && arguments.shard.is_some()) || (!is_matrix && arguments.shards.is_some()) {
        return Err(
            InputError::new("--shards goes with --format github-matrix, and --shard with the other formats").into()
        );
    }
    let mut loaded = scenarios::chosen(runner, &arguments.scenarios.into(), &arguments.cells.selection())?;
    let (trials, not_run) = scenarios::runnable(&loaded);
    if trials.is_empty() && (is_matrix || arguments.shard.is_some()) {
        return Err(nothing_to_run(&not_run).into());
    }
    if let Some(shard) = arguments.shard {
        let own: BTreeSet<String> = share(shard, trials.clone())?.iter().map(Trial::name).collect();
        for entry in &mut loaded {
            entry.trials.retain(|trial| own.contains(&trial.name()));
        }
        loaded.retain(|entry| !entry.trials.is_empty());
    }
    output::print(&match arguments.format {
        ListFormat::Text => {
            let header = ["Scenario", "Cells", "Tags", "Not run"].map(String::from).to_vec();
            table([header].into_iter().chain(loaded.iter().map(row)))
        }
        ListFormat::Json => inert_json(&format!(
            "{:#}\n",
            json!({"version": 1, "scenarios": loaded.iter().map(as_json).collect::<Vec<_>>()})
        )),
        ListFormat::GithubMatrix => format!("{}\n", github_matrix(trials.len(), arguments.shards)),
    })?;
    Ok(Verdict::Pass)
}

/// The label of each of a scenario's trials.
fn cells(entry: &Loaded) -> Vec<String> {
    entry.trials.iter().map(|trial| trial.cell.label()).collect()
}

/// A scenario's row in the text table.
fn row(entry: &Loaded) -> Vec<String> {
    let file = &entry.plan.file;
    [&file.name, &cells(entry).join(" "), &file.scenario.tags.join(" "), entry.obstacle.unwrap_or_default()]
        .map(printable)
        .to_vec()
}

/// A scenario's entry in the JSON list.
fn as_json(entry: &Loaded) -> Value {
    let name = &entry.plan.file.name;
    let scenario = &entry.plan.file.scenario;
    let steps: Vec<&str> = entry.plan.steps.iter().map(|step| step.name.as_str()).collect();
    json!({
        "name": name, "file": entry.path.to_string_lossy(), "description": scenario.description, "tags": scenario.tags,
        "steps": steps, "cells": cells(entry), "not_run": entry.obstacle,
    })
}

/// A `strategy.matrix` that splits `trials` into at most `most` jobs. It holds only numbers, so nothing of a scenario's
/// can reach a workflow's shell through it.
fn github_matrix(trials: usize, most: Option<u16>) -> Value {
    let count = most.map_or(trials.div_ceil(TRIALS_PER_JOB), usize::from).min(trials).min(MAX_JOBS.into());
    let job = |index: usize| json!({"shard": Shard { index, count }.to_string(), "id": format!("{index}-of-{count}")});
    json!({"include": (1..=count).map(job).collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_has_no_empty_job_and_never_more_than_github_takes() {
        let jobs = |trials, most| github_matrix(trials, most)["include"].as_array().unwrap().len();
        assert_eq!([jobs(1, None), jobs(170, None), jobs(3, Some(8)), jobs(9000, None)], [1, 9, 3, 256]);
    }
}
