//! GitHub's Markdown, short enough for a pull-request comment.

mod fit;
mod units;

use fit::{Block, Rank, folded};

use super::{
    Report, TextOptions, TrialReport,
    diagnostic::{Diagnostic, PartKind, note_count},
    escape::{clipped, markdown, markdown_with_code, printable},
    field_diff::{self, FieldDiff, field_diffs},
    groups::{FindingGroup, FindingStatus, groups, is_allowed_error, is_open},
    limits::limits,
    matrix::{self, GridOutcome},
    sections::{self, Section, SectionRole},
    summary,
    tables::drift_rows,
};
use crate::{
    checks::{Inherited, Severity},
    judge::Verdict,
};

/// How many characters of a message are shown.
const MESSAGE: usize = 1_500;
/// How many characters of a name are shown.
const NAME: usize = 200;
/// How many lines of one object's diff are shown.
const DIFF_LINES: usize = 80;

const LEGEND: &str =
    "✅ passed, ❌ failed, ⚠️ inconclusive. A check in *italics* found what the scenario expects or allows.";

impl Report {
    /// The report as Markdown of at most 65,536 characters, with a note on whatever was left out for that.
    pub fn markdown(&self, TextOptions { verbose }: TextOptions) -> String {
        let verdict = self.verdict();
        let advice: String = summary::advice(self).iter().map(|sentence| format!("\n{}\n", prose(sentence))).collect();
        let is_of_a_repository = self.is_of_a_repository();
        // A count of trials tells a pull request's reviewer nothing, but that line also names a copied cluster.
        let has_totals = !is_of_a_repository || self.trials.iter().any(|trial| trial.copy.is_some());
        let totals = if has_totals { format!("\n{}\n", summary::totals(self)) } else { String::new() };
        let head = format!("## {} driftsim: {verdict}\n{totals}{advice}", icon(verdict));
        let in_full = verbose || self.subjects().count() == 1;
        let mut blocks: Vec<Block> =
            sections::notices(self).iter().flat_map(|list| items(Rank::Notice, list, heading(list.title))).collect();
        if is_of_a_repository {
            blocks.extend(units::table(self));
            blocks.extend(self.subjects().flat_map(|trials| subject(trials, verbose, verbose)));
        } else {
            blocks.extend(if self.trials.len() > 1 { grid(self) } else { Vec::new() });
            let subjects = matrix::worst_first(self.subjects());
            blocks.extend(subjects.into_iter().flat_map(|trials| subject(trials, in_full, verbose)));
        }
        if in_full || is_of_a_repository {
            blocks.extend(field_diffs(&self.trials).iter().map(folded_diff));
        }
        let ending = blocks.len();
        for list in limits(self) {
            let rank = match list.role {
                SectionRole::NotChecked => Rank::NotChecked,
                SectionRole::Simulated => Rank::Simulated,
                SectionRole::Blocking | SectionRole::Other => Rank::Setting,
            };
            blocks.extend(items(
                rank,
                &list,
                if is_of_a_repository { folded(list.title) } else { heading(list.title) },
            ));
        }
        fit::fit(head, &blocks, ending)
    }
}

fn icon(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::Inconclusive => "⚠️",
    }
}

/// Escapes and clips a name.
fn name(text: &str) -> String {
    markdown(&clipped(text, NAME))
}

/// Escapes and clips a user's or another program's words.
fn plain(text: &str) -> String {
    markdown(&clipped(text, MESSAGE))
}

/// Escapes and clips driftsim's own sentences, in which backticks enclose code.
fn prose(text: &str) -> String {
    markdown_with_code(&clipped(text, MESSAGE))
}

fn heading(title: &str) -> String {
    format!("\n### {title}\n\n")
}

/// A block for each item of a list.
fn items(rank: Rank, list: &Section, heading: String) -> Vec<Block> {
    let block = |item: &String| Block { rank, heading: heading.clone(), text: format!("- {}\n", prose(item)) };
    list.items.iter().map(block).collect()
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", cells.into_iter().collect::<Vec<_>>().join(" | "))
}

/// The first two lines of a table.
fn header(cells: Vec<String>) -> String {
    let rule = "|---".repeat(cells.len());
    format!("{}{rule}|\n", row(cells))
}

/// The table of scenarios and engines, with a block for each row.
fn grid(report: &Report) -> Vec<Block> {
    let engines = matrix::engines(report);
    let titles = ["Scenario"].into_iter().chain(engines.iter().map(|engine| engine.title())).map(Into::into);
    let heading = format!("\n### Matrix\n\n{LEGEND}\n\n{}", header(titles.collect()));
    let block = |trials: &[TrialReport]| {
        let cell = |engine| matrix::outcomes(trials, engine).iter().map(outcome).collect::<Vec<_>>().join("<br>");
        let text = row([name(&trials[0].scenario)].into_iter().chain(engines.iter().copied().map(cell)));
        Block { rank: Rank::Matrix, heading: heading.clone(), text }
    };
    matrix::worst_first(report.scenarios()).into_iter().map(block).collect()
}

