use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{
    base, coverage,
    effect::{Effect, effects},
    merge, moves, new_hooks, released,
};
use crate::{
    checks::{CheckId, DriftReport, Finding, Severity, all_checks, drift_reports, shared::gist},
    history::{History, Step},
    object::ObjectPattern,
    recording::{Outcome, StepKind},
    scenario::Expect,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub deny_warnings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Accepted {
    Expected,
    Allowed,
}

/// A finding as reports show it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reported {
    #[serde(flatten)]
    pub finding: Finding,
    pub accepted: Option<Accepted>,
    /// The reason in the `allow` entry.
    pub reason: Option<String>,
    /// What other checks saw of the same cause.
    pub related: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Judged {
    pub verdict: Verdict,
    pub findings: Vec<Reported>,
    /// The `expect` entries that nothing met.
    pub missing: Vec<String>,
    /// The `allow` entries that nothing needed.
    pub unused: Vec<String>,
    /// Why the trial proves less than it should. A trial with any of these does not pass.
    pub inconclusive: Vec<String>,
    pub not_checked: Vec<String>,
    pub effects: Vec<Effect>,
    pub drifts: Vec<DriftReport>,
}

pub fn judge(history: &History, policy: Policy) -> Judged {
    let mut said = all_checks(history);
    said.findings.iter_mut().for_each(|finding| new_hooks::explain(history, finding));
    moves::attribute(history, &mut said.findings);
    let past_error = released::attribute(history, &mut said.findings);
    let base_error = base::attribute(history, &mut said.findings);
    let header = history.header;
    let findings: Vec<Reported> = merge::by_cause(said.findings)
        .into_iter()
        .map(|(finding, related)| {
            let allow = header.allow.iter().find(|entry| fits(&finding, entry.check, &entry.object, &entry.step));
            let expected = header.expect.iter().any(|entry| meets(&finding, entry));
            let accepted = if expected { Some(Accepted::Expected) } else { allow.map(|_| Accepted::Allowed) };
            Reported {
                accepted,
                reason: allow.filter(|_| !expected).map(|entry| entry.reason.clone()),
                finding,
                related,
            }
        })
        .collect();
    let mut inconclusive = history.flaws.clone();
    inconclusive.extend(said.unknown);
    inconclusive.extend(coverage::empty_releases(history));
    let mut not_checked = [said.not_checked, header.not_checked.clone(), coverage::not_checked(history)].concat();
    let fails_in_base =
        |step: &Step| step.outcome.failure().is_some() && header.known.iter().any(|it| it.step == step.name);
    let never_up = history.ran().filter(|step| step.kind == StepKind::Install && !step.released && fails_in_base(step));
    inconclusive
        .extend(never_up.map(|step| format!("step {} fails in the base too, so the chart never came up", step.name)));
    let mut baseline_failed = false;
    if let Some((failed, skipped)) = first_skip(history) {
        let accepted =
            |how| findings.iter().any(|found| found.finding.step == failed.name && found.accepted == Some(how));
        if accepted(Accepted::Expected) {
            not_checked.push(format!("{skipped}: skipped after step {} failed as expected", failed.name));
        } else if is_baseline(history, failed) {
            baseline_failed = true;
            inconclusive
                .push(format!("the baseline failed at step {}, so these steps were not run: {skipped}", failed.name));
        } else if fails_in_base(failed) {
            not_checked.push(format!("{skipped}: skipped after step {} failed, as it does in the base", failed.name));
        } else {
            inconclusive.push(format!("step {} failed, so these steps were not run: {skipped}", failed.name));
        }
    }
    // An error explains a cluster that does not come to rest. Without one, nobody knows how it would have ended.
    if findings.iter().all(|found| found.finding.severity != Severity::Error) {
        let first_known = history.ran().find(|step| base_error && header.known.iter().any(|it| it.step == step.name));
        let unexplained = (history.ran().filter(|step| !(past_error && step.runs_past_release)))
            .filter(|step| first_known.is_none_or(|known| step.index < known.index));
        let unsettled = unexplained.flat_map(|step| step.unsettled.iter().map(move |unsettled| (step, unsettled)));
        let in_base = history.steps.iter().filter(|step| base_error && step.released).flat_map(|step| &step.unsettled);
        // The state of a stuck workload is for its finding to explain.
        let unsettled = unsettled.filter(|(step, (object, state))| {
            let is_stuck = step.stuck.iter().any(|stuck| stuck.workload == **object);
            !in_base.clone().any(|(known, then)| known == object && (is_stuck || gist(then) == gist(state)))
        });
        let first_seen: BTreeMap<_, _> =
            unsettled.rev().map(|(step, (object, state))| (object, (step, state))).collect();
        inconclusive.extend(
            (first_seen.iter())
                .map(|(object, (step, state))| format!("{object} did not settle in step {}: {state}", step.name)),
        );
    }
    // The absence of a finding means something only if the trial had every chance to show it.
    let missing: Vec<String> = (header.expect.iter())
        .filter(|entry| !findings.iter().any(|found| meets(&found.finding, entry)))
        .map(describe)
        .collect();
    let unused = (header.allow.iter())
        .filter(|entry| !findings.iter().any(|found| fits(&found.finding, entry.check, &entry.object, &entry.step)))
        .map(|entry| name(entry.check, &entry.object, &entry.step))
        .collect();
    let faulty = findings.iter().any(|found| found.accepted.is_none() && found.finding.fails(policy.deny_warnings));
    let verdict = match (faulty && !baseline_failed, inconclusive.is_empty(), missing.is_empty()) {
        (true, _, _) | (false, true, false) => Verdict::Fail,
        (false, false, _) => Verdict::Inconclusive,
        (false, true, true) => Verdict::Pass,
    };
    not_checked.sort();
    not_checked.dedup();
    Judged {
        verdict,
        findings,
        missing,
        unused,
        inconclusive,
        not_checked,
        effects: effects(history),
        drifts: drift_reports(history),
    }
}

/// Whether `failed` only prepared the cluster for the first step that is under test, or else for the last install.
fn is_baseline(history: &History, failed: &Step) -> bool {
    let last_install = || history.steps.iter().rfind(|step| step.kind == StepKind::Install);
    let tested = history.steps.iter().find(|step| coverage::is_under_test(step)).or_else(last_install);
    failed.kind != StepKind::Wait && tested.is_some_and(|tested| tested.index > failed.index)
}

/// The step whose failure made the trial skip others, and their names.
fn first_skip<'a, 'r>(history: &'a History<'r>) -> Option<(&'a Step<'r>, String)> {
    let skipped: Vec<&Step> = history.steps.iter().filter(|step| *step.outcome == Outcome::Skipped).collect();
    let failed = history.steps[..skipped.first()?.index].iter().rfind(|step| step.outcome.failure().is_some())?;
    Some((failed, skipped.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(", ")))
}

fn fits(finding: &Finding, check: CheckId, object: &Option<ObjectPattern>, step: &Option<String>) -> bool {
    finding.check == check
        && object.as_ref().is_none_or(|pattern| pattern.matches(&finding.object))
        && step.as_ref().is_none_or(|step| *step == finding.step)
}

fn meets(finding: &Finding, entry: &Expect) -> bool {
    fits(finding, entry.check, &entry.object, &entry.step)
        && entry.severity.is_none_or(|severity| severity == finding.severity)
        && entry.message.iter().all(|piece| finding.message.contains(piece))
}

fn name(check: CheckId, object: &Option<ObjectPattern>, step: &Option<String>) -> String {
    let object = object.as_ref().map(|object| format!(" on {object}")).unwrap_or_default();
    let step = step.as_ref().map(|step| format!(" at step {step}")).unwrap_or_default();
    format!("{check}{object}{step}")
}

fn describe(entry: &Expect) -> String {
    let severity = entry.severity.map(|severity| format!(" of severity {severity}")).unwrap_or_default();
    let saying: String = entry.message.iter().map(|piece| format!(", saying \"{piece}\"")).collect();
    format!("{}{severity}{saying}", name(entry.check, &entry.object, &entry.step))
}
