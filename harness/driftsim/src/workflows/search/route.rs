//! `path`: an upgrade route without errors.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::judge::{Reported, Verdict};
use serde_json::json;

use super::{
    session::{SearchAnswer, SearchOptions, Searched, VersionSearch, step_name},
    stops::Routes,
};
use crate::runner::Runner;

#[derive(Debug)]
pub struct PathSearch {
    /// The chart at the version that you run. FOLDER@VERSION is one of a folder's git tags.
    pub from: String,
    /// The version that you want: @VERSION, or a whole chart.
    pub to: String,
}

impl PathSearch {
    pub fn run<'a>(&self, runner: &'a Runner, search: &'a SearchOptions) -> Result<Searched<'a>> {
        let mut session = VersionSearch::start(runner, search, &self.from, Some(&self.to))?;
        let span = session.versions.span.clone();
        let mut routes = Routes::new(&span.iter().map(|one| one.version.clone()).collect::<Vec<_>>());
        let mut results = Vec::new();
        let mut entries = Vec::new();
        let mut inherited = BTreeSet::new();
        let mut found = None;
        let mut doubted = false;
        while found.is_none()
            && session.goes_on()
            && let Some(stops) = routes.next()
        {
            let whole = [&[0], &stops[..], &[span.len() - 1]].concat();
            let route: Vec<_> = whole.iter().map(|index| span[*index].clone()).collect();
            session.attempt(&route, false)?;
            let attempt = &session.attempts[results.len()];
            let hop = |found: &Reported| match found.finding.step.as_str() {
                "repeat" => Some(route.len() - 1),
                step => (1..route.len()).find(|index| step_name(&route, *index) == step),
            };
            let told = |found: &Reported| format!("{} on {}", found.finding.check, found.finding.object);
            let errors = || attempt.findings().filter(|found| session.fails(found));
            // Whoever runs the first version has its faults already.
            inherited.extend(errors().filter(|found| hop(found).is_none()).map(told));
            let first = errors().filter_map(|found| Some((hop(found)?, told(found)))).min();
            let versions: Vec<String> = route.iter().map(|one| one.version.to_string()).collect();
            let (word, result) = match (&first, attempt.doubt()) {
                (Some((hop, told)), _) => ("errors", format!("{told}, on the way to {}", versions[*hop])),
                (None, Some(doubt)) => ("inconclusive", format!("inconclusive: {doubt}")),
                (None, None) => ("clean", "no error".into()),
            };
            let installed = attempt
                .reports
                .iter()
                .all(|report| report.steps.iter().any(|step| step.name == "install" && step.outcome == "succeeded"));
            doubted |= word == "inconclusive";
            match first {
                None if word == "clean" => found = Some(versions.clone()),
                // Every route starts with this install.
                None if !installed && stops.is_empty() => {}
                Some((hop, _)) if hop < route.len() - 1 => {}
                _ => routes.extend(&stops),
            }
            entries.push(json!({"route": versions, "result": word, "detail": result}));
            results.push(result);
        }
        let ends = format!("from {} to {}", span[0].version, span[span.len() - 1].version);
        let (verdict, sentence) = match &found {
            Some(route) => (Verdict::Pass, format!("A route without errors: {}", route.join(" → "))),
            None if !routes.is_empty() => {
                (Verdict::Inconclusive, format!("No route {ends} yet. {}", session.why_stopped()))
            }
            None if doubted => {
                (Verdict::Inconclusive, format!("No route {ends} was found, but not all could be judged."))
            }
            None => (Verdict::Fail, format!("Every route {ends} has errors.")),
        };
        let inherited: Vec<String> = inherited.into_iter().collect();
        let own = format!("Not counted, as {} has them before any upgrade: {}.", span[0].version, inherited.join(", "));
        let sentences = [sentence].into_iter().chain((!inherited.is_empty()).then_some(own)).collect();
        // Without a route, the direct upgrade tells best what is wrong.
        let decisive = results.len().checked_sub(1).map(|last| if found.is_some() { last } else { 0 });
        let json = ("path", json!({"route": found, "tried": entries, "inherited": inherited}));
        Ok(session.finish(SearchAnswer { verdict, sentences, results, decisive, json }))
    }
}
