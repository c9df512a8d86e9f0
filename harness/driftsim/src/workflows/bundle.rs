//! `bundle`: a scenario, packed with the recordings of its trials.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use driftsim_core::{
    InputError,
    judge::{Policy, Verdict},
    plan::{Plan, Selection},
    report::{Report, TrialReport},
    scenario::{ScenarioFile, ends, find},
};
use driftsim_host::{
    process::{Workspace, check_interrupted},
    programs::Program,
};

use super::{
    replay,
    run::nothing_to_run,
    scenarios::{check_trust, hold},
};
use crate::{
    bundle::{BundleDraft, helm_version, is_bundle},
    progress::Progress,
    runner::{Options, Runner},
    saving,
};

/// The arguments of `driftsim bundle`.
#[derive(Debug)]
pub struct Bundle {
    /// A scenario file.
    pub scenario: PathBuf,
    /// The file to write; it must not exist.
    pub output: Option<PathBuf>,
    /// Pack this recording, which --out saved, and run nothing.
    pub recording: Vec<PathBuf>,
    /// Let the scenario start programs.
    pub allow_exec: bool,
    pub selection: Selection,
    /// How many times each trial runs.
    pub times: usize,
}

/// Writes a bundle. It runs what it packs, placeholders included, so the report shows whether the fault is still there.
pub fn bundle(arguments: &Bundle, options: Options, progress: Progress) -> Result<Report> {
    let scenario = &arguments.scenario;
    if scenario.is_dir() || is_bundle(scenario) {
        return Err(InputError::new("this is no scenario file").in_file(scenario.display()).into());
    }
    let plan = Plan::new(ScenarioFile::read(&find(scenario)?[0].0, scenario)?)?;
    if plan.copy.is_some() {
        let error = InputError::new("a bundle is for sharing, so it takes no snapshot of a cluster");
        return Err(plan.file.place("snapshot", error.help("write the history that matters as steps")).into());
    }
    let default_name = || format!("{}.driftsim.tgz", saving::stem(&plan.file.name)).into();
    let to: PathBuf = arguments.output.clone().unwrap_or_else(default_name);
    let mut file = reserve(&to)?;
    let scratch = Workspace::new()?;
    let out = options.out.clone().unwrap_or_else(|| scratch.path().into());
    let runner = Runner::new(Options { out: Some(out.clone()), ..options }, progress)?;
    check_trust(&plan, arguments.allow_exec || !arguments.recording.is_empty())?;
    let earlier = arguments.recording.iter().map(|path| replay::recording(path)).collect::<Result<Vec<_>, _>>()?;
    let helm = match earlier.first() {
        // A recording of another machine may name a Helm that this one cannot have.
        Some(recording) => (recording.header.programs.get("helm").map(|version| ends(version)[1].to_string()))
            .filter(|version| runner.programs().has_version(Program::Helm, version)),
        None => helm_version(&runner, &plan, &arguments.selection)?,
    };
    let mut draft = BundleDraft::new(&runner, &plan, helm.as_deref())?;
    let opened = hold(&runner, draft.open(&to)?);
    let mut trials = Vec::new();
    for (path, recording) in arguments.recording.iter().zip(&earlier) {
        let recording = draft.add_earlier(&runner, &plan, path, recording)?;
        trials.push(TrialReport::illustrated(&recording, Policy { deny_warnings: arguments.selection.deny_warnings }));
    }
    if trials.is_empty() {
        let planned = runner.trials(&opened.plan, &arguments.selection)?;
        if planned.is_empty() {
            return Err(nothing_to_run(&[]).help("the scenario has none of the chosen engines or clusters").into());
        }
        trials = runner.repeat(&planned, arguments.times)?;
        check_interrupted()?;
        for name in trials.iter().filter_map(|trial| trial.recording.as_ref()) {
            draft.add(&replay::recording(&out.join(name))?)?;
        }
    }
    let remarks = draft.write(&mut file).with_context(|| format!("cannot write {}", to.display()))?;
    file.persist_noclobber(&to).with_context(|| format!("cannot write {}", to.display()))?;
    let mut report = Report::new(trials, Vec::new());
    report.remarks =
        [format!("wrote {}; read it before you publish it", to.display())].into_iter().chain(remarks).collect();
    if report.trials.iter().all(|trial| trial.judged.findings.is_empty() && trial.judged.verdict == Verdict::Pass) {
        report.remarks.push("no trial has a finding, so the bundle shows no fault".into());
    }
    Ok(report)
}

/// A file beside `to` that gets its name once it is whole.
fn reserve(to: &Path) -> Result<tempfile::NamedTempFile, InputError> {
    let refuse = |message: String| InputError::new(message).in_file(to.display());
    if to.symlink_metadata().is_ok() {
        return Err(refuse("this file exists".into()).help("remove it, or give --output another name"));
    }
    let dir = to.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::NamedTempFile::new_in(dir).map_err(|error| refuse(format!("cannot write there: {}", error.kind())))
}
