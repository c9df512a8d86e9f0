//! Faults that a repository or a chart has with or without the change under test.

use super::is_known;
use crate::{
    checks::{Cause, CheckId, Finding, Severity, Topic, all_checks},
    history::History,
    recording::{FindingKey, Recording},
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
    let mut any_error = false;
    for finding in findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
        if is_known(finding, &known)
            || follows_from_unstable(finding, &known)
            || history.header.known.contains(&identity(finding))
        {
            finding.was_error = finding.severity == Severity::Error;
            any_error |= finding.was_error;
            finding.severity = Severity::Warning;
            finding.message = format!("The base has this fault already. {}", finding.message);
            finding.released = Some(BASE.into());
        }
    }
    any_error
}

/// Whether the finding is about fields that the base renders anew each time. Their values are lost on every commit, not
/// on this one alone.
fn follows_from_unstable(finding: &Finding, base: &[Finding]) -> bool {
    let is_unstable =
        |cause: &Cause| base.iter().any(|old| old.check == CheckId::EndlessUpgrade && old.causes.contains(cause));
    let mut fields = finding.causes.iter().filter(|Cause(_, topic)| matches!(topic, Topic::Field(_)));
    finding.check != CheckId::EndlessUpgrade
        && fields.clone().filter(|Cause(object, _)| *object == finding.object).all(is_unstable)
        && fields.any(is_unstable)
}

/// The findings of `own` that `base` has too. `base` is the same trial with the target branch in place of the working tree.
pub fn shared_findings(own: &Recording, base: &Recording) -> Vec<FindingKey> {
    let own = History::new(own);
    let mut findings = all_checks(&own).findings;
    let in_base = all_checks(&History::new(base)).findings;
    // What only the old release has, or only going back to it shows, says nothing of the way forward.
    let is_shared =
        |new: &Finding| is_known(new, in_base.iter().filter(|old| old.under_past_release == new.under_past_release));
    super::released::attribute(&own, &mut findings);
    findings.retain(|it| it.released.is_none() && it.severity != Severity::Note);
    let (shared, new): (Vec<_>, Vec<_>) = findings.iter().partition(|new| is_shared(new));
    // Two findings can have one identity, and then the new one decides.
    let new: Vec<FindingKey> = new.into_iter().map(identity).collect();
    shared.into_iter().map(identity).filter(|it| !new.contains(it)).collect()
}

pub(super) fn identity(finding: &Finding) -> FindingKey {
    let Finding { check, object, step, field, .. } = finding.clone();
    FindingKey { check, object, step, field }
}
