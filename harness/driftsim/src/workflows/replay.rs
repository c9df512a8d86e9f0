//! `replay`: saved recordings, judged again.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use driftsim_core::{
    InputError,
    judge::Policy,
    recording::Recording,
    report::{Report, TrialReport},
};

use crate::bundle;

/// Judges recordings and bundles again. Only the HTML report needs its trials `illustrated`.
pub fn replay(paths: &[PathBuf], policy: Policy, illustrated: bool) -> Result<Report, InputError> {
    let judge = if illustrated { TrialReport::illustrated } else { TrialReport::of };
    let mut trials = Vec::new();
    for path in paths {
        if bundle::is_bundle(path) {
            trials.extend(bundle::recordings(path)?.iter().map(|recording| judge(recording, policy)));
        } else {
            let recording = recording(path)?;
            let mut trial = judge(&recording, policy);
            // Freeing a long one would hold up the report.
            std::thread::spawn(|| drop(recording));
            trial.recording = path.file_name().map(|name| name.to_string_lossy().into());
            trials.push(trial);
        }
    }
    trials.sort_by(|a, b| a.scenario.cmp(&b.scenario));
    Ok(Report::new(trials, Vec::new()))
}

pub(super) fn open(path: &Path) -> Result<BufReader<File>, InputError> {
    let file = File::open(path)
        .map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(path.display()))?;
    Ok(BufReader::new(file))
}

/// Reads a recording, and those of its control trials that lie beside it.
pub(super) fn recording(path: &Path) -> Result<Recording, InputError> {
    let read = |path: &Path| Recording::read(&path.display().to_string(), open(path)?);
    let mut recording = read(path)?;
    recording.read_controls(|file| {
        let beside = path.with_file_name(file);
        beside.is_file().then(|| read(&beside))
    })?;
    Ok(recording)
}
