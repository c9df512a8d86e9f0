//! Commands that read scenario files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    judge::Verdict,
    plan::{Plan, Selection},
    report::{NotRun, printable, table},
    scenario::{ScenarioFile, find},
};
use serde_json::json;

use super::{
    arguments::{Format, Scenarios},
    output,
};
use crate::{runner::Runner, trial::Trial};

/// A scenario with its trials.
struct Loaded {
    plan: Arc<Plan>,
    path: PathBuf,
    /// Named on the command line, not found in a folder.
    named: bool,
    trials: Vec<Trial>,
}

/// Reads every file once, and reports the mistakes of all files together.
fn load(runner: &Runner, paths: &[PathBuf], selection: &Selection) -> Result<Vec<Loaded>, InputError> {
    let (mut loaded, mut mistakes) = (Vec::new(), Vec::new());
    let (mut files, mut names) = (BTreeSet::new(), BTreeSet::new());
    for root in paths {
        for (name, path) in
            find(root)?.into_iter().filter(|(_, path)| files.insert(path.canonicalize().unwrap_or(path.clone())))
        {
            let name = if names.insert(name.clone()) { name } else { path.display().to_string() };
            let read = |path: &Path| {
                let plan = Arc::new(Plan::new(ScenarioFile::read(&name, path)?)?);
                Ok(Loaded { trials: runner.trials(&plan, selection)?, plan, path: path.into(), named: path == root })
            };
            match read(&path) {
                Ok(scenario) => loaded.push(scenario),
                Err(mistake) => mistakes.push(InputError::to_string(&mistake)),
            }
        }
    }
    mistakes.dedup();
    if mistakes.is_empty() { Ok(loaded) } else { Err(InputError::new(mistakes.join("\nerror: "))) }
}

fn tagged(runner: &Runner, scenarios: &Scenarios, selection: &Selection) -> Result<Vec<Loaded>, InputError> {
    let mut loaded = load(runner, &scenarios.paths, selection)?;
    let known: BTreeSet<&str> =
        loaded.iter().flat_map(|one| &one.plan.file.scenario.tags).map(String::as_str).collect();
    if let Some(tag) = scenarios.tag.iter().find(|tag| !known.contains(tag.as_str())) {
        return Err(InputError::unknown("tag", tag, known));
    }
    loaded.retain(|one| {
        scenarios.tag.is_empty() || one.plan.file.scenario.tags.iter().any(|tag| scenarios.tag.contains(tag))
    });
    if scenarios.quick {
        loaded.iter_mut().for_each(|one| one.trials.truncate(1));
    }
    Ok(loaded)
}

impl Loaded {
    /// Why `run` would leave it out.
    fn obstacle(&self, scenarios: &Scenarios) -> Option<&'static str> {
        if self.trials.is_empty() {
            Some("its matrix has none of the chosen engines")
        } else if self.plan.executes.is_some() && !scenarios.allow_exec {
            Some("starts a program; needs --allow-exec")
        } else {
            (self.plan.needs_network() && !scenarios.network && !self.named).then_some("needs --network")
        }
    }
}

pub fn select(
    runner: &Runner,
    scenarios: &Scenarios,
    selection: &Selection,
) -> Result<(Vec<Trial>, Vec<NotRun>), InputError> {
    let (mut trials, mut not_run) = (Vec::new(), Vec::new());
    for one in tagged(runner, scenarios, selection)? {
        if let Some(path) = one.plan.executes.as_ref().filter(|_| one.named && !scenarios.allow_exec) {
            let error = InputError::new("this starts a program on your machine")
                .help("read it, and if you trust it pass --allow-exec");
            return Err(one.plan.file.place(path, error));
        }
        match one.obstacle(scenarios) {
            Some(reason) => not_run.push(NotRun { scenario: one.plan.file.name.clone(), reason: reason.into() }),
            None => trials.extend(one.trials),
        }
    }
    Ok((trials, not_run))
}

pub fn list(runner: &Runner, scenarios: &Scenarios, selection: &Selection, format: Format) -> Result<Verdict> {
    let loaded = tagged(runner, scenarios, selection)?;
    let cells = |one: &Loaded| one.trials.iter().map(|trial| trial.cell.label()).collect::<Vec<_>>();
    output::print(&match format {
        Format::Text => {
            let row = |one: &Loaded| {
                let file = &one.plan.file;
                [
                    &file.name,
                    &cells(one).join(" "),
                    &file.scenario.tags.join(" "),
                    one.obstacle(scenarios).unwrap_or_default(),
                ]
                .map(printable)
                .to_vec()
            };
            table(
                [["Scenario", "Cells", "Tags", "Not run"].map(String::from).to_vec()]
                    .into_iter()
                    .chain(loaded.iter().map(row)),
            )
        }
        Format::Json => {
            let entry = |one: &Loaded| {
                let (name, scenario) = (&one.plan.file.name, &one.plan.file.scenario);
                let steps: Vec<&str> = one.plan.steps.iter().map(|step| step.name.as_str()).collect();
                json!({
                    "name": name, "file": one.path.to_string_lossy(), "description": scenario.description, "tags": scenario.tags,
                    "steps": steps, "cells": cells(one), "not_run": one.obstacle(scenarios),
                })
            };
            format!("{:#}\n", json!({"version": 1, "scenarios": loaded.iter().map(entry).collect::<Vec<_>>()}))
        }
    })?;
    Ok(Verdict::Pass)
}

pub fn validate(runner: &Runner, paths: &[PathBuf]) -> Result<Verdict> {
    let loaded = load(runner, paths, &Selection::default())?;
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let trials = loaded.iter().map(|one| one.trials.len()).sum();
    output::print(&format!("valid: {} with {}\n", count(loaded.len(), "scenario"), count(trials, "trial")))?;
    Ok(Verdict::Pass)
}
