//! The first lines of a report: the count of verdicts, and what to do.

use super::{
    Report, TrialReport, counted,
    groups::{FindingGroup, FindingStatus, groups, is_allowed_error},
    printable,
    words::distinct,
};
use crate::{
    judge::Verdict,
    recording::{CopyOrigin, Fidelity},
};

/// Counts the trials by their verdicts, in one line.
pub(super) fn totals(report: &Report) -> String {
    if report.unchanged {
        return "nothing to test".into();
    } else if report.trials.is_empty() {
        return "nothing was tested".into();
    }
    let passed = report.count(Verdict::Pass);
    let failed = report.count(Verdict::Fail);
    let inconclusive = report.count(Verdict::Inconclusive);
    let not_run = if report.not_run.is_empty() { String::new() } else { format!(", {} not run", report.not_run.len()) };
    let shard = report.shard.as_ref().map(|part| format!(", in shard {}/{}", part.index, part.count));
    let incomplete = if report.inconclusive.is_empty() { "" } else { "; the run is incomplete" };
    format!(
        "{passed} passed, {failed} failed, {inconclusive} inconclusive{not_run}{}{}{incomplete}",
        shard.unwrap_or_default(),
        copies(report)
    )
}

/// The words that name the clusters on whose copies the trials ran, with the age of each snapshot.
fn copies(report: &Report) -> String {
    let name = |copy: &CopyOrigin| match copy.age_seconds {
        Some(seconds) => {
            format!(", on a snapshot of context {} that is {} old", printable(&copy.context), age(seconds))
        }
        None => format!(", on a copy of context {}", printable(&copy.context)),
    };
    distinct(report.trials.iter().filter_map(|trial| trial.copy.as_ref()).map(name)).concat()
}

/// A length of time in its largest whole unit.
fn age(seconds: u64) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "second"));
    counted((seconds / length) as usize, unit)
}

/// What the reader should do next, as sentences with code in backticks.
pub(super) fn advice(report: &Report) -> Vec<String> {
    let all: Vec<FindingGroup> = report.subjects().flat_map(groups).collect();
    let faults = all.iter().filter(|group| group.fails()).count();
    let warnings = all.iter().filter(|group| FindingStatus::of(group.lead()) == FindingStatus::Warning).count();
    let own = match report.verdict() {
        _ if report.unchanged => None,
        Verdict::Fail if faults == 0 => Some("A finding that a scenario expects did not appear.".into()),
        Verdict::Fail => {
            let is_gate = report.trials.iter().all(|trial| trial.gated_chart.is_some());
            let act = if is_gate { "release" } else { "deploy" };
            Some(format!(
                "Do not {act} this as it is. Follow the remedies for the {} below.",
                count_if_several(faults, "fault")
            ))
        }
        Verdict::Inconclusive => Some("This run proves too little. Remove the reason below, and run it again.".into()),
        Verdict::Pass if warnings > 0 => {
            Some(format!("Nothing blocks this, but read the {} below.", count_if_several(warnings, "warning")))
        }
        Verdict::Pass if all.iter().all(FindingGroup::is_note) => Some("No check found a fault.".into()),
        Verdict::Pass => Some("Every fault that was found is expected, allowed or known.".into()),
    };
    let allowed = all.iter().filter(|group| is_allowed_error(group.lead(), &report.trials)).count();
    let allowed =
        (allowed > 0).then(|| format!("Read the {} below that `allow` accepts.", count_if_several(allowed, "error")));
    own.into_iter().chain(allowed).chain(containers_not_run(report)).chain(report.next.iter().cloned()).collect()
}

/// Says of a pass how many changed containers no trial has run, and how to run them.
fn containers_not_run(report: &Report) -> Option<String> {
    let has_real_pods = |trial: &&TrialReport| trial.fidelity == Fidelity::RealPods;
    let of_scenario = |trials: &[TrialReport]| {
        let telling = trials.iter().find(has_real_pods).unwrap_or(&trials[0]);
        telling.judged.containers_not_run.clone()
    };
    let in_subject =
        |trials: &[TrialReport]| distinct(trials.chunk_by(|a, b| a.scenario == b.scenario).flat_map(of_scenario)).len();
    let count: usize = report.subjects().map(in_subject).sum();
    let way = if report.trials.iter().any(|trial| has_real_pods(&trial)) {
        "The lists below say why."
    } else if report.trials.iter().any(|trial| trial.copy.is_some()) {
        "To run changed containers on kind, start from a fresh install with `--cluster auto`."
    } else {
        "To run changed containers on kind, add `--cluster auto`."
    };
    (count > 0 && report.verdict() == Verdict::Pass)
        .then(|| format!("{} did not run. {way}", counted(count, "changed container")))
}

/// The words that follow `the`, such as `fault` and `2 faults`.
fn count_if_several(number: usize, noun: &str) -> String {
    if number == 1 { noun.into() } else { counted(number, noun) }
}
