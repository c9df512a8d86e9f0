//! The check `leaked-object`: leftovers that no more specific check reports.

#[cfg(test)]
mod tests;

use super::{Check, CheckId, Judgement, Severity, shared::leftovers};
use crate::history::History;

pub(super) const CHECK: Check = Check {
    summary: "Any other object stays behind after an upgrade drops it or the release is removed",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for left in leftovers(history) {
        if !(left.key.is_crd() || left.key.is_webhook_configuration() || left.key.is_api_service()) {
            let is_finished_job = left.key.is("batch", "Job") && left.object.condition_is_true("Complete");
            let severity =
                if left.reason.is_by_design() || is_finished_job { Severity::Note } else { Severity::Warning };
            let grants = left.key.group == "rbac.authorization.k8s.io" && left.key.kind.ends_with("Binding");
            let effect = if grants { "The permissions that it grants stay in force." } else { "" };
            let headline = if left.reason.is_by_design() {
                "An object stays in the cluster by design"
            } else {
                "An object is left behind in the cluster"
            };
            judgement.report_once(left.finding(history, CheckId::LeakedObject, severity, headline).evidence(effect));
        }
    }
}