/// One outcome in a cell of the grid.
fn outcome(outcome: &GridOutcome) -> String {
    let check = |(check, status): &(&str, FindingStatus)| match status {
        FindingStatus::Error => format!("**{check}**"),
        FindingStatus::Warning => format!("{check} (warning)"),
        _ => format!("*{check}*"),
    };
    let mut words: Vec<String> = outcome.checks.iter().map(check).collect();
    if outcome.lacks_expected {
        words.push("an expected finding is missing".into());
    }
    if outcome.verdict == Verdict::Inconclusive {
        words.insert(0, "inconclusive".into());
    }
    let parts = [name(&outcome.variants()), words.join(", ")].into_iter().filter(|part| !part.is_empty());
    format!("{} {}", icon(outcome.verdict), parts.collect::<Vec<_>>().join(": ")).trim_end().into()
}

/// The blocks for trials that are told together. Without `in_full`, only what needs attention is told.
fn subject(trials: &[TrialReport], in_full: bool, verbose: bool) -> Vec<Block> {
    let description = trials[0].description.as_deref().map(|text| format!("\n{}\n", plain(text)));
    let heading = match description {
        None if trials.iter().all(TrialReport::has_units) => String::new(),
        _ => format!("\n### {}\n{}", name(&sections::title(trials)), description.unwrap_or_default()),
    };
    let block = |rank, text| Block { rank, heading: heading.clone(), text };
    let mut blocks = Vec::new();
    let mut known = Vec::new();
    let groups = groups(trials);
    let is_allowed = |told: &FindingGroup| is_allowed_error(told.lead(), trials);
    let is_shown =
        |told: &&FindingGroup| verbose || is_open(told.lead()) || is_allowed(told) || (in_full && !told.is_note());
    for told in groups.iter().filter(is_shown) {
        if told.lead().finding.inherited == Some(Inherited::Base) {
            known.push(Block {
                rank: Rank::Detail,
                heading: folded("Faults that the base has already"),
                text: group(told, Diagnostic::of(told, trials, verbose)),
            });
            continue;
        }
        let rank = match (is_open(told.lead()), told.lead().finding.severity) {
            (true, Severity::Error) => Rank::Failure,
            (true, _) => Rank::Warning,
            (false, _) if is_allowed(told) => Rank::Failure,
            (false, _) => Rank::Detail,
        };
        blocks.push(block(rank, group(told, Diagnostic::of(told, trials, verbose))));
    }
    let faults = sections::faults(trials).into_iter().map(|list| (Rank::Failure, list));
    let background =
        sections::background(trials, verbose).into_iter().filter(|_| in_full).map(|list| (Rank::Detail, list));
    for (rank, list) in faults.chain(background) {
        blocks.extend(list.items.iter().map(|item| block(rank, format!("\n**{}:** {}\n", list.title, prose(item)))));
    }
    let notes = note_count(&groups).filter(|_| in_full && !verbose);
    blocks.extend(notes.map(|notes| block(Rank::Detail, format!("\n{notes}; see `--verbose`.\n"))));
    let mut drifts =
        drift_rows(trials).into_iter().map(|cells| cells.iter().map(|cell| name(cell)).collect::<Vec<_>>());
    if let Some(titles) = drifts.next().filter(|_| in_full) {
        blocks.push(block(Rank::Detail, format!("\n{}{}", header(titles), drifts.map(row).collect::<String>())));
    }
    blocks.extend(known);
    blocks
}

/// A diff that is folded under its title.
fn folded_diff(diff: &FieldDiff) -> Block {
    // No line starts with a backtick, so none can end the fence.
    let lines: String =
        diff.objects.iter().flat_map(|object| field_diff::lines(object, DIFF_LINES)).map(|line| line + "\n").collect();
    let text =
        format!("\n<details><summary>\n\n{}\n\n</summary>\n\n```diff\n{lines}```\n\n</details>\n", name(&diff.title));
    Block { rank: Rank::Detail, heading: "\n### Field diff\n".into(), text }
}

/// One fault, as a line and a list.
fn group(group: &FindingGroup, told: Diagnostic) -> String {
    let found = group.lead();
    let mut text = format!("\n**{} `{}`** {}\n\n", FindingStatus::of(found), found.finding.check, prose(told.headline));
    text += &format!("- **Where:** {}\n", plain(&told.place));
    text.extend(told.file.map(|file| format!("- **File:** {}\n", name(&file))));
    if let Some(excerpt) = told.excerpt {
        // A line of nothing but backticks would end the fence, and each has a mark or is more than that.
        let lines: String = excerpt.iter().map(|(mark, line)| format!("  {mark} {}\n", printable(line))).collect();
        text += &format!("  ```diff\n{lines}  ```\n");
    }
    for part in told.parts {
        let shown = match part.kind {
            PartKind::Prose => prose(&part.text),
            PartKind::Plain => plain(&part.text),
            PartKind::Output => format!("<code>{}</code>", plain(&part.text)),
        };
        text += &format!("- **{}:** {shown}\n", name(&part.label));
    }
    text
}
