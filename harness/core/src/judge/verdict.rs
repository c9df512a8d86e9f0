//! The verdict on one trial: its findings, what accepts them, and why it may prove too little.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{
    attribution::{InheritedFaults, attribute, faults_of_repository_base},
    comparison::{Wording, is_new},
    containers, controls, copied, coverage,
    effect::{Effect, effects},
    merge, new_hooks,
};
use crate::{
    checks::{
        CheckId, DriftReport, Finding, ManualChange, Severity, all_checks, drift_reports, manual_changes, shared::gist,
    },
    history::{History, Step},
    object::ObjectPattern,
    recording::{ControlPurpose, Outcome, StepKind},
    scenario::Expect,
};

/// How strictly findings are judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// Whether a warning fails a trial as an error does.
    pub deny_warnings: bool,
}

/// What a trial, or a whole run, comes to.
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

/// Why a finding does not fail its trial.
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

/// All that the judge says of one trial.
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
    /// What had been changed by hand on a copied cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub manual_changes: Vec<ManualChange>,
    /// The containers that an upgrade changes and that did not run, each as its workload and its name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub containers_not_run: Vec<String>,
}

/// Runs every check on a trial, compares the findings with those of its control trials, and gives the verdict.
pub fn judge(history: &History, policy: Policy) -> Judged {
    let header = history.header;
    let mut checked = all_checks(history);
    copied::excuse_old_faults(history, &mut checked.findings);
    copied::note_gaps(history, &mut checked);
    let mut findings = checked.findings.clone();
    for finding in &mut findings {
        new_hooks::explain(history, finding);
        containers::compare_with_fresh_install(history, finding);
    }
    let inherited = attribute(history, &checked.findings, &mut findings);
    let findings = with_acceptance(history, findings);

    let mut inconclusive = history.flaws.clone();
    inconclusive.extend(unconfirmed_failure(history, policy));
    inconclusive.extend(checked.unknown);
    let mut not_checked = [checked.not_checked, header.not_checked.clone(), coverage::not_checked(history)].concat();
    not_checked.extend(controls::not_checked(header));
    let empty_releases = coverage::empty_releases(history);
    if empty_releases.is_empty() || !coverage::has_objects_with_other_values(history) {
        inconclusive.extend(empty_releases);
    } else {
        not_checked.push(format!("anything in {}: with these values the chart has no object", header.scenario));
    }
    let fails_in_base =
        |step: &Step| step.outcome.failure().is_some() && inherited.target_branch_steps.contains(&step.name);
    for step in history.ran().filter(|step| step.kind == StepKind::Install && !step.released && fails_in_base(step)) {
        inconclusive.push(format!("step {} fails in the base too, so the chart never came up", step.name));
    }
    let mut baseline_failed = false;
    if let Some((failed, skipped)) = first_skip(history) {
        let name = &failed.name;
        if findings.iter().any(|found| found.finding.step == *name && found.accepted == Some(Accepted::Expected)) {
            not_checked.push(format!("{skipped}: skipped after step {name} failed as expected"));
        } else if is_baseline(history, failed) {
            baseline_failed = true;
            inconclusive.push(format!("the baseline failed at step {name}, so these steps were not run: {skipped}"));
        } else if fails_in_base(failed) {
            not_checked.push(format!("{skipped}: skipped after step {name} failed, as it does in the base"));
        } else {
            inconclusive.push(format!("step {name} failed, so these steps were not run: {skipped}"));
        }
    }
    // An error explains a cluster that does not come to rest. Without one, nobody knows how it would have ended.
    if findings.iter().all(|found| found.finding.severity != Severity::Error) {
        inconclusive.extend(unsettled_objects(history, &inherited));
    }
    not_checked.sort();
    not_checked.dedup();

    let missing: Vec<String> = (header.expect.iter())
        .filter(|entry| !findings.iter().any(|found| meets(&found.finding, entry)))
        .map(describe)
        .collect();
    let unused = (header.allow.iter())
        .filter(|entry| !findings.iter().any(|found| fits(&found.finding, entry.check, &entry.object, &entry.step)))
        .map(|entry| name(entry.check, &entry.object, &entry.step))
        .collect();
    let is_faulty = findings.iter().any(|found| found.accepted.is_none() && found.finding.fails(policy.deny_warnings));
    let verdict = if is_faulty && !baseline_failed {
        Verdict::Fail
    } else if !inconclusive.is_empty() {
        // The absence of an expected finding means something only if the trial had every chance to show it.
        Verdict::Inconclusive
    } else if missing.is_empty() {
        Verdict::Pass
    } else {
        Verdict::Fail
    };
    let effects = effects(history);
    let drifts = drift_reports(history);
    let manual_changes = manual_changes(history);
    let containers_not_run = containers::not_run(history);
    Judged {
        verdict,
        findings,
        missing,
        unused,
        inconclusive,
        not_checked,
        effects,
        drifts,
        manual_changes,
        containers_not_run,
    }
}

