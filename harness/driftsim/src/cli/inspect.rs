//! Commands that start no cluster and read no scenario.

use std::{fs::File, io::BufReader, path::PathBuf};

use anyhow::Result;
use driftsim_core::{
    InputError,
    checks::CheckId,
    judge::Verdict,
    recording::Recording,
    report::{Report, TrialReport},
};

use super::{arguments::Reporting, output};
use crate::{programs::Programs, progress::Progress};

pub fn replay(paths: &[PathBuf], reporting: &Reporting) -> Result<Verdict> {
    let mut trials = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let file =
            File::open(path).map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(&name))?;
        trials.push(TrialReport::of(&Recording::read(&name, BufReader::new(file))?, reporting.policy()));
    }
    trials.sort_by(|a, b| a.scenario.cmp(&b.scenario));
    output::report(&Report::new(trials, Vec::new()), reporting, None)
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
