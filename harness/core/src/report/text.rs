//! The report for a terminal.

use anstyle::{AnsiColor, Style};

use super::{
    Report, TrialReport,
    diagnostic::{Diagnostic, PartKind, note_count},
    field_diff::{self, FieldDiff, field_diffs},
    groups::{FindingGroup, FindingStatus, groups, is_allowed_error},
    limits,
    markup::spans,
    printable,
    sections::{self, Section},
    summary,
    tables::{self, paint, paint_verdict, painted_status},
};
use crate::judge::Verdict;

/// The column at which paragraphs are wrapped.
const WIDTH: usize = 100;
const BOLD: Style = Style::new().bold();

const CODE: Style = AnsiColor::Cyan.on_default();
const GUTTER: Style = AnsiColor::Blue.on_default().bold();

/// Stands for a space in code while a paragraph is wrapped.
const JOINER: &str = "\u{e000}";

/// A report of more lines than this repeats its verdict at the end, where a terminal shows it.
const SCREEN: usize = 50;

/// A scenario with more cells than this gets a row for each, not a column.
const COLUMNS: usize = 8;

/// How much a report for people tells.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions {
    /// Whether to tell notes, every object of a finding, the field diff and all that was simulated, in scenarios that passed too.
    pub verbose: bool,
}

impl Report {
    /// The report with terminal colours, for the caller to strip where they are not wanted.
    pub fn text(&self, TextOptions { verbose }: TextOptions) -> String {
        let verdict = format!("{}: {}", paint_verdict(self.verdict()), summary::totals(self));
        let mut page = Page::default();
        page.line(&verdict);
        summary::advice(self).iter().for_each(|sentence| page.prose("", "", sentence));
        page.gap();
        sections::notices(self).into_iter().for_each(|section| page.list(section));
        page.gap();
        let in_full = verbose || self.subjects().count() == 1;
        for trials in self.subjects() {
            let has_warning = |trial: &TrialReport| {
                trial.judged.findings.iter().any(|found| FindingStatus::of(found) == FindingStatus::Warning)
            };
            let wanted = |trial: &TrialReport| {
                trial.judged.verdict != Verdict::Pass || !trial.judged.unused.is_empty() || has_warning(trial)
            };
            let mut findings = trials.iter().flat_map(|trial| &trial.judged.findings);
            let has_allowed_error = findings.any(|found| is_allowed_error(found, trials));
            if in_full || has_allowed_error || trials.iter().any(wanted) {
                page.subject(trials, verbose);
            }
        }
        let differ = self.trials.iter().any(|trial| trial.judged.verdict != self.trials[0].judged.verdict);
        match (self.scenarios().count(), self.trials.len()) {
            (0 | 1, 0 | 1) => {}
            (1, _) if !differ && !verbose => {}
            (1, ..=COLUMNS) => page.0 += &tables::findings_by_cell(&self.trials, &groups(&self.trials), verbose),
            _ => page.0 += &tables::verdicts(self),
        }
        page.gap();
        let limits = if verbose { limits::limits(self) } else { limits::in_brief(self) };
        limits.into_iter().for_each(|section| page.list(section));
        if page.0.lines().count() > SCREEN {
            page.gap();
            page.line(&verdict);
        }
        format!("{}\n", page.0.trim_end())
    }
}

