//! `bisect`: the version in which a finding appears or disappears.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::{
    checks::CheckId,
    judge::{Reported, Verdict},
    object::ObjectPattern,
};
use serde_json::{Value, json};

use super::{
    halving::{self, Observation},
    session::{SearchAnswer, SearchAttempt, SearchOptions, Searched, VersionSearch},
};
use crate::runner::Runner;

/// What the command line says to `bisect`.
#[derive(Debug)]
pub struct Bisect {
    /// The chart at its lowest version. Without @VERSION, its first release; a folder stands for its git tags.
    pub from: String,
    /// The highest version: @VERSION, or a whole chart.
    pub to: Option<String>,
    /// Only findings of this check, of any severity.
    pub check: Option<CheckId>,
    /// Only findings on this object, such as Deployment/web.
    pub object: Option<ObjectPattern>,
    /// Upgrade to each version from this one.
    pub baseline: Option<String>,
    /// Install each version by itself, with no upgrade.
    pub alone: bool,
}

impl Bisect {
    /// Tries versions until it is known where the finding comes or goes.
    pub fn run<'a>(&self, runner: &'a Runner, search: &'a SearchOptions) -> Result<Searched<'a>> {
        let mut session = VersionSearch::start(runner, search, &self.from, self.to.as_deref())?;
        let given = self.baseline.as_deref().map(|version| session.versions.find(version.trim_start_matches('@')));
        let mut baseline = given.transpose()?;
        let mut chosen = self.alone || self.baseline.is_some();
        let mut seen = vec![Observation::Untried; session.versions.span.len()];
        // For each attempt, its version and the findings that count.
        let mut tried: Vec<(usize, BTreeSet<String>)> = Vec::new();
        while let Some(index) = halving::next(&seen).filter(|_| session.goes_on()) {
            let own = session.versions.span[index].clone();
            let first = baseline.clone().filter(|baseline| baseline.version != own.version);
            session.attempt(&first.into_iter().chain([own.clone()]).collect::<Vec<_>>(), true)?;
            let attempt = &session.attempts[tried.len()];
            let findings = self.findings(attempt, self.check, |found| session.fails(found));
            seen[index] = match (findings.is_empty(), attempt.doubt()) {
                (false, _) => Observation::Present,
                (true, None) => Observation::Absent,
                (true, Some(_)) => Observation::Inconclusive,
            };
            // A baseline that has the finding would bring it into every trial.
            if !chosen && seen[index] != Observation::Inconclusive {
                baseline = (seen[index] == Observation::Absent).then_some(own);
                chosen = true;
            }
            tried.push((index, findings));
        }
        let answer = answer(&session, &seen, &tried, baseline.map(|baseline| baseline.version.to_string()));
        Ok(session.finish(answer))
    }

    /// The attempt's findings that the search is about, each as a phrase. Without a `check`, only those count that
    /// `fails` picks.
    fn findings(
        &self,
        attempt: &SearchAttempt,
        check: Option<CheckId>,
        fails: impl Fn(&Reported) -> bool,
    ) -> BTreeSet<String> {
        let counted = attempt
            .conclusive_reports()
            .flat_map(|report| &report.judged.findings)
            .filter(|found| check.is_some() || fails(found));
        // One cause is told as one finding, which may be another check's.
        let views = counted.flat_map(|found| std::iter::once(&found.finding).chain(&found.related).take(self.views()));
        views
            .filter(|finding| check.is_none_or(|check| check == finding.check))
            .filter(|finding| self.object.as_ref().is_none_or(|pattern| pattern.matches(&finding.object)))
            .map(|finding| format!("{} on {}", finding.check, finding.object))
            .collect()
    }

    /// How many checks' views of one cause count: all if the user asks for a check or an object, and else only the
    /// leading one.
    fn views(&self) -> usize {
        if self.check.is_some() || self.object.is_some() { usize::MAX } else { 1 }
    }
}

/// Puts what the search has seen into sentences and JSON.
fn answer(
    session: &VersionSearch,
    seen: &[Observation],
    tried: &[(usize, BTreeSet<String>)],
    baseline: Option<String>,
) -> SearchAnswer {
    let version = |index: usize| session.versions.version(index).to_string();
    let attempt_of = |index: usize| tried.iter().position(|(own, _)| *own == index).unwrap_or_default();
    let listed = |findings: &BTreeSet<String>| findings.iter().cloned().collect::<Vec<_>>().join(", ");
    let changes = halving::changes(seen);
    let mut sentences = Vec::new();
    let mut entries = Vec::new();
    let faulty = |(low, high): (usize, usize)| attempt_of(if seen[high] == Observation::Present { high } else { low });
    for (low, high) in changes.iter().copied() {
        let change = if seen[high] == Observation::Present { "appears" } else { "disappears" };
        let findings = &tried[faulty((low, high))].1;
        let candidates = (low + 1..=high).map(version).collect::<Vec<_>>();
        sentences.push(match &*candidates {
            [only] => format!("{} {change} in {only}, after {}.", listed(findings), version(low)),
            _ => {
                format!("{} {change} in one of {}; no trial could tell which.", listed(findings), candidates.join(", "))
            }
        });
        entries.push(json!({
            "change": change, "version": (high == low + 1).then(|| version(high)), "previous": version(low),
            "candidates": candidates, "findings": findings,
        }));
    }
    let all = |state: Observation| seen.iter().all(|one| *one == state);
    let verdict = match &*changes {
        [] if all(Observation::Absent) || all(Observation::Present) => Verdict::Fail,
        [_, ..] if changes.iter().all(|(low, high)| low + 1 == *high) => Verdict::Pass,
        _ => Verdict::Inconclusive,
    };
    if changes.is_empty() {
        let which = if verdict == Verdict::Fail { "" } else { " that could be judged" };
        sentences.push(match (seen.contains(&Observation::Present), seen.contains(&Observation::Absent)) {
            (true, _) => format!("Every version{which} has such a finding. --check and --object choose one finding."),
            (_, true) => format!("No version{which} has such a finding."),
            _ => "No version could be judged.".into(),
        });
    }
    sentences.extend(halving::next(seen).map(|_| session.why_stopped()));
    let result = |(attempt, (index, findings)): (&SearchAttempt, &(usize, _))| match seen[*index] {
        Observation::Present => listed(findings),
        Observation::Absent => "absent".into(),
        _ => format!("inconclusive: {}", attempt.doubt().unwrap_or_default()),
    };
    let states = seen
        .iter()
        .enumerate()
        .map(|(index, seen)| json!({"version": version(index), "finding": format!("{seen:?}").to_lowercase()}));
    let found: Value = json!({"baseline": baseline, "changes": entries, "versions": states.collect::<Vec<_>>()});
    SearchAnswer {
        verdict,
        sentences,
        results: session.attempts.iter().zip(tried).map(result).collect(),
        decisive: changes.first().copied().map(faulty),
        json: ("bisect", found),
    }
}
