//! How reliably each finding appears when a trial is run several times.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{TrialReport, counted};
use crate::{checks::CheckId, judge::Verdict, object::ObjectKey};

/// Stands between a cell's label and the number of its run.
const MARK: &str = ",run-";

/// The label of one run of a cell. It is in the recording, so `replay` and `merge` count runs too.
pub fn repetition(cell: &str, number: usize) -> String {
    format!("{cell}{MARK}{number}")
}

/// What came of all runs of one trial.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Repeated {
    trial: String,
    runs: usize,
    pass: usize,
    fail: usize,
    inconclusive: usize,
    findings: Vec<Frequency>,
}

/// How often one finding appeared in the runs of a trial.
#[derive(Clone, Debug, Serialize)]
struct Frequency {
    check: CheckId,
    object: ObjectKey,
    appeared: usize,
    /// How many runs showed the finding or had every chance to.
    of: usize,
}

/// Sums up each trial that was run more than once.
pub(super) fn repeats(trials: &[TrialReport]) -> Vec<Repeated> {
    let mut groups: BTreeMap<String, Vec<&TrialReport>> = BTreeMap::new();
    for trial in trials {
        if let Some((cell, _)) = trial.cell.rsplit_once(MARK) {
            groups.entry(format!("{} [{cell}]", trial.scenario)).or_default().push(trial);
        }
    }
    groups.into_iter().map(|(trial, runs)| Repeated::of(trial, &runs)).collect()
}

fn faults(run: &TrialReport) -> BTreeSet<(CheckId, &ObjectKey)> {
    run.judged.findings.iter().map(|found| (found.finding.check, &found.finding.object)).collect()
}

impl Repeated {
    fn of(trial: String, runs: &[&TrialReport]) -> Self {
        let seen: Vec<_> = runs.iter().map(|run| (faults(run), run.judged.inconclusive.is_empty())).collect();
        let all: BTreeSet<_> = seen.iter().flat_map(|(faults, _)| faults).collect();
        let frequency = |fault: &(CheckId, &ObjectKey)| Frequency {
            check: fault.0,
            object: fault.1.clone(),
            appeared: seen.iter().filter(|(faults, _)| faults.contains(fault)).count(),
            of: seen.iter().filter(|(faults, whole)| *whole || faults.contains(fault)).count(),
        };
        let count = |verdict: Verdict| runs.iter().filter(|run| run.judged.verdict == verdict).count();
        Self {
            trial,
            runs: runs.len(),
            pass: count(Verdict::Pass),
            fail: count(Verdict::Fail),
            inconclusive: count(Verdict::Inconclusive),
            findings: all.into_iter().map(frequency).collect(),
        }
    }

    /// A line on the verdicts, and then one for each finding.
    pub fn lines(&self) -> Vec<String> {
        let Self { trial, runs, pass, fail, inconclusive, findings } = self;
        let line = |Frequency { check, object, appeared, of }: &Frequency| {
            let cut_short = if of < runs { " that could show it" } else { "" };
            let how = if appeared == of { "" } else { ", so it is intermittent" };
            format!("{trial}: {check} on {object} appeared in {appeared} of {}{cut_short}{how}", counted(*of, "run"))
        };
        let verdicts = format!("{trial}: {pass} passed, {fail} failed, {inconclusive} inconclusive");
        [verdicts].into_iter().chain(findings.iter().map(line)).collect()
    }
}
