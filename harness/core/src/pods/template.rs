//! Facts about a pod, or about the pods of a workload.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::{FieldPath, Object, ObjectKey, text, views::PodView};

/// A pod, or a workload's pod template, and where it is in the object.
pub fn pod_of(object: &Object) -> Option<(FieldPath, &Value)> {
    let pod = object.pod()?;
    Some((FieldPath::of(object.pod_keys()?), pod.0))
}

/// [`PodView::all_containers`], as JSON.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    PodView(pod).all_containers().map(|container| container.0)
}

/// [`PodView::mounts_of`], as JSON.
pub fn volume_mounts<'a>(pod: &'a Value, volume: &'a str) -> impl Iterator<Item = &'a Value> {
    PodView(pod).mounts_of(volume).map(|mount| mount.0)
}

/// [`PodView::runs_for_ever`], for a pod's JSON.
pub fn runs_for_ever(pod: &Value) -> bool {
    PodView(pod).runs_for_ever()
}

/// The ServiceAccount that a pod, or a workload's pods, run as.
pub fn account_of(workload: &Object) -> Option<ObjectKey> {
    let pod = workload.pod()?;
    let name = [pod.account(), pod.deprecated_account()].into_iter().flatten().find(|name| !name.is_empty());
    Some(ObjectKey::new("", "ServiceAccount", workload.namespace(), name.unwrap_or("default")))
}

/// The ports that the pod takes on its node, each with its protocol.
pub fn host_ports(pod: &Value) -> BTreeSet<(u64, &str)> {
    let pod = PodView(pod);
    let taken = pod.ports().filter_map(|port| {
        let number = if pod.has_host_network() { port.number() } else { port.host_port() };
        Some((number.filter(|number| *number > 0)?, port.protocol().unwrap_or("TCP")))
    });
    taken.collect()
}

/// How many pods a live workload asks for.
pub fn replicas(workload: &Object) -> u64 {
    let workload = workload.as_workload();
    workload.replicas().or(workload.wanted_daemons()).unwrap_or(1)
}

/// How many pods a live workload's rolling update may stop before others are ready. `None` for any other strategy.
pub fn max_unavailable(workload: &Object) -> Option<u64> {
    let is_deployment = workload.kind() == "Deployment";
    let view = workload.as_workload();
    let strategy = if is_deployment { view.strategy() } else { view.update_strategy() };
    if strategy.strategy_type() != "RollingUpdate" {
        return None;
    }
    let hundredths = |amount: &Value| {
        let percent = || Some(text(amount).strip_suffix('%')?.parse::<u64>().ok()? * replicas(workload));
        amount.as_u64().map(|count| count * 100).or_else(percent)
    };
    Some(match hundredths(strategy.max_unavailable()) {
        None => 1,
        // Where both come to nothing, the controller stops one pod.
        Some(amount) if is_deployment => (amount / 100).max(u64::from(hundredths(strategy.max_surge()) == Some(0))),
        Some(amount) => amount.div_ceil(100),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployments_share_of_unavailable_pods_rounds_down() {
        for (replicas, unavailable, surge, expected) in
            [(3, json!("25%"), 1, 0), (4, json!("25%"), 1, 1), (3, json!("25%"), 0, 1), (3, json!(2), 1, 2)]
        {
            let rolling = json!({"maxUnavailable": unavailable, "maxSurge": surge});
            let spec = json!({"replicas": replicas, "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling}});
            assert_eq!(max_unavailable(&json!({"kind": "Deployment", "spec": spec}).into()), Some(expected), "{spec}");
        }
    }
}
