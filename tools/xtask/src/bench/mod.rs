//! `cargo xtask bench`: driftsim beside the bare programs and beside kind with chart-testing, in one run.

mod bare;
mod bare_flux;
mod charts;
mod gate;
mod inputs;
mod kind;
mod measure;
mod plane;
mod programs;
mod recording;
mod repository;
mod rows;
mod source;
mod work;

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail, ensure};

use self::{
    measure::Sample,
    rows::{ROWS, TargetRow},
    work::{Benchmark, Work},
};

/// Each piece of work's samples, or why it has none.
type Results = BTreeMap<Work, Result<Vec<Sample>, String>>;

/// Measures the rows that `arguments` name, or all of them, and prints the tables.
pub fn run(arguments: &[&str]) -> Result<()> {
    let mut rows = Vec::<&TargetRow>::new();
    let mut quick = false;
    let mut driftsim = None;
    let mut earlier = None;
    let mut charts = Vec::new();
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match (*argument, ROWS.iter().find(|row| row.name == *argument)) {
            ("--quick", _) => quick = true,
            ("--driftsim", _) => driftsim = Some(arguments.next().context("--driftsim needs a path")?.into()),
            ("--earlier", _) => {
                earlier = Some(std::path::absolute(arguments.next().context("--earlier needs a path")?)?)
            }
            ("--charts", _) => charts = charts::find(arguments.next().context("--charts needs a folder")?.as_ref())?,
            (_, Some(row)) => rows.push(row),
            _ => bail!("unknown row `{argument}`; the rows are {}", ROWS.each_ref().map(|row| row.name).join(", ")),
        }
    }
    if rows.is_empty() {
        rows.extend(&ROWS);
    }
    let mut bench = Benchmark::new(driftsim.map_or_else(build, Ok)?, quick)?;
    bench.earlier = earlier;
    bench.charts = charts;
    let mut results: Results =
        rows.iter().flat_map(|row| row.work(&bench)).map(|work| (work, Ok(Vec::new()))).collect();
    for (work, result) in &mut results {
        if let Err(error) = bench.prepare(*work) {
            *result = Err(format!("{error:#}"));
        }
    }
    let failed = interleave(&bench, &mut results);
    print!("{}", rows::tables(&bench, &rows, &results));
    ensure!(!failed, "some of the work failed");
    Ok(())
}

/// Spreads each piece's runs over the rounds, so that a machine that slows down slows all alike. Returns whether any failed.
fn interleave(bench: &Benchmark, results: &mut Results) -> bool {
    let rounds = results.keys().map(|work| bench.runs(*work)).max().unwrap_or_default();
    let mut failed = false;
    for round in 1..=rounds {
        for (work, result) in results.iter_mut() {
            let due = (2 * round * bench.runs(*work) + rounds) / (2 * rounds);
            let Some(samples) = result.as_mut().ok().filter(|samples| samples.len() < due) else { continue };
            match bench.sample(*work) {
                Ok(sample) => {
                    eprintln!("round {round} of {rounds}: {}: {:.2} s", bench.title(*work), sample.seconds);
                    samples.push(sample);
                }
                Err(error) => {
                    eprintln!("{} failed: {error:#}", bench.title(*work));
                    *result = Err(format!("it failed: {error:#}"));
                    failed = true;
                }
            }
        }
    }
    failed
}

/// Builds driftsim in release mode, and returns the binary's path.
fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    let built = cargo.args(["build", "--release", "--bin", "driftsim"]).status()?;
    ensure!(built.success(), "cannot build driftsim");
    let own = std::env::current_exe()?;
    Ok(own.ancestors().nth(2).context("xtask is not in a target folder")?.join("release/driftsim"))
}
