//! One page that needs no other file, no network and no script.

mod subject;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    Report, TextOptions, TrialReport,
    limits::limits,
    markup::spans,
    matrix::{self, GridOutcome},
    printable,
    sections::{self, Section},
    summary,
};
use crate::judge::Verdict;

/// The page's Content Security Policy. It is a second guard behind the escaping: the browser runs and loads nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

impl Report {
    /// The report as one HTML page.
    pub fn html(&self, TextOptions { verbose }: TextOptions) -> String {
        let verdict = self.verdict();
        let subjects = matrix::worst_first(self.subjects());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "driftsim: " (verdict) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        h1 { "driftsim " (badge(verdict)) }
                        p { (summary::totals(self)) }
                    }
                    @for sentence in summary::advice(self) { p.advice { (prose(&sentence)) } }
                    @for section in sections::notices(self) { section { h2 { (section.title) } (items(&section)) } }
                    @if self.trials.len() > 1 { (grid(self, &subjects)) }
                    @for (number, trials) in subjects.iter().enumerate() { (subject::subject(number, trials, subjects.len() == 1, verbose)) }
                    footer {
                        @for section in limits(self) { h2 { (section.title) } (items(&section)) }
                    }
                }
            }
        };
        page.into_string() + "\n"
    }
}

fn badge(verdict: Verdict) -> Markup {
    html! { span class={ "badge " (verdict) } { (verdict) } }
}

/// Escapes driftsim's own sentences, and marks up what backticks enclose as code.
fn prose(text: &str) -> Markup {
    html! { @for (piece, is_code) in spans(&printable(text)) { @if is_code { code { (piece) } } @else { (piece) } } }
}

fn items(section: &Section) -> Markup {
    html! { ul { @for item in &section.items { li { (prose(item)) } } } }
}

/// The table of scenarios and engines, whose cells link to the `subjects`.
fn grid(report: &Report, subjects: &[&[TrialReport]]) -> Markup {
    let subject_of = |trial| subjects.iter().position(|own| own.as_ptr_range().contains(&trial)).unwrap_or_default();
    let engines = matrix::engines(report);
    html! {
        @if !engines.is_empty() {
            div.scroll { table.matrix {
                thead { tr { th { "Scenario" } @for engine in &engines { th { (engine.title()) } } } }
                tbody { @for trials in matrix::worst_first(report.scenarios()) {
                    @let number = subject_of(trials.as_ptr());
                    tr {
                        th { a href={ "#s" (number) } { (printable(&trials[0].scenario)) } }
                        @for engine in &engines {
                            td { @for own in matrix::outcomes(trials, *engine) { (outcome(number, &own)) } }
                        }
                    }
                } }
            } }
        }
    }
}

/// One outcome in the grid, as a link to the subject with the number `scenario`.
fn outcome(scenario: usize, outcome: &GridOutcome) -> Markup {
    html! {
        a class={ "outcome " (outcome.verdict) } href={ "#s" (scenario) } {
            b { (outcome.verdict) } " " small { (printable(&outcome.variants())) }
            @for (check, status) in &outcome.checks { span { (check) " " small { (status) } } }
            @if outcome.lacks_expected { span { "an expected finding is missing" } }
        }
    }
}
