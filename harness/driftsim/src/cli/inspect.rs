//! Commands that start no cluster.

use std::path::PathBuf;

use anyhow::Result;
use driftsim_core::{checks::CheckId, judge::Verdict, plan::Selection, report::counted};
use driftsim_host::programs::Programs;

use super::{
    flags::{Format, ReportFlags},
    output,
};
use crate::{
    progress::Progress,
    runner::Runner,
    workflows::{replay, scenarios},
};

/// Runs `driftsim replay`, which judges saved recordings again.
pub fn replay(paths: &[PathBuf], reporting: &ReportFlags) -> Result<Verdict> {
    let report = replay::replay(paths, reporting.policy(), matches!(reporting.format, Format::Html))?;
    output::report(&report, reporting, None)
}

/// Runs `driftsim validate`, which plans scenarios and counts their trials.
pub fn validate(runner: &Runner, paths: &[PathBuf]) -> Result<Verdict> {
    let loaded = scenarios::load(runner, paths, &Selection::default())?;
    let trials = loaded.iter().map(|entry| entry.trials.len()).sum();
    output::print(&format!("valid: {} with {}\n", counted(loaded.len(), "scenario"), counted(trials, "trial")))?;
    Ok(Verdict::Pass)
}

/// Runs `driftsim completions`, which prints a shell's completion script.
pub fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "driftsim", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Verdict::Pass)
}

/// Runs `driftsim explain`, which prints one check's explanation or lists all checks.
pub fn explain(check: Option<&str>) -> Result<Verdict> {
    output::print(&match check.map(str::parse::<CheckId>).transpose()? {
        Some(id) => {
            format!("## {id}\n\n{}.\n\n{}\n", id.check().summary.trim_end_matches('.'), id.check().explanation.trim())
        }
        None => CheckId::ALL.iter().map(|id| format!("{:20} {}\n", id.id(), id.check().summary)).collect(),
    })?;
    Ok(Verdict::Pass)
}

/// Runs `driftsim doctor`. The result is inconclusive if this machine is not ready for a trial.
pub fn doctor(offline: bool) -> Result<Verdict> {
    let (text, ready) = Programs::from_env(offline, Progress::on_stderr().bars())?.doctor();
    output::print(&text)?;
    Ok(if ready { Verdict::Pass } else { Verdict::Inconclusive })
}
