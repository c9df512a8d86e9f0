//! References that are new in a step and lead nowhere. Much of what they could mean is not the release's to bring.

use super::{
    reference::Reference,
    target::{Target, listed},
};
use crate::{
    checks::Severity,
    history::{History, Step},
    object::{Object, ObjectKey},
    pods::{account_of, allows, pod_of, rules_of},
    products::makes_no_workloads,
    recording::Fidelity,
};

/// The severity of a new reference that leads nowhere. `None` where the target may well be elsewhere or be made at run
/// time.
pub(super) fn severity(history: &History, step: &Step, object: &Object, reference: &Reference) -> Option<Severity> {
    let is_own = |namespace: Option<&str>| namespace.is_some_and(|name| history.units_own_namespace(step, name));
    let exists = reference.target.key().is_some_and(|key| step.after.contains_key(key));
    let made_later = || history.fidelity() == Fidelity::SimulatedPods && has_operator(step, object.namespace());
    match &reference.target {
        // `stuck-rollout` has seen these pods try to start. A CronJob's have not.
        _ if pod_of(object).is_some() && object.kind() != "CronJob" => None,
        Target::Part(key, _) if !exists && listed(&step.after, key).is_some() => Some(Severity::Error),
        Target::Part(key, _) if exists => (key.kind == "Service" || step.declares(key)).then_some(Severity::Error),
        Target::PodPort(_) | Target::MonitoredPort(_) => Some(Severity::Error),
        Target::Pods => (is_own(object.namespace()) && !made_later()).then_some(Severity::Error),
        Target::Monitored => {
            let monitor = object.as_monitor();
            let is_local = !monitor.selects_all_namespaces() && monitor.namespaces().all(is_own);
            (is_local && is_own(object.namespace()) && !made_later()).then_some(Severity::Warning)
        }
        Target::Object(key) | Target::Part(key, _) => match key.kind.as_str() {
            // Kubernetes' own controllers have accounts there, which the local cluster's do not use.
            "ServiceAccount" if key.namespace.as_deref() == Some("kube-system") => subject(step, object, key),
            "ServiceAccount" => subject(step, object, key)
                .or((is_own(key.namespace.as_deref()) && !made_later()).then_some(Severity::Warning)),
            // The cluster may have it from its distribution.
            "ClusterRole" => Some(Severity::Warning),
            _ if !is_own(key.namespace.as_deref()) || made_later() => None,
            _ if object.kind() == "CronJob" => Some(Severity::Warning),
            _ => Some(Severity::Error),
        },
    }
}

/// An error if the binding is plainly meant for one of the release's accounts and misses it.
fn subject(step: &Step, binding: &Object, missing: &ObjectKey) -> Option<Severity> {
    let accounts = || step.all_declared().map(|(_, key, _)| key).filter(|key| key.is("", "ServiceAccount"));
    let grants_any = binding.as_binding().subjects().any(|subject| {
        let account = ObjectKey::new("", "ServiceAccount", subject.namespace().or(binding.namespace()), subject.name());
        subject.kind() != Some("ServiceAccount") || step.after.contains_key(&account)
    });
    let is_near = accounts().any(|own| own.name == missing.name);
    (is_near && !grants_any).then_some(Severity::Error)
}

/// Whether a unit has a custom resource, or a workload that may make or relabel pods and Services.
fn has_operator(step: &Step, namespace: Option<&str>) -> bool {
    let live: Vec<&Object> = step.after.values().copied().collect();
    let operates = |account: ObjectKey| {
        let resources = [("", "pods"), ("", "services"), ("apps", "statefulsets"), ("apps", "deployments")];
        let verbs = ["create", "patch", "update"];
        let rules = rules_of(&account, namespace, &live);
        rules.iter().any(|rule| resources.iter().any(|(group, resource)| allows(rule, &verbs, group, resource)))
    };
    step.all_declared().any(|(_, key, declared)| {
        !key.is_built_in() && !makes_no_workloads(&key.kind) || account_of(&declared.object).is_some_and(operates)
    })
}
