use anstyle::{AnsiColor, Style};

use super::{
    Report, TrialReport, printable,
    stories::{Story, shared, stories},
    tables::{self, paint, standing},
};
use crate::{
    checks::Severity,
    judge::{Verdict, effect::Effect},
    object::ObjectKey,
};

const WIDTH: usize = 100;
const BOLD: Style = Style::new().bold();

/// A longer list of objects or cells ends in a count.
const LISTED: usize = 4;

/// A scenario with more cells than this gets a row for each, not a column.
const COLUMNS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions {
    /// Tell every finding in full, in scenarios that passed too.
    pub verbose: bool,
}

pub fn paint_verdict(verdict: Verdict) -> String {
    let colour = match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        Verdict::Inconclusive => AnsiColor::Yellow,
    };
    paint(colour.on_default().bold(), verdict)
}

impl Report {
    /// With terminal colours, for the caller to strip where they are not wanted.
    pub fn text(&self, options: TextOptions) -> String {
        let single = self.scenarios().count() == 1;
        let mut page = Page::default();
        for trials in self.scenarios() {
            let wanted = |trial: &TrialReport| trial.judged.verdict != Verdict::Pass || !trial.judged.unused.is_empty();
            if single || options.verbose || trials.iter().any(wanted) {
                page.scenario(trials, options);
            }
        }
        page.0 += &if single && (2..=COLUMNS).contains(&self.trials.len()) {
            tables::findings_by_cell(&self.trials, &stories(&self.trials))
        } else {
            tables::verdicts(self)
        };
        let [passed, failed, inconclusive] =
            [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive].map(|verdict| self.count(verdict));
        let not_run = if self.not_run.is_empty() { String::new() } else { format!(", {} not run", self.not_run.len()) };
        page.line(&format!(
            "{}: {passed} passed, {failed} failed, {inconclusive} inconclusive{not_run}",
            paint_verdict(self.verdict())
        ));
        page.limits(self, single || options.verbose);
        page.0
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, line: &str) {
        self.0.push_str(line);
        self.0.push('\n');
    }

    /// Wraps text that may be a user's. Words stay whole, so that names and paths can be copied.
    fn paragraph(&mut self, first: &str, rest: &str, text: &str) {
        let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
        self.line(&textwrap::fill(
            &printable(text),
            options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
        ));
    }

    fn list(&mut self, title: &str, items: Vec<String>) {
        if !items.is_empty() {
            self.line(&paint(BOLD, title));
            items.iter().for_each(|item| self.paragraph("  - ", "    ", item));
            self.line("");
        }
    }

    fn scenario(&mut self, trials: &[TrialReport], options: TextOptions) {
        self.line(&paint(BOLD.underline(), printable(&trials[0].scenario)));
        trials[0].description.iter().for_each(|description| self.paragraph("", "", description.trim()));
        self.line("");
        // Notes are many and alike, such as one for each kept CRD: the first of a check speaks for the rest.
        let (notes, others): (Vec<_>, Vec<_>) = stories(trials)
            .into_iter()
            .partition(|story| story.lead().finding.severity == Severity::Note && !options.verbose);
        others.iter().for_each(|story| self.story(story, trials.len() > 1));
        for alike in notes.chunk_by(|a, b| a.lead().finding.check == b.lead().finding.check) {
            self.story(&alike[0], trials.len() > 1);
            if alike.len() > 1 {
                let objects =
                    short_list(alike[1..].iter().map(|story| story.lead().finding.object.to_string()).collect());
                self.paragraph("  ", "  ", &format!("The check has notes on {objects} too; --verbose shows them."));
                self.line("");
            }
        }
        self.list("Expected, but not found", by_cell(trials, |trial| trial.judged.missing.clone()));
        self.list("Inconclusive", by_cell(trials, |trial| trial.judged.inconclusive.clone()));
        self.list("Unused `allow` entries", by_cell(trials, |trial| trial.judged.unused.clone()));
        self.list("Effect", by_cell(trials, |trial| trial.judged.effects.iter().map(effect).collect()));
        self.list("Remarks", by_cell(trials, |trial| trial.remarks.clone()));
        self.0 += &tables::drifts(trials);
    }

