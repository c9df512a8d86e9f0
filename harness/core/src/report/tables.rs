//! The tables of the text report, and its colours.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use tabled::{builder::Builder, settings};

use super::{
    Report, TrialReport,
    groups::{FindingGroup, FindingStatus},
    printable,
};
use crate::{
    checks::{DriftReport, Fate, ManualChange, Response, Severity, shared::quote},
    judge::{Reported, Verdict},
};

/// The most characters of a manual change that stand on one line.
const WIDEST_CELL: usize = 50;

/// How many characters of a value a table shows.
const VALUE: usize = 40;

/// Rows under a header, in the one style that driftsim prints.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    format!("{}\n", Builder::from_iter(rows).build().with(settings::Style::rounded()))
}

/// Wraps text in a terminal style.
pub(super) fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// The finding's status in its terminal colour.
pub(super) fn painted_status(found: &Reported) -> String {
    let colour = match (found.accepted, found.finding.severity) {
        (Some(_), _) => AnsiColor::Green,
        (None, Severity::Error) => AnsiColor::Red,
        (None, Severity::Warning) => AnsiColor::Yellow,
        (None, Severity::Note) => AnsiColor::Cyan,
    };
    paint(colour.on_default().bold(), FindingStatus::of(found))
}

/// The table with a row for each trial.
pub(super) fn verdicts(report: &Report) -> String {
    let row = |trial: &TrialReport| {
        let findings = &trial.judged.findings;
        let mut kinds: Vec<(String, usize)> = Vec::new();
        for found in
            findings.iter().filter(|found| found.accepted.is_some() || found.finding.severity != Severity::Note)
        {
            let kind = format!("{} {}", painted_status(found), found.finding.check);
            match kinds.iter_mut().find(|(known, _)| *known == kind) {
                Some((_, count)) => *count += 1,
                None => kinds.push((kind, 1)),
            }
        }
        let lines = kinds.into_iter().map(|(kind, count)| if count > 1 { format!("{kind} ×{count}") } else { kind });
        let missing = (!trial.judged.missing.is_empty()).then(|| "an expected finding is missing".into());
        let findings = lines.chain(missing).collect::<Vec<_>>().join("\n");
        vec![
            printable(&trial.scenario),
            printable(&trial.cell),
            paint_verdict(trial.judged.verdict),
            findings,
            format!("{:.1}", trial.seconds),
        ]
    };
    let header = ["Scenario", "Cell", "Verdict", "Findings", "Seconds"].map(String::from).to_vec();
    table([header].into_iter().chain(report.trials.iter().map(row)))
}

/// The table with a row for each fault and a column for each trial of one scenario.
pub(super) fn findings_by_cell(trials: &[TrialReport], groups: &[FindingGroup], verbose: bool) -> String {
    let row = |head: String, cell: &dyn Fn(&TrialReport) -> String| {
        [head].into_iter().chain(trials.iter().map(cell)).collect()
    };
    let faults = groups.iter().filter(|group| verbose || !group.is_note()).map(|group| {
        let lead = &group.lead().finding;
        row(format!("{} {}", lead.check, printable(&lead.object.to_string())), &|trial| match group.in_trial(trial) {
            Some(found) if found.finding.check != lead.check => {
                format!("{} ({})", painted_status(found), found.finding.check)
            }
            Some(found) => painted_status(found),
            None => "-".into(),
        })
    });
    let totals = [
        row("Verdict".into(), &|trial| paint_verdict(trial.judged.verdict)),
        row("Seconds".into(), &|trial| format!("{:.1}", trial.seconds)),
    ];
    table([row("Finding".into(), &|trial| printable(&trial.cell))].into_iter().chain(faults).chain(totals))
}

