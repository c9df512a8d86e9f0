//! Claims that wait for a volume, and volumes that wait to be released.

use std::time::Duration;

use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};

use super::pending::{Pending, WaitsFor};
use crate::{
    mirror::{Snapshot, Typed},
    node::missing_class,
    objects::{PodExt, SpecAndStatus, awaits_consumer, claim_of, has_volume, is, needs_new_volume},
    simulation::Simulation,
};

const PROVISIONING: Duration = Wait::Provisioning.unscaled();

/// Returns the claims and volumes that are not at rest.
pub fn pending(simulation: &Simulation, objects: &Snapshot) -> impl Iterator<Item = Pending> {
    let claims = objects.list().filter_map(|one| match missing_class(simulation, objects, &one) {
        Some(class) => {
            Some(Pending::new(&one.object, format!("waits for {class}, which does not exist"), WaitsFor::Never))
        }
        None => claim(objects, &one),
    });
    claims
        .chain(objects.list().filter_map(|one| volume(objects, &one)))
        .filter(|pending| !pending.object.is_terminating())
}

fn claim(objects: &Snapshot, claim: &Typed<PersistentVolumeClaim>) -> Option<Pending> {
    let object = &claim.object;
    // Most classes make no volume until a pod needs it.
    let is_wanted = || {
        object.annotation("volume.kubernetes.io/storage-provisioner").is_some()
            || objects.list::<Pod>().any(|pod| pod.mounts(object.namespace(), object.name()))
    };
    is(&claim.status().phase, "Pending").then(|| {
        if has_volume(objects, claim) {
            Pending::new(object, "is not bound", WaitsFor::Controller)
        } else if !needs_new_volume(objects, claim) {
            Pending::new(object, "is not bound, and no existing volume fits it", WaitsFor::UncertainController)
        } else {
            Pending::new(
                object,
                "is not bound",
                if is_wanted() && !awaits_consumer(objects, claim) {
                    WaitsFor::Node(PROVISIONING)
                } else {
                    WaitsFor::Intended
                },
            )
        }
    })
}

fn volume(objects: &Snapshot, volume: &Typed<PersistentVolume>) -> Option<Pending> {
    let abandoned = is(&volume.status().phase, "Bound") && claim_of(objects, volume).is_none();
    abandoned.then(|| Pending::new(&volume.object, "is bound to a claim that is gone", WaitsFor::Controller))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::OfflineSimulation;

    #[test]
    fn an_unbound_claim_is_awaited_as_long_as_something_may_bind_it() {
        let wait = |class: &str, mounted: &str| {
            let claim = json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
                "spec": {"storageClassName": class}, "status": {"phase": "Pending"},
            });
            let spec = json!({"volumes": [{"persistentVolumeClaim": {"claimName": mounted}}]});
            let objects = [claim, json!({"apiVersion": "v1", "kind": "Pod", "spec": spec})];
            Vec::from_iter(
                pending(&OfflineSimulation::new(1.0).0, &objects.into_iter().map(Into::into).collect())
                    .map(|pending| pending.wait),
            )
        };
        assert_eq!(wait("fast", "data"), [WaitsFor::Node(PROVISIONING)]);
        assert_eq!(wait("fast", "other"), [WaitsFor::Intended]);
        assert_eq!(wait("", "data"), [WaitsFor::UncertainController]);
    }
}
