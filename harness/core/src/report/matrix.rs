//! The grid of scenarios and engines that Markdown and HTML show.

use std::collections::BTreeSet;

use super::{
    Report, TrialReport,
    groups::{FindingStatus, is_open},
};
use crate::{judge::Verdict, scenario::EngineKind};

/// An outcome with more variants than this only counts them, if it is the engine's only one.
const NAMED: usize = 3;

/// The trials of one scenario and engine that came out alike.
pub(super) struct GridOutcome<'a> {
    pub verdict: Verdict,
    /// Each check that found something, with the status of its finding. Notes are left out.
    pub checks: Vec<(&'static str, FindingStatus)>,
    /// Whether a finding that the scenario expects is missing.
    pub lacks_expected: bool,
    pub trials: Vec<&'a TrialReport>,
    /// Whether all of the scenario's trials under this engine came out this way.
    alone: bool,
}

/// The grid's columns.
pub(super) fn engines(report: &Report) -> BTreeSet<EngineKind> {
    report.trials.iter().map(|trial| trial.engine).collect()
}

/// The worst verdict among the trials.
pub(super) fn worst(trials: &[TrialReport]) -> Verdict {
    let occurs = |verdict: &Verdict| trials.iter().any(|trial| trial.judged.verdict == *verdict);
    [Verdict::Fail, Verdict::Inconclusive].into_iter().find(occurs).unwrap_or(Verdict::Pass)
}

/// Sorts groups of trials: those with a failure first, then those that are inconclusive.
pub(super) fn worst_first<'a>(parts: impl Iterator<Item = &'a [TrialReport]>) -> Vec<&'a [TrialReport]> {
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_key(|trials| [Verdict::Fail, Verdict::Inconclusive].map(|bad| worst(trials) != bad));
    parts
}

/// One cell of the grid: the distinct outcomes of one scenario's trials under one engine.
pub(super) fn outcomes(trials: &[TrialReport], engine: EngineKind) -> Vec<GridOutcome<'_>> {
    let mut outcomes: Vec<GridOutcome> = Vec::new();
    for trial in trials.iter().filter(|trial| trial.engine == engine) {
        let shown = trial.judged.findings.iter().filter(|found| found.accepted.is_some() || is_open(found));
        let checks: BTreeSet<_> = shown.map(|found| (found.finding.check.id(), FindingStatus::of(found))).collect();
        let verdict = trial.judged.verdict;
        let checks = Vec::from_iter(checks);
        let lacks_expected = !trial.judged.missing.is_empty();
        let alike = |known: &&mut GridOutcome| {
            (known.verdict, &known.checks, known.lacks_expected) == (verdict, &checks, lacks_expected)
        };
        match outcomes.iter_mut().find(alike) {
            Some(known) => known.trials.push(trial),
            None => outcomes.push(GridOutcome { verdict, checks, lacks_expected, trials: vec![trial], alone: false }),
        }
    }
    if let [only] = &mut outcomes[..] {
        only.alone = true;
    }
    outcomes
}

impl GridOutcome<'_> {
    /// What tells the outcome's trials apart beyond the engine's name, such as `v3, v4`. Empty if nothing does.
    pub fn variants(&self) -> String {
        if self.alone && self.trials.len() > NAMED {
            return format!("all {}", self.trials.len());
        }
        let variant = |trial: &&TrialReport| {
            let rest = trial.cell.strip_prefix(trial.engine.id()).unwrap_or(&trial.cell);
            match rest.trim_start_matches(['-', ',']) {
                "" if !self.alone || self.trials.len() > 1 => "default".into(),
                rest if rest.starts_with(|c: char| c.is_ascii_digit()) => format!("v{}", rest.replace(',', " ")),
                rest => rest.replace(',', " "),
            }
        };
        self.trials.iter().map(variant).collect::<Vec<String>>().join(", ")
    }
}
