//! `merge`. It judges the shards' recordings again, so the merged report is the one that a single run would give.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    judge::{Policy, Verdict},
    report::{Report, SavedReport, SavedTrial, TrialReport, check_parts},
};

use super::replay;
use crate::saving;

/// How far below a given folder results are looked for.
const DEPTH: usize = 4;

/// The report that `--out` saves for `merge` to read.
pub const JSON_FILE: &str = "report.json";

/// What the command line says to `merge`.
pub struct Merge {
    /// Folders that `--out` wrote, or folders that hold them.
    pub results: Vec<PathBuf>,
    /// An earlier report, or its folder, to compare with.
    pub against: Option<PathBuf>,
    /// The folder that the merged report is meant for.
    pub out: Option<PathBuf>,
    pub policy: Policy,
}

/// Joins the results of several shards into one report.
pub fn merge(arguments: &Merge) -> Result<Report> {
    let earlier =
        arguments.against.as_deref().map(|path| if path.is_dir() { path.join(JSON_FILE) } else { path.into() });
    let earlier = earlier.map(|file| read(&file)).transpose()?;
    let (files, results) = gather(&arguments.results)?;
    let mut inconclusive = check_parts(&results)?;
    if let Some(out) = &arguments.out {
        let own = out.join(JSON_FILE).canonicalize().ok();
        if files.iter().any(|file| file.canonicalize().ok() == own) {
            let error = InputError::new("this folder holds a result that is being merged").in_file(out.display());
            return Err(error.help("give --out a folder of its own").into());
        }
        saving::prepare(out)?;
    }
    let mut trials = Vec::new();
    let mut not_run = Vec::new();
    let mut remarks = Vec::new();
    let mut accounting = BTreeSet::new();
    for (file, (_, saved)) in files.iter().zip(&results) {
        for trial in &saved.trials {
            match judge(file, trial, arguments.policy) {
                Ok(report) => trials.push(report),
                Err(error) => {
                    inconclusive.push(format!("{} (saved as {}) cannot be judged: {error}", trial.name, trial.verdict))
                }
            }
        }
        accounting.extend(saved.accounting.iter().cloned());
        add_new(&mut not_run, &saved.not_run);
        // That a shard had nothing to do says nothing of the run.
        if !saved.unchanged || results.iter().all(|(_, saved)| saved.unchanged) {
            add_new(&mut remarks, &saved.remarks);
        }
        add_new(&mut inconclusive, &saved.inconclusive);
    }
    trials.sort_by(|a, b| (&a.scenario, a.engine, &a.cell).cmp(&(&b.scenario, b.engine, &b.cell)));
    inconclusive.extend(differing_charts(&trials));
    let mut report = Report::new(trials, not_run);
    report.unchanged = inconclusive.is_empty() && results.iter().all(|(_, saved)| saved.unchanged);
    report.inconclusive = inconclusive;
    report.remarks = remarks;
    report.merged = Some(results.len());
    report.accounting = accounting.into_iter().collect();
    if let Some(earlier) = &earlier {
        report.compare(earlier);
    }
    Ok(report)
}

/// Appends the items that `list` lacks.
fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

fn read(file: &Path) -> Result<SavedReport, InputError> {
    SavedReport::read(&file.display().to_string(), replay::open(file)?)
}

/// A saved report, after the name of its file.
type Named = (String, SavedReport);

/// Each report's file, and the report with that file's name. What an earlier `merge` wrote is passed over.
fn gather(roots: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<Named>), InputError> {
    let mut files = Vec::new();
    let mut results = Vec::new();
    let mut seen = BTreeSet::new();
    for root in roots {
        fs::metadata(root)
            .map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(root.display()))?;
        for file in if root.is_dir() { search(root, DEPTH) } else { vec![root.clone()] } {
            let report = read(&file)?;
            if report.merged.is_none() && seen.insert(file.canonicalize().unwrap_or(file.clone())) {
                results.push((file.display().to_string(), report));
                files.push(file);
            }
        }
    }
    if files.is_empty() {
        let error = InputError::new(format!("there is no {JSON_FILE} of a run to merge"));
        return Err(error.help("give the folders that `run --out` wrote; a merged report is only for --against"));
    }
    Ok((files, results))
}

/// The reports in `dir`, and up to `depth` folders below it.
fn search(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> =
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    let below = |path: PathBuf| match path.is_dir() {
        true if depth > 0 => search(&path, depth - 1),
        false if path.ends_with(JSON_FILE) => vec![path],
        _ => Vec::new(),
    };
    entries.into_iter().flat_map(below).collect()
}

/// Judges the recording beside `report` again, and keeps the doubts and the remarks of its shard.
fn judge(report: &Path, saved: &SavedTrial, policy: Policy) -> Result<TrialReport, InputError> {
    let name = saved.recording.as_deref().and_then(|name| Path::new(name).file_name());
    let name = name.ok_or_else(|| InputError::new("its recording was not saved; run it with --out"))?;
    let recording = replay::recording(&report.with_file_name(name))?;
    let mut trial =
        TrialReport::illustrated(&recording, Policy { deny_warnings: policy.deny_warnings || saved.deny_warnings });
    if trial.name != saved.name {
        return Err(InputError::new(format!("{} is the recording of {}", name.display(), trial.name)));
    }
    add_new(&mut trial.remarks, &saved.remarks);
    for reason in &saved.inconclusive {
        if !trial.judged.inconclusive.contains(reason) {
            trial.doubt(reason.clone());
        }
    }
    if trial.judged.verdict == Verdict::Pass && saved.verdict != Verdict::Pass.to_string() {
        trial.doubt(format!("its recording passes, but its shard says {}", saved.verdict));
    }
    Ok(trial)
}

/// A doubt for each step whose trials delivered different charts. Shards of two commits, or of two nights, have the
/// same trials but not the same charts.
fn differing_charts(trials: &[TrialReport]) -> BTreeSet<String> {
    let mut digests = BTreeMap::new();
    let steps = trials.iter().flat_map(|trial| trial.steps.iter().map(move |step| (&trial.scenario, step)));
    steps
        .filter_map(|(scenario, step)| Some((scenario, &step.name, &step.chart.as_ref()?.digest)))
        .filter(|(scenario, step, digest)| digests.entry((*scenario, *step)).or_insert(*digest) != digest)
        .map(|(scenario, step, _)| format!("the trials of {scenario} delivered different charts in step {step}"))
        .collect()
}
