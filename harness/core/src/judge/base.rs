//! Faults that a repository or a chart has with or without the change under test.

use crate::{
    checks::{Cause, CheckId, Finding, Severity, Topic, all_checks},
    history::History,
    recording::{Known, Recording},
};

/// What stands in [`Finding::released`] for them.
pub const BASE: &str = "base";

/// Turns them into warnings that say so. Returns whether any was an error.
pub(super) fn attribute(history: &History, findings: &mut [Finding]) -> bool {
    let in_base = |finding: &Finding| {
        let step = &history.steps[finding.step_index];
        step.repository && step.released
    };
    let known: Vec<Finding> = findings.iter().filter(|finding| in_base(finding)).cloned().collect();
    // A value that every rendering makes anew is lost on every commit, not on this one alone.
    let is_same = |old: &Finding, new: &Finding| match old.check {
        CheckId::EndlessUpgrade if new.check != old.check => {
            old.causes.iter().any(|cause| matches!(cause, Cause(_, Topic::Field(_))) && new.causes.contains(cause))
        }
        check => {
            (check, &old.object, &old.field) == (new.check, &new.object, &new.field) && old.severity <= new.severity
        }
    };
    let mut any_error = false;
    for finding in findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
        if known.iter().any(|old| is_same(old, finding)) || history.header.known.contains(&identity(finding)) {
            any_error |= finding.severity == Severity::Error;
            finding.severity = Severity::Warning;
            finding.message = format!("The base has this fault already. {}", finding.message);
            finding.released = Some(BASE.into());
        }
    }
    any_error
}

/// The findings of `own` that `base` has too. `base` is the same trial with the target branch in place of the working tree.
pub fn shared_findings(own: &Recording, base: &Recording) -> Vec<Known> {
    let (own, base) = (History::new(own), History::new(base));
    let (mut findings, in_base) = (all_checks(&own).findings, all_checks(&base).findings);
    // A failure that names no field is told from another only by its words. Their numbers are versions and times.
    let words = |history: &History, finding: &Finding| {
        let failure = history.steps[finding.step_index].outcome.failure();
        let failure = failure.filter(|_| finding.check == CheckId::FailedStep && finding.field.is_none());
        failure.map(|said| said.replace(|c: char| !c.is_alphabetic(), ""))
    };
    // What only the old release has, or only going back to it shows, says nothing of the way forward.
    let is_same = |old: &Finding, new: &Finding| {
        (old.check, &old.object, &old.field) == (new.check, &new.object, &new.field)
            && old.under_past_release == new.under_past_release
            && old.severity <= new.severity
            && faults(new).all(|cause| old.causes.contains(cause))
            && words(&base, old) == words(&own, new)
    };
    super::released::attribute(&own, &mut findings);
    findings.retain(|it| it.released.is_none() && it.severity != Severity::Note);
    let (shared, new): (Vec<_>, Vec<_>) = findings.iter().partition(|new| in_base.iter().any(|old| is_same(old, new)));
    // Two findings can have one identity, and then the new one decides.
    let new: Vec<Known> = new.into_iter().map(identity).collect();
    shared.into_iter().map(identity).filter(|it| !new.contains(it)).collect()
}

/// The causes of a finding, without the objects that a failed step merely left behind.
fn faults(finding: &Finding) -> impl Iterator<Item = &Cause> {
    finding.causes.iter().filter(|Cause(object, topic)| *topic != Topic::Leftover || *object == finding.object)
}

pub(super) fn identity(finding: &Finding) -> Known {
    let Finding { check, object, step, field, .. } = finding.clone();
    Known { check, object, step, field }
}