/// A header, then a row for each manual change with a column for each trial of one scenario. Empty if there was none.
pub(super) fn drift_rows(trials: &[TrialReport]) -> Vec<Vec<String>> {
    if trials.iter().any(|trial| !trial.judged.manual_changes.is_empty()) {
        return copied_change_rows(trials);
    }
    let same = |a: &DriftReport, b: &DriftReport| a.step == b.step && a.object == b.object;
    let mut changes: Vec<&DriftReport> = Vec::new();
    for reaction in trials.iter().flat_map(|trial| &trial.judged.drifts) {
        if !changes.iter().any(|known| same(known, reaction)) {
            changes.push(reaction);
        }
    }
    let row = |change: &&DriftReport| {
        let what = change.fields.first().map_or("deleted".into(), |field| format!("edited {field}"));
        let responses = trials.iter().map(|trial| match trial.judged.drifts.iter().find(|own| same(own, change)) {
            Some(DriftReport { response: Response::Healed, .. }) => "healed",
            Some(DriftReport { response: Response::Noticed, .. }) => "noticed",
            Some(DriftReport { response: Response::Missed, .. }) => "missed",
            None => "-",
        });
        [change.object.to_string(), what].into_iter().chain(responses.map(Into::into)).collect()
    };
    let header = ["Object".into(), "Drift".into()].into_iter().chain(trials.iter().map(|trial| trial.cell.clone()));
    if changes.is_empty() {
        Vec::new()
    } else {
        [header.collect()].into_iter().chain(changes.iter().map(row)).collect()
    }
}

/// The rows for the manual changes that a copied cluster has, with what each trial's upgrade does about them.
fn copied_change_rows(trials: &[TrialReport]) -> Vec<Vec<String>> {
    let all = trials.iter().flat_map(|trial| &trial.judged.manual_changes);
    let changes: BTreeMap<_, _> = all.map(|change| ((&change.object, &change.field), change)).collect();
    let row = |change: &ManualChange| {
        let value =
            |value: &Option<Value>| value.as_ref().map_or("nothing".into(), |value| quote(&value.to_string(), VALUE));
        let what = match &change.field {
            Some(field) => format!("{field}: {} to {}", value(&change.delivered), value(&change.live)),
            None => "deleted".into(),
        };
        let fates = trials.iter().map(|trial| {
            let mut own = trial.judged.manual_changes.iter();
            match own.find(|own| own.object == change.object && own.field == change.field).map(|own| own.fate) {
                Some(Fate::Kept) => "keeps it",
                Some(Fate::Undone) => "undoes it",
                Some(Fate::Conflicts) => "conflicts",
                Some(Fate::Unknown) => "fails before it",
                None => "-",
            }
        });
        let known = |text: &Option<String>| text.clone().unwrap_or("not noted".into());
        [change.object.to_string(), what, known(&change.manager), known(&change.time)]
            .into_iter()
            .chain(fates.map(Into::into))
            .collect()
    };
    let upgrades = trials.iter().map(|trial| format!("Upgrade [{}]", trial.cell));
    let header = ["Object", "Manual change", "By", "When"].map(String::from).into_iter().chain(upgrades);
    [header.collect()].into_iter().chain(changes.into_values().map(row)).collect()
}

/// The table of [`drift_rows`], or nothing if there was no manual change.
pub(super) fn drifts(trials: &[TrialReport]) -> String {
    let cell = |text: &String| match text.as_str() {
        "healed" => paint(AnsiColor::Green.on_default(), text),
        "noticed" | "undoes it" | "conflicts" => paint(AnsiColor::Yellow.on_default(), text),
        _ => printable(text),
    };
    let rows = drift_rows(trials);
    // A field's path and its values would make the table wider than a terminal.
    let broken = |text: &String| match text.split_once(": ").filter(|_| text.len() > WIDEST_CELL) {
        Some((field, values)) => format!("{}:\n{}", printable(field), printable(values)),
        None => cell(text),
    };
    if rows.is_empty() { String::new() } else { table(rows.iter().map(|row| row.iter().map(broken).collect())) }
}

/// The verdict in its terminal colour.
pub fn paint_verdict(verdict: Verdict) -> String {
    let colour = match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        Verdict::Inconclusive => AnsiColor::Yellow,
    };
    paint(colour.on_default().bold(), verdict)
}
