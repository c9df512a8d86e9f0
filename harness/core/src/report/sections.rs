//! The lists that every format shows, as sentences for each to escape. Backticks enclose code.

use super::{
    Report, TrialReport, effects,
    groups::shared,
    words::{distinct, short_list},
};
use crate::judge::{Accepted, Reported, Verdict};

/// A longer list of cells ends in a count.
const CELLS: usize = 12;

/// A list with at least one item.
pub(super) struct Section {
    pub role: SectionRole,
    pub title: &'static str,
    pub items: Vec<String>,
}

/// What a list means to the formats that treat some lists apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SectionRole {
    /// The list keeps a trial from passing.
    Blocking,
    Simulated,
    NotChecked,
    Other,
}

impl Section {
    /// `None` for a list without items, which no format shows.
    pub fn new(role: SectionRole, title: &'static str, items: Vec<String>) -> Option<Self> {
        (!items.is_empty()).then_some(Self { role, title, items })
    }
}

/// The lists that have items, all without a special role.
fn sections(lists: impl IntoIterator<Item = (&'static str, Vec<String>)>) -> Vec<Section> {
    lists.into_iter().filter_map(|(title, items)| Section::new(SectionRole::Other, title, items)).collect()
}

/// The lists that concern the run as a whole.
pub(super) fn notices(report: &Report) -> Vec<Section> {
    let own = [
        ("The run is inconclusive", report.inconclusive.clone()),
        ("Summary", report.remarks.clone()),
        ("No effect", effects::without_effect(report)),
    ];
    let changes = report.changes.iter().flat_map(|changes| changes.lists());
    let repeats = report.repeats.iter().flat_map(|repeated| repeated.lines()).collect();
    sections(own.into_iter().chain(changes).chain([("Repeated runs", repeats)]))
}

/// The lists of what is amiss in one subject's trials besides their findings.
pub(super) fn faults(trials: &[TrialReport]) -> Vec<Section> {
    let doubts = |verdict| {
        by_trial(
            trials,
            |trial| if trial.judged.verdict == verdict { trial.judged.inconclusive.clone() } else { Vec::new() },
        )
    };
    // An entry has done its work if one trial needs it, as where the upgrade loses a claim and the fresh install does not.
    let unused = |trial: &TrialReport| {
        let is_used_elsewhere =
            |entry: &String| trials.iter().any(|other| other.scenario != trial.scenario && uses(other, entry));
        trial.judged.unused.iter().filter(|entry| !is_used_elsewhere(entry)).cloned().collect()
    };
    let missing = by_trial(trials, |trial| trial.judged.missing.clone());
    let lists = [
        Section::new(SectionRole::Blocking, "Expected, but not found", missing),
        Section::new(SectionRole::Blocking, "Inconclusive", doubts(Verdict::Inconclusive)),
        Section::new(SectionRole::Other, "Left untested", doubts(Verdict::Fail)),
        Section::new(SectionRole::Other, "Unused `allow` entries", by_trial(trials, unused)),
    ];
    lists.into_iter().flatten().collect()
}

/// Whether an `allow` entry, by its name in `unused`, accepts one of the trial's findings.
fn uses(trial: &TrialReport, entry: &String) -> bool {
    let accepts = |found: &Reported| {
        found.accepted == Some(Accepted::Allowed) && entry.starts_with(&found.finding.check.to_string())
    };
    !trial.judged.unused.contains(entry) && trial.judged.findings.iter().any(accepts)
}

/// The lists of the steps' effects, of the images that change and of the remarks. In brief, the first trial that has an effect speaks for the
/// others.
pub(super) fn background(trials: &[TrialReport], verbose: bool) -> Vec<Section> {
    let first = trials.iter().find(|trial| !trial.judged.effects.is_empty());
    let effect = match first.filter(|_| !verbose) {
        Some(first) => {
            let lines = effects::lines(first, false);
            let agree = |trial: &TrialReport| trial.judged.effects.is_empty() || effects::lines(trial, false) == lines;
            match trials.iter().all(agree) {
                true => lines,
                false => lines.iter().map(|line| format!("[{}] {line}", trial_names([first], trials))).collect(),
            }
        }
        None => by_trial(trials, |trial| effects::lines(trial, true)),
    };
    let images = distinct(trials.iter().flat_map(effects::images));
    let is_untouched = trials.iter().all(|trial| trial.copy.is_some() && trial.judged.manual_changes.is_empty());
    let manual = Vec::from_iter(is_untouched.then(|| "none were found".into()));
    sections([
        ("Effect", effect),
        ("Images", images),
        ("Manual changes", manual),
        ("Remarks", by_trial(trials, |trial| trial.remarks.clone())),
    ])
}

/// The name over a subject's findings.
pub(super) fn title(trials: &[TrialReport]) -> String {
    match (distinct(trials.iter().map(|trial| trial.scenario.clone())), &trials[0].gated_chart) {
        (scenarios, Some(chart)) if scenarios.len() > 1 => chart.clone(),
        (scenarios, _) => short_list(scenarios),
    }
}

/// Names `some` trials so as to tell them from the rest of `all`: by cell within one scenario, and else by scenario
/// first.
pub(super) fn trial_names<'a>(some: impl IntoIterator<Item = &'a TrialReport>, all: &[TrialReport]) -> String {
    let some = distinct(some.into_iter().map(|trial| (&*trial.scenario, &*trial.cell)));
    let names: Vec<String> = if all.iter().all(|trial| trial.scenario == all[0].scenario) {
        some.iter().map(|(_, cell)| cell.to_string()).collect()
    } else {
        let name = |scenario: &str| {
            let cells = Vec::from_iter(some.iter().filter(|(own, _)| *own == scenario).map(|(_, cell)| *cell));
            let in_all = cells.len() == all.iter().filter(|trial| trial.scenario == scenario).count();
            if in_all { scenario.into() } else { format!("{scenario} ({})", cells.join("; ")) }
        };
        distinct(some.iter().map(|(scenario, _)| *scenario)).into_iter().map(name).collect()
    };
    match names.split_at_checked(CELLS) {
        Some((named, more @ [_, _, ..])) => format!("{} and {} more", named.join("; "), more.len()),
        _ => names.join("; "),
    }
}

/// Each line once, with the trials that it holds for unless that is all of them.
fn by_trial(trials: &[TrialReport], lines: impl Fn(&TrialReport) -> Vec<String>) -> Vec<String> {
    let label = |(line, some): (String, Vec<&TrialReport>)| match some.len() == trials.len() {
        true => line,
        false => format!("[{}] {line}", trial_names(some, trials)),
    };
    shared(trials, lines).into_iter().map(label).collect()
}
