//! NetworkPolicies in front of a webhook's pods.

use serde_json::Value;

use crate::{
    history::State,
    object::{Object, ObjectKey, picks, views::PolicyPortView},
};

/// The policies that together admit nothing to `target` on any of `pods`, and that port's number.
pub(super) fn blocking(state: &State, pods: &[&Object], target: &Value) -> Option<(Vec<ObjectKey>, u64)> {
    let mut verdicts = pods.iter().filter(|pod| pod.kind() == "Pod").map(|pod| of_pod(state, pod, target));
    let first = verdicts.next()??;
    verdicts.all(|other| other.is_some()).then_some(first)
}

/// As [`blocking`], for one pod.
fn of_pod(state: &State, object: &Object, target: &Value) -> Option<(Vec<ObjectKey>, u64)> {
    let pod = object.pod().filter(|pod| !pod.has_host_network())?;
    let number_of = |port: &Value| match port.as_str() {
        Some(name) => pod.ports().find(|own| own.name() == Some(name))?.number(),
        None => port.as_u64(),
    };
    let number = number_of(target)?;
    let isolates = |policy: &&Object| {
        policy.key().is("networking.k8s.io", "NetworkPolicy")
            && policy.namespace() == object.namespace()
            && policy.as_network_policy().policy_types().contains("Ingress")
            && picks(policy.as_network_policy().pod_selector(), pod.labels())
    };
    let covers = |entry: PolicyPortView| {
        let range = number_of(entry.port()).map(|first| first..=entry.end_port().unwrap_or(first));
        entry.protocol().is_none_or(|protocol| protocol == "TCP")
            && (entry.port().is_null() || range.is_some_and(|range| range.contains(&number)))
    };
    let policies: Vec<&Object> = state.values().copied().filter(isolates).collect();
    let mut rules = policies.iter().flat_map(|policy| policy.as_network_policy().ingress());
    let admitted = rules.any(|rule| rule.ports().is_empty() || rule.ports().any(covers));
    (!policies.is_empty() && !admitted).then(|| (policies.iter().map(|policy| policy.key()).collect(), number))
}
