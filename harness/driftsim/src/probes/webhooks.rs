//! The real effect of an admission webhook that nothing serves.

use anyhow::Result;
use driftsim_cluster::{
    api::{Api, Patch, Resource},
    mirror::Mirror,
};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::probe::{Operation, WebhookWrite},
};
use serde_json::{Map, Value, json};

use super::dry_run::{DRY_RUN, unsaved};

/// How many writes are tried for each webhook. A write can fail for reasons of its own before the webhook is asked.
const MOST_ATTEMPTS: usize = 8;

/// For each webhook that nothing serves, a write that it intercepts, if one can be found.
pub(super) fn probe(api: &Api, mirror: &Mirror, is_own: &dyn Fn(&ObjectKey) -> bool) -> Result<Vec<WebhookWrite>> {
    let mut writes = Vec::new();
    let mut served = Vec::new();
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        for configuration in mirror.of_kind("admissionregistration.k8s.io", kind) {
            for webhook in items(&configuration["webhooks"]).iter().filter(|webhook| is_unserved(mirror, webhook)) {
                if served.is_empty() {
                    served = api.discover()?;
                    served.sort_by_key(|resource| resource.kind != "ConfigMap");
                }
                let mut candidates = candidates(mirror, &served, webhook);
                candidates.retain(|(_, object)| !is_own(&object.key()));
                writes.extend(attempt(api, &configuration, webhook, candidates)?);
            }
        }
    }
    Ok(writes)
}

/// Whether the webhook calls a Service that is missing, lacks the port, or has no ready pod.
fn is_unserved(mirror: &Mirror, webhook: &Value) -> bool {
    let wanted = &webhook["clientConfig"]["service"];
    let key = ObjectKey::new("", "Service", wanted["namespace"].as_str(), text(&wanted["name"]));
    wanted.is_object()
        && mirror.get(&key).is_none_or(|service| {
            !items(&service["spec"]["ports"]).iter().any(|port| port["port"] == wanted["port"])
                || !mirror.of_kind("", "Pod").iter().any(|pod| pod.is_ready_pod() && service.selects(pod))
        })
}

/// Tries the candidates as dry runs, and returns the first that shows what the webhook does.
fn attempt(
    api: &Api,
    configuration: &Object,
    webhook: &Value,
    candidates: Vec<(Operation, Object)>,
) -> Result<Option<WebhookWrite>> {
    let name = text(&webhook["name"]);
    // Only a refusal proves that a condition in CEL matched.
    let may_pass = webhook["failurePolicy"] == "Ignore" && items(&webhook["matchConditions"]).is_empty();
    for (operation, object) in candidates.into_iter().take(MOST_ATTEMPTS) {
        let labels = json!({"metadata": {"labels": object["metadata"]["labels"]}});
        let refusal = match operation {
            Operation::Create => api.create(&object, DRY_RUN)?.err(),
            Operation::Delete => api.delete_with(&object, &json!({"dryRun": ["All"]}))?.err(),
            Operation::Update | Operation::RemoveFinalizers => {
                api.patch_as(&object, Patch::Merge(&labels), DRY_RUN)?.err()
            }
        };
        let refusal = refusal.map(|refusal| refusal.message);
        if refusal.as_ref().map_or(may_pass, |message| message.contains(&format!("failed calling webhook \"{name}\"")))
        {
            let configuration = configuration.key();
            let object = object.key();
            return Ok(Some(WebhookWrite { configuration, webhook: name.into(), operation, object, refusal }));
        }
    }
    Ok(None)
}

/// Writes that fit the webhook's rules and selectors.
fn candidates(mirror: &Mirror, served: &[Resource], webhook: &Value) -> Vec<(Operation, Object)> {
    let mut namespaces = mirror.of_kind("", "Namespace");
    namespaces
        .retain(|one| !one.is_terminating() && matches(&webhook["namespaceSelector"], &one["metadata"]["labels"]));
    let in_reach =
        |object: &Object| object.namespace().is_none_or(|own| namespaces.iter().any(|one| one.name() == own));
    let selector = &webhook["objectSelector"];
    let mut found = Vec::new();
    for rule in items(&webhook["rules"]) {
        let names = |field: &str, word: &str| {
            items(&rule[field]).iter().any(|item| item == word || item == "*" || item == "*/*")
        };
        for resource in served {
            let in_scope = rule["scope"] != if resource.namespaced { "Cluster" } else { "Namespaced" };
            let named = names("apiGroups", &resource.group) && names("apiVersions", &resource.version);
            if !(in_scope && named && names("resources", &resource.plural)) {
                continue;
            }
            let existing: Vec<Object> =
                mirror.of_kind(&resource.group, &resource.kind).into_iter().filter(in_reach).collect();
            if names("operations", "CREATE") {
                let fresh = namespaces.first().map(Object::name).map(|namespace| sample(resource, namespace));
                let objects = fresh.into_iter().chain(existing.first().map(unsaved));
                found.extend(objects.map(|object| (Operation::Create, labelled(object, selector))));
            }
            if names("operations", "UPDATE") {
                found.extend(existing.first().map(|object| (Operation::Update, labelled(unsaved(object), selector))));
            }
            if names("operations", "DELETE") {
                let selected = existing.iter().find(|object| matches(selector, &object["metadata"]["labels"]));
                found.extend(selected.map(|object| (Operation::Delete, object.clone())));
            }
        }
    }
    found.retain(|(_, object)| matches(selector, &object["metadata"]["labels"]));
    found
}

/// The smallest object of a kind that passes validation, which comes before validating webhooks.
fn sample(resource: &Resource, namespace: &str) -> Value {
    let labels = json!({"app": "driftsim-probe"});
    let pod = json!({"containers": [{"name": "probe", "image": "example.invalid/probe"}]});
    let mut object = match resource.kind.as_str() {
        "Pod" => json!({"spec": pod}),
        "Service" => json!({"spec": {"ports": [{"port": 80}]}}),
        "Ingress" => json!({"spec": {"defaultBackend": {"service": {"name": "probe", "port": {"number": 80}}}}}),
        "Deployment" | "StatefulSet" | "DaemonSet" => {
            json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
        }
        _ => json!({}),
    };
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.as_str().into();
    object["metadata"] = json!({"name": "driftsim-probe", "namespace": resource.namespaced.then_some(namespace)});
    object
}

/// The object with the labels that a selector asks for.
fn labelled(mut object: Value, selector: &Value) -> Object {
    let mut labels = object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.extend(selector["matchLabels"].as_object().cloned().unwrap_or_default());
    for rule in items(&selector["matchExpressions"])
        .iter()
        .filter(|rule| rule["operator"] == "In" || rule["operator"] == "Exists")
    {
        labels.insert(text(&rule["key"]).into(), text(&rule["values"][0]).into());
    }
    object["metadata"]["labels"] = labels.into();
    object.into()
}

/// Whether a webhook's selector matches labels. One that is missing or empty matches all.
fn matches(selector: &Value, labels: &Value) -> bool {
    let holds = |rule: &Value| {
        let label = &labels[text(&rule["key"])];
        match text(&rule["operator"]) {
            "In" => items(&rule["values"]).contains(label),
            "NotIn" => !items(&rule["values"]).contains(label),
            "Exists" => !label.is_null(),
            _ => label.is_null(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flat_map(Map::iter).all(|(name, value)| labels[name] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}
