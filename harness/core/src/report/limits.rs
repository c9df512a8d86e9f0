//! What every format ends with: what was real, what was simulated and what was not checked.

use super::{
    Account, Report, TrialReport,
    groups::shared,
    sections::{Section, SectionRole},
    words::{LISTED, distinct},
};
use crate::{
    judge::DID_NOT_RUN,
    recording::{Fidelity, StepRole},
};

/// The lists that end a report, in full.
pub(super) fn limits(report: &Report) -> Vec<Section> {
    let simulated =
        lines(report, |trial| trial.simulations.iter().map(|part| format!("{}: {}", part.name, part.detail)).collect());
    let mut unchecked = lines(report, |trial| trial.judged.not_checked.clone());
    unchecked.push(containers(report).into());
    ending(report, simulated, unchecked)
}

/// The lists that end a report, with each simulated part by its name alone, and the Jobs that did not run by their kind
/// of work.
pub(super) fn in_brief(report: &Report) -> Vec<Section> {
    let names = lines(report, |trial| trial.simulated.clone());
    let all = lines(report, |trial| trial.judged.not_checked.clone());
    let work = distinct(all.iter().filter_map(|line| Some(line.split_once(DID_NOT_RUN)?.0)));
    let mut unchecked: Vec<String> = all.iter().filter(|line| !line.contains(DID_NOT_RUN)).cloned().collect();
    if report.subjects().count() > 1 && unchecked.len() > LISTED {
        let more = unchecked.split_off(LISTED).len();
        unchecked.push(format!("{more} more, which `--verbose` shows"));
    }
    unchecked.push([containers(report)].into_iter().chain(work).collect::<Vec<_>>().join("; "));
    ending(report, as_one_line(&names), unchecked)
}

/// The lists that end a report. One without trials has no programs, and nothing that was simulated or not checked.
fn ending(report: &Report, mut simulated: Vec<String>, unchecked: Vec<String>) -> Vec<Section> {
    let not_run = report.not_run.iter().map(|entry| format!("{}: {}", entry.scenario, entry.reason)).collect();
    let mut lists = vec![
        Section::new(SectionRole::Other, "Changed, but deploys nothing", Account::idle_parts(&report.accounting)),
        Section::new(SectionRole::Other, "Not run", not_run),
    ];
    if !report.trials.is_empty() {
        let mut programs =
            lines(report, |trial| trial.programs.iter().map(|(name, version)| format!("{name} {version}")).collect());
        programs.sort();
        if simulated.is_empty() {
            simulated.push("nothing".into());
        }
        let is_fresh = |trial: &TrialReport| {
            trial.copy.is_none() && trial.steps.iter().any(|step| step.role == StepRole::Baseline)
        };
        let start = report
            .trials
            .iter()
            .any(is_fresh)
            .then(|| "a fresh install, without the history of a running cluster".into());
        lists.extend([
            Section::new(SectionRole::Other, "Started from", Vec::from_iter(start)),
            Section::new(SectionRole::Other, "Real programs", as_one_line(&programs)),
            Section::new(SectionRole::Simulated, "Simulated", simulated),
            Section::new(SectionRole::NotChecked, "Not checked", unchecked),
        ]);
    }
    lists.into_iter().flatten().collect()
}

/// A list whose one item names all `items`, or an empty one.
fn as_one_line(items: &[String]) -> Vec<String> {
    if items.is_empty() { Vec::new() } else { vec![items.join(", ")] }
}

/// Each distinct line that `of` gives for some trial.
fn lines(report: &Report, of: fn(&TrialReport) -> Vec<String>) -> Vec<String> {
    shared(&report.trials, of).into_iter().map(|(line, _)| line).collect()
}

/// Says what the run has not checked of the chart's containers, which depends on whether they ran.
fn containers(report: &Report) -> &'static str {
    match report.trials.iter().filter(|trial| trial.fidelity == Fidelity::SimulatedPods).count() {
        0 => "whatever the chart's containers do beyond becoming ready",
        count if count == report.trials.len() => "whatever the chart's containers do: no image is pulled or run",
        _ => "whatever the chart's containers do: where the kubelet is simulated, no image is pulled or run",
    }
}
