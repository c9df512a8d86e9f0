//! Objects that are sent to their own release's webhook before that has had time to start.

use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{callers, crd_of, deliveries, list, selected},
    },
    history::{History, Step},
    object::{
        Object, ObjectKey, picks,
        views::{RuleView, WebhookView},
    },
    pods::covers,
    recording::{Declared, Role, Verb},
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, _) in deliveries(history).filter(|(step, _)| step.succeeded()) {
        let attempted = step.attempted();
        let own: Vec<&Declared> =
            attempted.values().copied().filter(|declared| declared.role == Role::Resource).collect();
        for declared in own.iter().filter(|declared| declared.object.key().is_webhook_configuration()) {
            judgement.report_each_once(finding(step, declared, &own));
        }
    }
}

/// The finding for the new webhook configuration `declared`, if others of the step's `own` templates race with its
/// server.
fn finding(step: &Step, declared: &Declared, own: &[&Declared]) -> Option<Finding> {
    let key = declared.object.key();
    let registered = step.changes.iter().position(|change| change.key == key && change.verb == Verb::Added)?;
    callers(step.after.get(&key)?).into_iter().find_map(|caller| {
        let webhook = caller.webhook.filter(|webhook| webhook.failure_policy() == "Fail")?;
        let service = step.after.get(caller.service.as_ref()?)?;
        let servers = selected(&step.after, service);
        if servers.iter().any(|server| step.before.contains_key(&server.key())) {
            return None;
        }
        let server = own.iter().find(|declared| servers.iter().any(|server| server.key() == declared.object.key()))?;
        // Argo CD waits for each wave to be healthy. No engine waits within one.
        let wave = |declared: &Declared| {
            let wave =
                declared.object.annotation("argocd.argoproj.io/sync-wave").filter(|_| step.facts().reads_sync_options);
            wave.and_then(|wave| wave.parse::<i64>().ok()).unwrap_or(0)
        };
        let created =
            step.changes[registered + 1..].iter().filter(|change| change.verb == Verb::Added && change.round == 0);
        let racing = created.filter(|change| {
            // Another unit waits for this one, or tries again.
            own.iter().any(|other| {
                other.object.key() == change.key
                    && step.unit_of(other) == step.unit_of(server)
                    && wave(other) <= wave(server)
            }) && is_matched(step, webhook, change.object)
        });
        let racing = Some(list(racing.map(|change| &change.key))).filter(|names| !names.is_empty())?;
        let headline = "A delivery may fail, because it needs its own webhook before that is up";
        let finding = Finding::new(CheckId::UnreachableWebhook, Severity::Warning, step, &key, headline)
            .evidence(format!(
                "{} creates {racing} right after {key}, whose webhook {} must admit that. On a real cluster \
                 step {} fails \
                 unless a pod is ready by then.",
                step.engine_name(),
                webhook.name(),
                step.name,
            ))
            .cause(format!("Its server, {}, is starting for the first time.", server.object.key()))
            .for_author(
                "Exempt the release's own objects with an `objectSelector`, or create them later: in another \
                release, a later sync wave, or a hook that follows a wait.",
            )
            .for_deployer(
                "Deliver it again once the webhook's pods are ready, or switch these objects on in \
                a second step.",
            )
            .template(Some(&declared.template));
        Some(finding.about(Topic::Backend))
    })
}

/// Whether the webhook is called for the creation of `object`. One with match conditions is taken not to be.
fn is_matched(step: &Step, webhook: WebhookView, object: &Object) -> bool {
    let key = object.key();
    let plural = match crd_of(&key, &step.after) {
        Some(crd) => crd.as_crd().plural().into(),
        None => key.plural(),
    };
    let applies = |rule: RuleView| {
        covers(rule.operations(), "CREATE")
            && covers(rule.api_groups(), &key.group)
            && (covers(rule.resources(), &plural) || rule.resources().contains("*/*"))
    };
    let selects =
        |selector: &Value, labelled: &Object| selector.is_null() || picks(selector, labelled.as_any().labels());
    let namespace =
        key.namespace.as_ref().and_then(|name| step.after.get(&ObjectKey::new("", "Namespace", None, name)));
    !key.is_webhook_configuration()
        && webhook.rules().any(applies)
        && webhook.match_conditions().is_empty()
        && selects(webhook.object_selector(), object)
        && namespace.is_none_or(|namespace| selects(webhook.namespace_selector(), namespace))
}
