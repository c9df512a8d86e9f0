//! Objects that are sent to their own release's webhook before that has had time to start.

use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{callers, crd_of, deliveries, list, selected},
    },
    history::{History, Step},
    object::{Object, ObjectKey, items, picks, text},
    recording::{Declared, Role, Verb},
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, _) in deliveries(history).filter(|(step, _)| step.succeeded()) {
        let attempted = step.attempted();
        let own: Vec<&Declared> = attempted.values().copied().filter(|it| it.role == Role::Resource).collect();
        for declared in own.iter().filter(|declared| declared.object.key().is_webhook_configuration()) {
            finding(step, declared, &own).into_iter().for_each(|finding| judgement.report_once(finding));
        }
    }
}

fn finding(step: &Step, declared: &Declared, own: &[&Declared]) -> Option<Finding> {
    let key = declared.object.key();
    let registered = step.changes.iter().position(|change| change.key == key && change.verb == Verb::Added)?;
    let closed = callers(step.after.get(&key)?).into_iter().filter(|caller| caller.entry["failurePolicy"] == "Fail");
    closed.into_iter().find_map(|caller| {
        let service = step.after.get(caller.service.as_ref()?)?;
        let servers = selected(&step.after, service);
        if servers.iter().any(|server| step.before.contains_key(&server.key())) {
            return None;
        }
        let server = own.iter().find(|it| servers.iter().any(|server| server.key() == it.object.key()))?;
        // Argo CD waits for each wave to be healthy. No engine waits within one.
        let wave = |it: &Declared| {
            let wave = it.object.annotation("argocd.argoproj.io/sync-wave").filter(|_| step.facts().reads_sync_options);
            wave.and_then(|wave| wave.parse::<i64>().ok()).unwrap_or(0)
        };
        let created = step.changes[registered + 1..].iter().filter(|it| it.verb == Verb::Added && it.round == 0);
        let racing = created.filter(|change| {
            // Another unit waits for this one, or tries again.
            own.iter().any(|it| {
                it.object.key() == change.key && step.unit_of(it) == step.unit_of(server) && wave(it) <= wave(server)
            }) && is_matched(step, caller.entry, change.object)
        });
        let racing = Some(list(racing.map(|change| &change.key))).filter(|names| !names.is_empty())?;
        let headline = "A delivery may fail, because it needs its own webhook before that is up";
        let finding = Finding::new(CheckId::UnreachableWebhook, Severity::Warning, step, &key, headline)
            .evidence(format!(
                "{} creates {racing} right after {key}, whose webhook {} must admit that. On a real cluster \
                 step {} fails \
                 unless a pod is ready by then.",
                step.engine_name(),
                text(&caller.entry["name"]),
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

fn is_matched(step: &Step, webhook: &Value, object: &Object) -> bool {
    let key = object.key();
    let plural = match crd_of(&key, &step.after) {
        Some(crd) => text(&crd["spec"]["names"]["plural"]).into(),
        None => key.plural(),
    };
    let lists = |rule: &Value, field: &str, word: &str| {
        items(&rule[field]).iter().any(|own| own == word || own == "*" || own == "*/*")
    };
    let applies = |rule: &Value| {
        lists(rule, "operations", "CREATE") && lists(rule, "apiGroups", &key.group) && lists(rule, "resources", &plural)
    };
    let selects =
        |field: &str, of: &Object| webhook[field].is_null() || picks(&webhook[field], &of["metadata"]["labels"]);
    let namespace =
        key.namespace.as_ref().and_then(|name| step.after.get(&ObjectKey::new("", "Namespace", None, name)));
    !key.is_webhook_configuration()
        && items(&webhook["rules"]).iter().any(applies)
        && items(&webhook["matchConditions"]).is_empty()
        && selects("objectSelector", object)
        && namespace.is_none_or(|namespace| selects("namespaceSelector", namespace))
}