/// Tells each cause once, and says of each finding whether the scenario expects or allows it. On an empty cluster,
/// a fault that the repository's base has too is allowed.
fn with_acceptance(history: &History, findings: Vec<Finding>) -> Vec<Reported> {
    let header = history.header;
    let in_base = faults_of_repository_base(history);
    let report = |(finding, related): (Finding, Vec<Finding>)| {
        if header.expect.iter().any(|entry| meets(&finding, entry)) {
            return Reported { finding, accepted: Some(Accepted::Expected), reason: None, related };
        }
        let reason = match header.allow.iter().find(|entry| fits(&finding, entry.check, &entry.object, &entry.step)) {
            Some(entry) => Some(entry.reason.clone()),
            None if is_new(&finding, &in_base, Wording::Comparable) => None,
            None => Some("the base has this fault already".into()),
        };
        Reported { finding, accepted: reason.is_some().then_some(Accepted::Allowed), reason, related }
    };
    merge::by_cause(findings).into_iter().map(report).collect()
}

/// Why a pass proves little after a failure on a reused control plane: a race would otherwise have to strike twice.
fn unconfirmed_failure(history: &History, policy: Policy) -> Option<String> {
    let first = history.header.controls.iter().find(|control| control.purpose == ControlPurpose::ReusedControlPlane)?;
    let findings = first.recording.iter().flat_map(|first| judge(&History::new(first), policy).findings);
    let names: Vec<String> =
        findings.map(|found| format!("{} on {}", found.finding.check, found.finding.object)).collect();
    Some(format!(
        "the trial failed on a reused control plane (findings: {}) and then passed on a new one; \
         `--repeat 10` shows whether a race is behind it",
        if names.is_empty() { "none".into() } else { names.join(", ") }
    ))
}

/// A sentence for each object that did not settle, unless an error of a past release or of the base explains that.
fn unsettled_objects(history: &History, inherited: &InheritedFaults) -> Vec<String> {
    let is_known = |step: &Step| inherited.base_has_error && inherited.target_branch_steps.contains(&step.name);
    let base_steps = history.steps.iter().filter(|step| inherited.base_has_error && step.released);
    let in_base: Vec<_> = base_steps.flat_map(|step| &step.unsettled).collect();
    let mut sentences = BTreeMap::new();
    for step in history.ran().take_while(|step| !is_known(step)) {
        if inherited.past_release_has_error && step.runs_past_release {
            continue;
        }
        for (object, state) in &step.unsettled {
            // The state of a stuck workload is for its finding to explain.
            let is_stuck = step.stuck.iter().any(|stuck| stuck.workload == **object);
            if !in_base.iter().any(|(known, then)| known == object && (is_stuck || gist(then) == gist(state))) {
                sentences.entry(object).or_insert(format!("{object} did not settle in step {}: {state}", step.name));
            }
        }
    }
    sentences.into_values().collect()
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

/// Whether the finding has the check, the object and the step that an `allow` or `expect` entry names.
fn fits(finding: &Finding, check: CheckId, object: &Option<ObjectPattern>, step: &Option<String>) -> bool {
    finding.check == check
        && object.as_ref().is_none_or(|pattern| pattern.matches(&finding.object))
        && step.as_ref().is_none_or(|step| *step == finding.step)
}

/// Whether the finding is what an `expect` entry asks for, in every particular.
fn meets(finding: &Finding, entry: &Expect) -> bool {
    fits(finding, entry.check, &entry.object, &entry.step)
        && entry.severity.is_none_or(|severity| severity == finding.severity)
        && entry.message.iter().all(|piece| finding.message.contains(piece))
}

/// An `allow` entry in words.
fn name(check: CheckId, object: &Option<ObjectPattern>, step: &Option<String>) -> String {
    let object = object.as_ref().map(|object| format!(" on {object}")).unwrap_or_default();
    let step = step.as_ref().map(|step| format!(" at step {step}")).unwrap_or_default();
    format!("{check}{object}{step}")
}

/// An `expect` entry in words.
fn describe(entry: &Expect) -> String {
    let severity = entry.severity.map(|severity| format!(" of severity {severity}")).unwrap_or_default();
    let saying: String = entry.message.iter().map(|piece| format!(", saying \"{piece}\"")).collect();
    format!("{}{severity}{saying}", name(entry.check, &entry.object, &entry.step))
}
