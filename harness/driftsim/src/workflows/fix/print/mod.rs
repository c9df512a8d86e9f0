//! A search's answer as text, as Markdown and as JSON.
//!
//! Sentences hold the user's and the chart's words only in code spans, so they serve both formats as they are.

mod chart;
mod formats;
mod instructions;
mod kubectl;
#[cfg(test)]
mod tests;
mod upgrade;

use std::collections::BTreeSet;

pub(super) use chart::crd_folders;
use driftsim_core::{chart_ref::ChartRef, judge::Verdict, scenario::EngineKind};
use driftsim_host::sources::Released;
pub use formats::{json, markdown, text};

use super::{assess::Assessment, markup::code, route::FixRoute};

/// What the search came to in one matrix cell.
pub struct CellAnswer {
    pub(super) target: UpgradeTarget,
    /// Each with the releases that it goes through. The plain upgrade is the first.
    pub(super) tried: Vec<(FixRoute, Vec<Released>, Assessment)>,
    /// The route with which the upgrade itself is free of faults.
    pub(super) found: Option<usize>,
    pub(super) limit: usize,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Complete,
    Limit,
    Interrupted,
}

/// The upgrade that the steps are for.
pub(super) struct UpgradeTarget {
    pub name: String,
    pub versions: [String; 2],
    pub cell: String,
    /// The one that makes the upgrade.
    pub engine: EngineKind,
    /// Those of the platform, such as `Helm 3 to 4`.
    pub moves: Vec<String>,
    pub runs_pods: bool,
    pub release: String,
    pub namespace: String,
    /// The new one.
    pub chart: ChartRef,
    pub chart_name: String,
    pub has_subcharts: bool,
    /// By their paths in the chart.
    pub crd_folders: BTreeSet<String>,
    /// The old versions for which driftsim.yaml should hold the steps.
    pub range: Option<String>,
    /// Where the config has notes that every trial took.
    pub given_notes: Vec<String>,
}

/// Something to paste.
#[derive(Debug, serde::Serialize)]
struct Snippet {
    /// `sh`, `yaml` or `hcl`.
    language: &'static str,
    text: String,
}

impl Snippet {
    /// A command runs only if those before it have succeeded.
    fn shell(commands: Vec<String>) -> Self {
        Self { language: "sh", text: commands.join(" &&\n") }
    }
}

impl CellAnswer {
    pub fn verdict(&self) -> Verdict {
        let is_doubted =
            self.ending == Ending::Interrupted || self.tried.iter().any(|(.., assessment)| assessment.doubt.is_some());
        match self.found {
            Some(found) if self.tried[found].2.passes() => Verdict::Pass,
            None if is_doubted => Verdict::Inconclusive,
            _ => Verdict::Fail,
        }
    }
}

/// A route in a few words.
pub(super) fn describe(route: &FixRoute, stops: &[Released]) -> String {
    let stops = stops.iter().map(|stop| format!("Go through {}", code(&stop.version)));
    let parts: Vec<String> = stops.chain(route.candidates.iter().map(|candidate| candidate.summary.clone())).collect();
    let lower = |part: &String| part[..1].to_lowercase() + &part[1..];
    if parts.is_empty() { "the plain upgrade".into() } else { Vec::from_iter(parts.iter().map(lower)).join("; ") }
}
