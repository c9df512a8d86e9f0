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
use driftsim_core::{
    chart_ref::ChartRef,
    judge::Verdict,
    scenario::{EngineKind, engines::HelmOptions},
};
use driftsim_host::sources::Released;
pub use formats::{json, markdown, text};

use super::{assess::Assessment, markup::code, route::FixRoute};

/// What the search came to in one matrix cell.
pub struct CellAnswer {
    pub(super) target: UpgradeTarget,
    /// The routes that were tried. The plain upgrade is the first.
    pub(super) tried: Vec<TriedRoute>,
    /// The index of the route with which the upgrade itself is free of faults.
    pub(super) found: Option<usize>,
    pub(super) limit: usize,
    pub(super) ending: Ending,
}

/// A route, the releases that it goes through, and what its trial has shown.
pub(super) struct TriedRoute {
    pub route: FixRoute,
    pub stops: Vec<Released>,
    pub assessment: Assessment,
}

/// Why a search has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Complete,
    Limit,
    Interrupted,
}

/// The upgrade that the steps are for.
pub(super) struct UpgradeTarget {
    pub name: String,
    /// The old version and the new one.
    pub versions: [String; 2],
    pub cell: String,
    /// The engine that makes the upgrade.
    pub engine: EngineKind,
    /// The moves of the platform, such as `Helm 3 to 4`.
    pub moves: Vec<String>,
    pub runs_pods: bool,
    pub release: String,
    pub namespace: String,
    /// The context of the cluster on whose copy the steps were tested.
    pub context: Option<String>,
    /// The flags of the `helm upgrade` that was tested.
    pub flags: HelmOptions,
    /// Whether the user gives the new version other values than the old one had.
    pub has_new_values: bool,
    /// The new chart.
    pub chart: ChartRef,
    pub chart_name: String,
    pub has_subcharts: bool,
    /// The `crds/` folders, by their paths in the chart.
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
    /// A script in which each command runs only if those before it have succeeded.
    fn shell(commands: Vec<String>) -> Self {
        Self { language: "sh", text: commands.join(" &&\n") }
    }
}

impl CellAnswer {
    /// A pass only if the route that was found passes every check.
    pub fn verdict(&self) -> Verdict {
        let is_doubted =
            self.ending == Ending::Interrupted || self.tried.iter().any(|tried| tried.assessment.doubt.is_some());
        match self.found {
            Some(found) if self.tried[found].assessment.passes() => Verdict::Pass,
            None if is_doubted => Verdict::Inconclusive,
            _ => Verdict::Fail,
        }
    }
}

/// A route in a few words.
pub(super) fn describe(route: &FixRoute, stops: &[Released]) -> String {
    let with_crds = if route.applies_crds_on_the_way { " with its CRDs" } else { "" };
    let stops = stops.iter().map(|stop| format!("Go through {}{with_crds}", code(&stop.version)));
    let parts: Vec<String> = stops.chain(route.candidates.iter().map(|candidate| candidate.summary.clone())).collect();
    let lower = |part: &String| part[..1].to_lowercase() + &part[1..];
    if parts.is_empty() { "the plain upgrade".into() } else { Vec::from_iter(parts.iter().map(lower)).join("; ") }
}
