//! The check `orphaned-crd`: CRDs that are left behind.

#[cfg(test)]
mod tests;

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{Leftover, LeftoverReason, dead_conversion, instances, leftovers, list},
};
use crate::{history::History, recording::StepKind};

pub(super) const CHECK: Check = Check {
    summary: "A CRD stays behind after the chart stops declaring it or the release is removed",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for left in leftovers(history).iter().filter(|left| left.key.is_crd()) {
        judgement.report_once(finding(history, left));
    }
}

fn finding(history: &History, left: &Leftover) -> Finding {
    let tell = |severity, headline| left.finding(history, CheckId::OrphanedCrd, severity, headline);
    let objects = instances(left.object, &left.step.after);
    let dead = dead_conversion(left.object, &left.step.after);
    if let Some(service) = dead.as_ref().filter(|_| !objects.is_empty()) {
        let effect = format!(
            "Its conversion webhook points at {service}, which is gone, so {} cannot be read in every version, \
             which also stalls garbage collection and the deletion of namespaces.",
            list(objects)
        );
        return tell(Severity::Error, "A CRD is left behind with objects that cannot be read")
            .evidence(effect)
            .for_author(
                "Move the objects to one version before the webhook goes, and then set `spec.conversion.strategy: None`.",
            )
            .for_deployer(
                "Rewrite the objects in one version while the webhook still runs. Then set \
                `spec.conversion.strategy: None` on the CRD.",
            )
            .about(Topic::Backend);
    }
    // Going back is no statement that the newer version's kinds are finished with, and a later repeat changes nothing.
    let leaving = matches!(left.step.kind, StepKind::Uninstall | StepKind::Rollback) || !dropped_here(history, left);
    let engine_keeps = left.step.kind == StepKind::Uninstall && !left.step.facts().deletes_crds;
    if leaving && (left.reason.is_by_design() || engine_keeps) {
        let caveat = dead.map(|service| {
            format!("It has no objects, but new ones will need its conversion webhook, and {service} is gone.")
        });
        return tell(Severity::Note, "A CRD stays in the cluster by design").evidence(caveat.unwrap_or_default());
    }
    let holding = if objects.is_empty() { String::new() } else { format!("It still holds {}.", list(objects)) };
    let finding =
        tell(Severity::Error, "A CRD is left behind, and nothing updates or removes it any more").evidence(holding);
    match left.reason {
        LeftoverReason::Kept(_) | LeftoverReason::CrdFolder => finding.for_author(
            "Keep declaring the CRD until users have moved off it. If it is meant to stay, accept this finding with \
             an `allow` entry.",
        ),
        _ => finding,
    }
}

/// Whether the CRD was still declared just before the step that left it.
fn dropped_here(history: &History, left: &Leftover) -> bool {
    history.previous(left.step).is_some_and(|before| before.declares(left.key))
}
