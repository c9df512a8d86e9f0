//! `path`: an upgrade route without errors.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::{
    checks::Finding,
    judge::{Verdict, Wording, is_new},
    recording::StepRole,
    report::{StepOutcome, StepReport},
};
use serde_json::json;

use super::{
    session::{SearchAnswer, SearchAttempt, SearchOptions, Searched, VersionSearch},
    stops::{RouteSearchEnd, RouteTrial, find_route},
};
use crate::runner::Runner;

/// The two ends that `path` is given.
#[derive(Debug)]
pub struct PathSearch {
    /// The chart at the version that you run. FOLDER@VERSION is one of a folder's git tags.
    pub from: String,
    /// The version that you want: @VERSION, or a whole chart.
    pub to: String,
}

/// The errors of one route's trials.
#[derive(Default)]
struct RouteErrors {
    /// The errors that the first version has before any upgrade.
    inherited: Vec<String>,
    /// The errors of the upgrades, each after the number of its hop.
    of_hops: BTreeSet<(usize, String)>,
}

impl PathSearch {
    /// Tries routes until one has no errors.
    pub fn run<'a>(&self, runner: &'a Runner, search: &'a SearchOptions) -> Result<Searched<'a>> {
        let mut session = VersionSearch::start(runner, search, &self.from, Some(&self.to))?;
        let span = session.versions.span.clone();
        let mut results = Vec::new();
        let mut entries = Vec::new();
        let mut inherited = BTreeSet::new();
        let mut is_doubted = false;
        let end = find_route(&Vec::from_iter(span.iter().map(|released| &released.version)), |stops| {
            if !session.goes_on() {
                return Ok(RouteTrial::NotRun);
            }
            let route: Vec<_> = [&[0], stops, &[span.len() - 1]].concat().iter().map(|at| span[*at].clone()).collect();
            let versions: Vec<String> = route.iter().map(|released| released.version.to_string()).collect();
            session.attempt(&route, false)?;
            let attempt = &session.attempts[results.len()];
            let errors = RouteErrors::of(&session, attempt);
            inherited.extend(errors.inherited);
            let (word, result, trial) = match (errors.of_hops.first(), attempt.doubt()) {
                (None, None) => ("clean", "no error".into(), RouteTrial::Works(versions.clone())),
                (Some((hop, error)), _) => {
                    let trial = if *hop > stops.len() { RouteTrial::FailsAtLastHop } else { RouteTrial::FailsEarlier };
                    ("errors", format!("{error}, on the way to {}", versions[*hop]), trial)
                }
                (None, Some(doubt)) => {
                    is_doubted = true;
                    // Every route starts with the install of the direct one.
                    let may_go_on = !stops.is_empty() || has_installed(attempt);
                    let trial = if may_go_on { RouteTrial::FailsAtLastHop } else { RouteTrial::FailsEarlier };
                    ("inconclusive", format!("inconclusive: {doubt}"), trial)
                }
            };
            entries.push(json!({"route": versions, "result": word, "detail": result}));
            results.push(result);
            Ok(trial)
        })?;
        let ends = format!("from {} to {}", span[0].version, span[span.len() - 1].version);
        let (verdict, sentence) = match &end {
            RouteSearchEnd::Found(route) => (Verdict::Pass, format!("A route without errors: {}", route.join(" → "))),
            RouteSearchEnd::CutShort => {
                (Verdict::Inconclusive, format!("No route {ends} yet. {}", session.why_stopped()))
            }
            RouteSearchEnd::Exhausted if is_doubted => {
                (Verdict::Inconclusive, format!("No route {ends} was found, but not all could be judged."))
            }
            RouteSearchEnd::Exhausted => (Verdict::Fail, format!("Every route {ends} has errors.")),
        };
        let found = if let RouteSearchEnd::Found(route) = end { Some(route) } else { None };
        let inherited = Vec::from_iter(inherited);
        let mut sentences = vec![sentence];
        if !inherited.is_empty() {
            let first = &span[0].version;
            sentences.push(format!("Not counted, as {first} has them before any upgrade: {}.", inherited.join(", ")));
        }
        // Without a route, the direct upgrade tells best what is wrong.
        let decisive = results.len().checked_sub(1).map(|last| if found.is_some() { last } else { 0 });
        let json = ("path", json!({"route": found, "tried": entries, "inherited": inherited}));
        Ok(session.finish(SearchAnswer { verdict, sentences, results, decisive, json }))
    }
}

impl RouteErrors {
    /// Whoever runs the first version has its faults already, so those do not count against a hop.
    fn of(session: &VersionSearch, attempt: &SearchAttempt) -> Self {
        let name = |finding: &Finding| format!("{} on {}", finding.check, finding.object);
        let mut errors = Self::default();
        for report in attempt.conclusive_reports() {
            let failing = report.judged.findings.iter().filter(|found| session.fails(found));
            let (before, during): (Vec<&Finding>, Vec<&Finding>) =
                failing.map(|found| &found.finding).partition(|finding| hop_of(&report.steps, finding) == 0);
            let new = during.into_iter().filter(|finding| is_new(finding, before.iter().copied(), Wording::Comparable));
            errors.of_hops.extend(new.map(|finding| (hop_of(&report.steps, finding), name(finding))));
            errors.inherited.extend(before.into_iter().map(name));
        }
        errors
    }
}

/// How many upgrades the route has made by the finding's step. The repeated delivery belongs to the last of them.
fn hop_of(steps: &[StepReport], finding: &Finding) -> usize {
    steps[..=finding.step_index].iter().filter(|step| matches!(step.role, StepRole::Hop | StepRole::Change)).count()
}

/// Whether the first version came up in every cell.
fn has_installed(attempt: &SearchAttempt) -> bool {
    let is_installed = |step: &StepReport| step.role == StepRole::Baseline && step.outcome == StepOutcome::Succeeded;
    attempt.reports.iter().all(|report| report.steps.iter().any(is_installed))
}
