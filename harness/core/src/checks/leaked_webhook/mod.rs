//! The check `leaked-webhook`: webhook configurations and APIServices that are left behind.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{
    Check, CheckId, Judgement, Severity, Topic,
    shared::{Leftover, dry_run, leftovers, list, services_of},
};
use crate::{
    history::History,
    object::views::{RuleView, WebhookView},
};

pub(super) const CHECK: Check = Check {
    summary: "A webhook configuration or APIService outlives the version or release that brought it",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for left in leftovers(history) {
        if left.key.is_webhook_configuration() || left.key.is_api_service() {
            let (headline, effect) = expected_effect(&left);
            let (measured, refusal) = dry_run(left.step, left.key).unwrap_or_default();
            let finding = (left.finding(history, CheckId::LeakedWebhook, Severity::Error, headline))
                .evidence(effect)
                .evidence(measured)
                .output_if_any(refusal);
            judgement.report_once(finding.about(Topic::Backend));
        }
    }
}

/// The headline for a leftover, and the evidence for that headline.
fn expected_effect(left: &Leftover) -> (&'static str, String) {
    let mut missing = services_of(left.object);
    missing.retain(|service| !left.step.after.contains_key(service));
    if missing.is_empty() {
        return (
            "A webhook or APIService is left behind, and is still called",
            "No later upgrade will change or remove it.".into(),
        );
    }
    let gone = format!("It points at {}, which is gone", list(missing));
    if left.key.is_api_service() {
        return (
            "A dead APIService is left behind, so no namespace can be deleted",
            format!("{gone}, so API discovery fails."),
        );
    }
    let closed = left.object.as_webhook_configuration().webhooks().filter(|webhook| !webhook.fails_open());
    let resources: BTreeSet<&str> = closed.flat_map(WebhookView::rules).flat_map(RuleView::resources).collect();
    if resources.is_empty() {
        (
            "A dead webhook is left behind, and writes go unchecked",
            format!("{gone}. It lets writes through when the call fails."),
        )
    } else {
        (
            "A dead webhook is left behind, and blocks writes",
            format!("{gone}, so the API server refuses the writes to {} that it matches.", list(resources)),
        )
    }
}