/// The text so far.
#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, line: &str) {
        self.0.push_str(line);
        self.0.push('\n');
    }

    /// Ends the paragraph with one blank line.
    fn gap(&mut self) {
        if !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// Adds a paragraph, indented by `first` on its first line and by `rest` on the others. Words stay whole, so that
    /// names and paths can be copied.
    fn wrap(&mut self, first: &str, rest: &str, text: &str) {
        let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.line(&textwrap::fill(text, options).replace(JOINER, " "));
    }

    /// Adds a paragraph of text that may be a user's.
    fn plain(&mut self, first: &str, rest: &str, text: &str) {
        self.wrap(first, rest, &printable(text));
    }

    /// Adds a paragraph of driftsim's own sentences. Code stays on one line, so that a command can be copied.
    fn prose(&mut self, first: &str, rest: &str, text: &str) {
        let piece = |(piece, is_code): (&str, bool)| match is_code {
            true => paint(CODE, format!("`{}`", piece.replace(' ', JOINER))),
            false => piece.into(),
        };
        self.wrap(first, rest, &spans(&printable(text)).into_iter().map(piece).collect::<String>());
    }

    /// Adds a titled list, on one line if it has one item.
    fn list(&mut self, Section { title, items, .. }: Section) {
        let title = paint(BOLD, format!("{title}:"));
        if let [only] = &items[..] {
            return self.prose(&format!("{title} "), "  ", only);
        }
        self.line(&title);
        items.iter().for_each(|item| self.prose("  - ", "    ", item));
    }

    /// Adds the findings and the effects of trials that are told together.
    fn subject(&mut self, trials: &[TrialReport], verbose: bool) {
        let title = paint(BOLD.underline(), printable(&sections::title(trials)));
        match trials.iter().all(|trial| trial.scenario == trials[0].scenario) {
            true => self.plain(&format!("{title} "), "  ", &format!("[{}]", sections::trial_names(trials, trials))),
            false => self.line(&title),
        }
        if let Some(description) = &trials[0].description {
            self.plain("", "", description.trim());
        }
        let groups = groups(trials);
        let has_failure = groups.iter().any(FindingGroup::fails);
        for group in groups.iter().filter(|group| verbose || !group.is_note()) {
            self.gap();
            let told = Diagnostic::of(group, trials, verbose);
            let is_aside = has_failure && !verbose && !group.fails() && group.lead().accepted.is_none();
            self.group(group, if is_aside { told.in_brief() } else { told });
            self.gap();
        }
        let lists = sections::faults(trials).into_iter().chain(sections::background(trials, verbose));
        lists.for_each(|section| self.list(section));
        if let Some(notes) = note_count(&groups).filter(|_| !verbose) {
            self.prose("", "  ", &format!("{notes}; see `--verbose`."));
        }
        self.0 += &tables::drifts(trials);
        self.gap();
        if verbose {
            field_diffs(trials).iter().for_each(|diff| self.diff(diff));
        }
    }

    /// Adds every changed field of some objects.
    fn diff(&mut self, diff: &FieldDiff) {
        self.line(&paint(BOLD, format!("Field diff of {}:", printable(&diff.title))));
        for line in diff.objects.iter().flat_map(|object| field_diff::lines(object, usize::MAX)) {
            self.line(&format!("  {}", paint(diff_style(line.chars().next().unwrap_or_default()), line)));
        }
        self.gap();
    }

    /// Adds one fault, in the layout of a compiler's error.
    fn group(&mut self, group: &FindingGroup, told: Diagnostic) {
        let found = group.lead();
        let check = paint(BOLD, format!("[{}]", found.finding.check));
        self.line(&format!("{} {check} {}", painted_status(found), paint(BOLD, printable(told.headline))));
        self.plain(&format!("  {} ", paint(GUTTER, "-->")), "      ", &told.place);
        if let Some(file) = &told.file {
            self.plain("      ", "      ", file);
        }
        for (mark, line) in told.excerpt.into_iter().flatten() {
            let style = diff_style(*mark);
            self.line(&format!("   {} {}", paint(GUTTER, "|"), paint(style, format!("{mark} {}", printable(line)))));
        }
        for part in told.parts {
            let label = format!("  {} ", paint(BOLD, format!("{}:", printable(&part.label))));
            match part.kind {
                PartKind::Prose => self.prose(&label, "    ", &part.text),
                PartKind::Plain | PartKind::Output => self.plain(&label, "    ", &part.text),
            }
        }
    }
}

/// The style of a line of a diff or an excerpt, by the mark at its start.
fn diff_style(mark: char) -> Style {
    match mark {
        '-' => AnsiColor::Red.on_default(),
        '+' => AnsiColor::Green.on_default(),
        '>' | '@' => BOLD,
        _ => Style::new(),
    }
}
