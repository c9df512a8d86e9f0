//! Pods that start or stop, and the leases that they take over.

use std::time::Duration;

use driftsim_host::clock::Wait;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};

use super::pending::{Pending, WaitsFor};
use crate::{
    mirror::{Snapshot, Typed},
    node::is_guard,
    objects::{PodExt, is_static_pod},
    pods::NotReady,
    simulation::Simulation,
};

const STARTING: Duration = Wait::PodStarting.unscaled();
const STOPPING: Duration = Wait::PodStopping.unscaled();
const TAKE_OVER: Duration = Wait::LeaseTakeOver.unscaled();

/// Returns the pods and leases that are not at rest.
pub fn pending(simulation: &Simulation, objects: &Snapshot) -> Vec<Pending> {
    let pods: Vec<Typed<Pod>> = objects.list().collect();
    let leases = objects.list().filter_map(|one| lease(&one, &pods));
    let is_the_clusters =
        |one: &Typed<Pod>| is_static_pod(&one.object) || one.object.label("k8s-app") == Some("kube-proxy");
    let on_probation = pods
        .iter()
        .filter(|one| !is_the_clusters(one) && simulation.containers.is_on_probation(&simulation.clock, one));
    let just_started =
        on_probation.map(|one| Pending::new(&one.object, "has only just started", WaitsFor::Silently(STARTING)));
    let own = pods.iter().filter(|one| !is_guard(&one.object.key()));
    own.filter_map(|one| pod(one, simulation.keeps_unready(objects, &one.object)))
        .chain(leases)
        .chain(just_started)
        .collect()
}

/// Returns the wait of a pod that is stopping, has yet to go down for an outage, or has no workload and is not ready.
fn pod(pod: &Typed<Pod>, kept_unready: bool) -> Option<Pending> {
    let object = &pod.object;
    if object.is_terminating() {
        let grace = seconds(pod.metadata.deletion_grace_period_seconds?);
        return (!grace.is_zero()).then(|| Pending::new(object, "is stopping", WaitsFor::Node(grace + STOPPING)));
    }
    if kept_unready {
        return object
            .is_ready_pod()
            .then(|| Pending::new(object, "is still ready in the outage", WaitsFor::Controller));
    }
    // A workload speaks for its pods, and a bare pod that has ended or is gated has nothing to do.
    let is_bare = object.owners().is_empty() && !pod.has_ended() && !pod.is_gated();
    if !is_bare {
        return None;
    }
    let NotReady { reason, timeout } = NotReady::of(pod)?;
    Some(Pending::new(object, reason, WaitsFor::Node(timeout)))
}

/// Returns the wait for a lease whose holder has been replaced. A controller's new pod is ready but idle until that
/// lease has run out.
fn lease(lease: &Typed<Lease>, pods: &[Typed<Pod>]) -> Option<Pending> {
    let spec = lease.spec.as_ref()?;
    let holder = spec.holder_identity.as_ref()?;
    let neighbours = || pods.iter().map(|pod| &pod.object).filter(|pod| pod.namespace() == lease.object.namespace());
    // A Deployment's pods are named DEPLOYMENT-HASH-SUFFIX.
    let has_successor = neighbours().any(|pod| {
        let deployment = pod.name().rsplitn(3, '-').nth(2);
        pod.is_ready_pod() && deployment.is_some_and(|name| holder.starts_with(&format!("{name}-")))
    });
    let stale = has_successor && !neighbours().any(|pod| holder.starts_with(pod.name()));
    let duration = seconds(spec.lease_duration_seconds.unwrap_or(0).min(60).into());
    stale.then(|| Pending::new(&lease.object, format!("is held by {holder}"), WaitsFor::Silently(duration + TAKE_OVER)))
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn running(metadata: Value, ready: &str) -> Typed<Pod> {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        Typed::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}).into())
    }

    #[test]
    fn a_pod_is_awaited_until_it_is_as_the_scenario_means_it_to_be() {
        let state =
            |metadata, ready, kept_unready| pod(&running(metadata, ready), kept_unready).map(|pending| pending.state);
        assert_eq!(state(json!({}), "True", false), None);
        assert_eq!(state(json!({}), "False", true), None);
        assert_eq!(state(json!({}), "False", false).unwrap(), "its pod runs, but is not ready");
        assert_eq!(state(json!({}), "True", true).unwrap(), "is still ready in the outage");
        let deleted =
            |grace: u8| json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace});
        assert_eq!(state(deleted(30), "True", false).unwrap(), "is stopping");
        assert_eq!(state(deleted(0), "True", false), None);
    }

    #[test]
    fn a_lease_is_awaited_only_while_a_successor_of_its_holder_stands_by() {
        let held = json!({"spec": {"holderIdentity": "shop-op-5d4f-abcde_1234", "leaseDurationSeconds": 15}});
        let held = Typed::new(held.into());
        let wait = |names: &[&str]| {
            let pods = Vec::from_iter(names.iter().map(|name| running(json!({"name": name}), "True")));
            lease(&held, &pods).map(|pending| pending.wait)
        };
        assert_eq!(wait(&["shop-op-77aa-vwxyz"]), Some(WaitsFor::Silently(Duration::from_secs(20))));
        assert_eq!(wait(&["shop-op-77aa-vwxyz", "shop-op-5d4f-abcde"]), None);
        assert_eq!(wait(&["web-77aa-vwxyz"]), None);
    }
}
