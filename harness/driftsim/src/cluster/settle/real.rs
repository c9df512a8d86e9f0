//! What changes when pods really run: they take time to start and to stop, and they can fail.

use std::time::Duration;

use driftsim_core::object::{Object, ObjectKey, items, text};

use super::pending::{Need, Outlook, Pending};
use crate::cluster::{
    owners::pods_of,
    pods::{Trouble, last_warning},
    scene::Scene,
};

const VOLUME: Duration = Duration::from_secs(120);
/// Beyond a pod's grace period.
const STOPPING: Duration = Duration::from_secs(30);
/// Beyond a lease's duration: the next holder's retry period.
const TAKE_OVER: Duration = Duration::from_secs(5);

/// Corrects what is pending by the rules of the simulated node, and adds what only real pods wait for.
pub fn amend(scene: &Scene, pending: Vec<Pending>) -> Vec<Pending> {
    let pods = scene.mirror.of_kind("", "Pod");
    let amended = pending.into_iter().map(|pending| match (pending.object.kind(), pending.outlook) {
        ("PersistentVolumeClaim", _) if !pending.object.is_terminating() => claim(pending, &pods),
        (_, Outlook::Needs(Need::NewPod)) => workload(scene, pending),
        _ => pending,
    });
    let leases = scene.mirror.of_kind("coordination.k8s.io", "Lease");
    amended
        .chain(pods.iter().filter_map(|one| pod(scene, one)))
        .chain(leases.iter().filter_map(|one| lease(one, &pods)))
        .collect()
}

fn workload(scene: &Scene, pending: Pending) -> Pending {
    let pods = pods_of(&scene.mirror, &pending.object);
    match pods.iter().filter_map(Trouble::of).min_by_key(|trouble| trouble.patience) {
        Some(Trouble { reason, patience }) => {
            Pending::new(&pending.object, format!("{}; {reason}", pending.state), Outlook::Within(patience))
        }
        None => pending,
    }
}

/// Most classes make no volume until a pod needs it.
fn claim(pending: Pending, pods: &[Object]) -> Pending {
    let claim = &pending.object;
    let mounts = |pod: &Object| {
        let names = items(&pod["spec"]["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]["claimName"]);
        pod.namespace() == claim.namespace() && names.into_iter().any(|name| name == claim.name())
    };
    let wanted = claim.annotation("volume.kubernetes.io/storage-provisioner").is_some() || pods.iter().any(mounts);
    Pending::new(claim, "is not bound", if wanted { Outlook::Within(VOLUME) } else { Outlook::Intended })
}

fn pod(scene: &Scene, pod: &Object) -> Option<Pending> {
    let grace = Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or_default());
    if pod.is_terminating() {
        return (!grace.is_zero()).then(|| Pending::new(pod, "is stopping", Outlook::Within(grace + STOPPING)));
    }
    if scene.is_down(pod) {
        return pod.is_ready_pod().then(|| Pending::new(pod, "is still ready in the outage", Outlook::Certain));
    }
    // A workload speaks for its pods, and a bare pod that has ended has nothing more to do.
    let alone = pod.owners().is_empty() && pod["status"]["phase"] != "Failed";
    let Trouble { reason, patience } = Trouble::of(pod).filter(|_| alone)?;
    Some(Pending::new(pod, reason, Outlook::Within(patience)))
}

/// A controller's new pod is ready but idle until the lease of the pod that it replaced has run out.
fn lease(lease: &Object, pods: &[Object]) -> Option<Pending> {
    let holder = text(&lease["spec"]["holderIdentity"]);
    let neighbours = || pods.iter().filter(|pod| pod.namespace() == lease.namespace());
    // A Deployment's pods are named DEPLOYMENT-HASH-SUFFIX.
    let succeeds = |pod: &Object| {
        let deployment = pod.name().rsplitn(3, '-').nth(2);
        pod.is_ready_pod() && deployment.is_some_and(|name| holder.starts_with(&format!("{name}-")))
    };
    let vacant = neighbours().any(succeeds) && !neighbours().any(|pod| holder.starts_with(pod.name()));
    let duration = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default().min(60));
    vacant.then(|| Pending::new(lease, format!("is held by {holder}"), Outlook::Perhaps(duration + TAKE_OVER)))
}

/// Adds what only an Event tells, such as a volume that cannot be mounted or a probe that fails.
pub fn with_warning(scene: &Scene, key: ObjectKey, state: String) -> (ObjectKey, String) {
    let warning = scene.mirror.get(&key).filter(|_| scene.kind.runs_pods()).and_then(|object| {
        let troubled = pods_of(&scene.mirror, &object).into_iter().find(|pod| Trouble::of(pod).is_some());
        last_warning(&scene.api, &troubled.unwrap_or(object))
    });
    match warning.filter(|warning| !state.contains(warning)) {
        Some(warning) => (key, format!("{state}; its last warning: {warning}")),
        None => (key, state),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_is_awaited_only_while_a_successor_of_its_holder_stands_by() {
        let ready = |name: &str| {
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            Object::from(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "status": status}))
        };
        let held =
            Object::from(json!({"spec": {"holderIdentity": "shop-op-5d4f-abcde_1234", "leaseDurationSeconds": 15}}));
        let outlook =
            |pods: &[&str]| lease(&held, &Vec::from_iter(pods.iter().copied().map(ready))).map(|it| it.outlook);
        assert_eq!(outlook(&["shop-op-77aa-vwxyz"]), Some(Outlook::Perhaps(Duration::from_secs(20))));
        assert_eq!(outlook(&["shop-op-77aa-vwxyz", "shop-op-5d4f-abcde"]), None);
        assert_eq!(outlook(&["web-77aa-vwxyz"]), None);
    }
}
