//! Commands that start no cluster and read no scenario.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::CommandFactory;
use driftsim_core::{
    InputError,
    checks::CheckId,
    judge::Verdict,
    recording::Recording,
    report::{Report, TrialReport},
};

use super::{
    arguments::{Cli, Format, Reporting},
    output,
};
use crate::{bundle, programs::Programs, progress::Progress};

pub fn replay(paths: &[PathBuf], reporting: &Reporting) -> Result<Verdict> {
    let judge = if matches!(reporting.format, Format::Html) { TrialReport::illustrated } else { TrialReport::of };
    let mut trials = Vec::new();
    for path in paths {
        if bundle::is_bundle(path) {
            trials.extend(bundle::recordings(path)?.iter().map(|recording| judge(recording, reporting.policy())));
        } else {
            let mut trial = judge(&recording(path)?, reporting.policy());
            trial.recording = path.file_name().map(|name| name.to_string_lossy().into());
            trials.push(trial);
        }
    }
    trials.sort_by(|a, b| a.scenario.cmp(&b.scenario));
    output::report(&Report::new(trials, Vec::new()), reporting, None)
}

pub fn open(path: &Path) -> Result<BufReader<File>, InputError> {
    let file = File::open(path)
        .map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(path.display()))?;
    Ok(BufReader::new(file))
}

pub fn recording(path: &Path) -> Result<Recording, InputError> {
    Recording::read(&path.display().to_string(), open(path)?)
}

pub fn completions(shell: clap_complete::Shell) -> Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "driftsim", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Verdict::Pass)
}

pub fn explain(check: Option<&str>) -> Result<Verdict> {
    output::print(&match check.map(str::parse::<CheckId>).transpose()? {
        Some(id) => {
            format!("## {id}\n\n{}.\n\n{}\n", id.check().summary.trim_end_matches('.'), id.check().explanation.trim())
        }
        None => CheckId::ALL.iter().map(|id| format!("{:20} {}\n", id.id(), id.check().summary)).collect(),
    })?;
    Ok(Verdict::Pass)
}

pub fn doctor(offline: bool) -> Result<Verdict> {
    let (text, ready) = Programs::from_env(offline, Progress::on_stderr().bars())?.doctor();
    output::print(&text)?;
    Ok(if ready { Verdict::Pass } else { Verdict::Inconclusive })
}