    fn story(&mut self, story: &Story, name_cells: bool) {
        let found = story.lead();
        let finding = &found.finding;
        let namespace = finding.object.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let place = printable(&format!("{}{namespace}, at step {}", finding.object, finding.step));
        self.line(&format!("{} {} {place}", standing(found), paint(BOLD, format!("[{}]", finding.check))));
        self.paragraph("  ", "  ", &finding.message);
        let cells =
            name_cells.then(|| story.0.iter().map(|(trial, _)| trial.cell.as_str()).collect::<Vec<_>>().join("; "));
        let related = found.related.iter().map(|other| format!("{} on {}", other.check, other.object)).collect();
        let related = Some(short_list(related)).filter(|list| !list.is_empty());
        let details = [
            ("Template", &finding.template),
            ("Remedy", &finding.remedy),
            ("Also seen as", &related),
            ("Allowed", &found.reason),
            ("Under", &cells),
        ];
        for (label, text) in details {
            text.iter().for_each(|text| self.paragraph(&format!("  {label}: "), "    ", text));
        }
        self.line("");
    }

    fn limits(&mut self, report: &Report, in_full: bool) {
        let lines = |lines: fn(&TrialReport) -> Vec<String>| {
            shared(&report.trials, lines).into_iter().map(|(line, _)| line).collect::<Vec<_>>()
        };
        self.line("");
        self.list(
            "Not run",
            report.not_run.iter().map(|entry| format!("{}: {}", entry.scenario, entry.reason)).collect(),
        );
        let mut programs =
            lines(|trial| trial.programs.iter().map(|(name, version)| format!("{name} {version}")).collect());
        programs.sort();
        self.list("Real programs", (!programs.is_empty()).then(|| programs.join(", ")).into_iter().collect());
        self.list(
            "Simulated",
            lines(|trial| trial.simulations.iter().map(|part| format!("{}: {}", part.name, part.detail)).collect()),
        );
        let mut unchecked = lines(|trial| trial.judged.not_checked.clone());
        if !in_full && unchecked.len() > LISTED {
            let more = unchecked.split_off(LISTED).len();
            unchecked.push(format!("{more} more, which --verbose shows"));
        }
        unchecked.push("whatever the chart's containers do: no image is pulled or run".into());
        self.list("Not checked", unchecked);
        self.0.pop();
    }
}

/// Each line once, with the cells that it holds for unless that is all of them.
fn by_cell(trials: &[TrialReport], lines: impl Fn(&TrialReport) -> Vec<String>) -> Vec<String> {
    let label = |(line, some): (String, Vec<&TrialReport>)| match some.len() == trials.len() {
        true => line,
        false => format!("[{}] {line}", some.iter().map(|trial| trial.cell.as_str()).collect::<Vec<_>>().join("; ")),
    };
    shared(trials, lines).into_iter().map(label).collect()
}

fn short_list(mut items: Vec<String>) -> String {
    if items.len() > LISTED + 1 {
        let more = items.split_off(LISTED).len();
        return format!("{} and {more} more", items.join(", "));
    }
    items.join(", ")
}

fn effect(effect: &Effect) -> String {
    let groups: [(&str, &[ObjectKey]); 5] = [
        ("created", &effect.created),
        ("deleted", &effect.deleted),
        ("recreated", &effect.recreated),
        ("restarted", &effect.restarted),
        ("changed", &effect.changed),
    ];
    let named = groups.into_iter().filter(|(_, keys)| !keys.is_empty());
    let mut parts: Vec<String> = named
        .map(|(verb, keys)| format!("{verb} {}", short_list(keys.iter().map(ToString::to_string).collect())))
        .collect();
    parts.extend((effect.relabelled > 0).then(|| format!("{} with new version labels only", effect.relabelled)));
    format!("{}: {}", effect.step, if parts.is_empty() { "no change".into() } else { parts.join("; ") })
}
