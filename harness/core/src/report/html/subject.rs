//! The part of the page for trials that are told together.

use maud::{Markup, html};

use super::{badge, items, prose, timeline};
use crate::{
    judge::Verdict,
    report::{
        TrialReport,
        diagnostic::{Diagnostic, PartKind, note_count},
        evidence::Comparison,
        field_diff::{self, FieldDiff, field_diffs},
        groups::{FindingGroup, FindingStatus, groups, is_open},
        matrix::worst,
        printable, sections,
        tables::drift_rows,
    },
};

/// A subject shows this many timelines at once; the others are a click away.
const OPEN_TIMELINES: usize = 3;
/// How many lines of one object's diff are shown.
const DIFF_LINES: usize = 1_000;

/// The findings, timelines and effects of one subject. It is unfolded if it is the `single` one, or needs attention.
pub(super) fn subject(number: usize, trials: &[TrialReport], single: bool, verbose: bool) -> Markup {
    let groups = groups(trials);
    let open = single || worst(trials) != Verdict::Pass || groups.iter().any(|group| is_open(group.lead()));
    let mut ordered: Vec<&TrialReport> = trials.iter().collect();
    ordered.sort_by_key(|trial| (trial.judged.verdict == Verdict::Pass, trial.judged.findings.is_empty()));
    html! {
        details.scenario open[open] {
            summary { (badge(worst(trials))) " " (printable(&sections::title(trials))) }
            // A browser opens the `details` around the target of a link.
            div id={ "s" (number) } {
                @if let Some(description) = &trials[0].description { p.description { (printable(description)) } }
                @for told in groups.iter().filter(|told| !told.is_note()) { (group(told, trials, verbose)) }
                @if let Some(count) = note_count(&groups) {
                    details.notes open[verbose] {
                        summary { (count) }
                        @for told in groups.iter().filter(|told| told.is_note()) { (group(told, trials, verbose)) }
                    }
                }
                @for section in sections::faults(trials) { h3 { (prose(section.title)) } (items(&section)) }
                (drifts(trials))
                @for (index, trial) in ordered.iter().enumerate() {
                    details.trial open[index < OPEN_TIMELINES] {
                        summary {
                            "Timeline of " b { (printable(&sections::trial_names([*trial], trials))) } " " (badge(trial.judged.verdict))
                            small { (format!(" {:.1} s", trial.seconds)) }
                        }
                        @match trial.evidence.as_ref().filter(|evidence| !evidence.timeline.lanes.is_empty()) {
                            Some(evidence) => (timeline::timeline(&evidence.timeline)),
                            None => p { "Nothing was recorded." },
                        }
                    }
                }
                @for section in sections::background(trials, true) { h3 { (prose(section.title)) } (items(&section)) }
                @for diff in field_diffs(trials) { (folded_diff(&diff, verbose)) }
            }
        }
    }
}

/// Every changed field of some objects, folded under a title unless it is to be `open`.
fn folded_diff(diff: &FieldDiff, open: bool) -> Markup {
    let class = |line: &str| {
        [('-', "old"), ('+', "new")].into_iter().find(|(mark, _)| line.starts_with(*mark)).map(|(_, class)| class)
    };
    html! {
        details.notes open[open] {
            summary { "Field diff of " (printable(&diff.title)) }
            pre.diff {
                @for line in diff.objects.iter().flat_map(|object| field_diff::lines(object, DIFF_LINES)) {
                    div class=[class(&line)] { (line) }
                }
            }
        }
    }
}

/// One fault, with the field diffs of its first object.
fn group(group: &FindingGroup, trials: &[TrialReport], verbose: bool) -> Markup {
    let trial = group.lead_trial();
    let found = group.lead();
    let told = Diagnostic::of(group, trials, verbose);
    let comparisons = trial.evidence.as_ref().and_then(|evidence| evidence.comparisons.get(group.lead_index()?));
    html! {
        article class={ "finding " (FindingStatus::of(found)) } {
            h3 { span.standing { (FindingStatus::of(found)) } " " code { (found.finding.check) } " " (prose(told.headline)) }
            dl {
                dt { "Where" } dd { (printable(&told.place)) }
                @if let Some(file) = &told.file { dt { "File" } dd { code { (printable(file)) } } }
                @for part in &told.parts {
                    dt { (printable(&part.label)) }
                    dd { @match part.kind {
                        PartKind::Prose => (prose(&part.text)),
                        PartKind::Plain => (printable(&part.text)),
                        PartKind::Output => samp { (printable(&part.text)) },
                    } }
                }
            }
            @for own in comparisons.into_iter().flatten() { (comparison(own)) }
        }
    }
}

/// Two states of an object side by side.
fn comparison(Comparison { title, sides, rows, more }: &Comparison) -> Markup {
    html! {
        table.diff {
            thead { tr { th { (printable(title)) } @for side in sides { th { (side) } } } }
            tbody {
                @for (field, values) in rows {
                    tr {
                        td { (printable(field)) }
                        @for (class, value) in ["old", "new"].iter().zip(values) {
                            @match value {
                                Some(value) => td class=(class) { (printable(value)) },
                                None => td { i { "absent" } },
                            }
                        }
                    }
                }
                @if *more > 0 { tr { td colspan="3" { i { "and " (more) " more" } } } }
            }
        }
    }
}

/// The table of manual changes, and of what each engine did about them.
fn drifts(trials: &[TrialReport]) -> Markup {
    html! {
        @if let Some((header, rows)) = drift_rows(trials).split_first() {
            div.scroll { table.matrix {
                thead { tr { @for title in header { th { (printable(title)) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (printable(cell)) } } } } }
            } }
        }
    }
}
