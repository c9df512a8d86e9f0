//! Plays a CSI driver: makes a volume for each claim, keeps it as the claim asks, and deletes it once it is released.
//! Kubernetes' own binder does the rest.

use std::collections::BTreeMap;

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Need,
};
use k8s_openapi::{
    api::core::v1::{
        CSIPersistentVolumeSource, ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use serde_json::json;

use super::{
    action::{NodeAction, NodeOperation},
    pass::NodePass,
};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{SpecAndStatus, attributes_class, awaits_consumer, claim_of, class_of, has_volume, is, needs_new_volume},
    simulation::Simulation,
};

pub(super) const PROVISIONER: &str = "driftsim.invalid";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// Whether the simulated driver made this volume.
pub fn is_provisioned(volume: &Object) -> bool {
    volume.annotation(PROVISIONED_BY) == Some(PROVISIONER)
}

pub(super) fn actions(pass: &NodePass) -> Vec<NodeAction> {
    let objects = pass.objects;
    let is_due = |claim: &Typed<PersistentVolumeClaim>| {
        needs_new_volume(objects, claim)
            && !awaits_consumer(objects, claim)
            && !has_volume(objects, claim)
            && missing_class(pass.simulation, objects, claim).is_none()
    };
    let own = objects.list::<PersistentVolume>().filter(|volume| is_provisioned(&volume.object));
    (objects.list().filter(is_due).map(|claim| provision(pass, &claim)))
        .chain(own.filter_map(|volume| deletion(&volume).or_else(|| modification(objects, &volume))))
        .collect()
}

/// Returns the StorageClass that a claim waits for, if the cluster is a copy which shows that there is none.
pub fn missing_class(simulation: &Simulation, objects: &Snapshot, claim: &PersistentVolumeClaim) -> Option<ObjectKey> {
    let class = ObjectKey::new("storage.k8s.io", "StorageClass", None, claim.spec().storage_class_name.as_deref()?);
    let is_missing = simulation.covers(&class) && objects.get(&class).is_none() && needs_new_volume(objects, claim);
    (is_missing && simulation.needs().declared(&class).is_none()).then_some(class)
}

/// Returns the creation of a claim's volume, or first the stand-in for its class. No StorageClass is created for a
/// class of the user's cluster, so that a later version may bring one of that name.
fn provision(pass: &NodePass, claim: &Typed<PersistentVolumeClaim>) -> NodeAction {
    let name = claim.spec().storage_class_name.as_deref().unwrap_or_default();
    let need = Need::Object(ObjectKey::new("storage.k8s.io", "StorageClass", None, name));
    let is_lacking = class_of(pass.objects, claim).is_none() && !pass.simulation.needs().is_met(&need);
    let stand_in = is_lacking
        .then(|| pass.stand_in(&claim.object, need, false))
        .filter(|stand_in| stand_in.evidence.provider().is_stood_in_for());
    let create = || NodeOperation::Create(json!(volume_for(pass.objects, claim)));
    NodeAction::new(
        &claim.object,
        "has no volume",
        stand_in.map_or_else(create, |stand_in| NodeOperation::StandIn(stand_in, None)),
    )
}

/// Returns the deletion of a volume that is released and is not to be retained.
fn deletion(volume: &Typed<PersistentVolume>) -> Option<NodeAction> {
    let due = is(&volume.status().phase, "Released")
        && is(&volume.spec().persistent_volume_reclaim_policy, "Delete")
        && !volume.object.is_terminating();
    due.then(|| NodeAction::new(&volume.object, "is released", NodeOperation::Delete))
}

/// Returns the next write for a claim that asks for another size or VolumeAttributesClass: first to the volume, and
/// then to the claim's status.
fn modification(objects: &Snapshot, volume: &Typed<PersistentVolume>) -> Option<NodeAction> {
    let claim = claim_of(objects, volume)
        .filter(|claim| is(&claim.status().phase, "Bound") && !claim.object.is_terminating())?;
    let capacity = capacity_for(&claim);
    let class = attributes_class(&claim);
    let lags =
        |size: &Option<_>, name: &Option<String>| *size != capacity || class.is_some_and(|class| !is(name, class));
    if lags(&volume.spec().capacity, &volume.spec().volume_attributes_class_name) {
        let spec = json!({"capacity": capacity, "volumeAttributesClassName": class});
        return Some(NodeAction::new(&volume.object, "is not as its claim asks", NodeOperation::Patch(spec)));
    }
    lags(&claim.status().capacity, &claim.status().current_volume_attributes_class_name).then(|| {
        let status = json!({"capacity": capacity, "currentVolumeAttributesClassName": class});
        NodeAction::new(&claim.object, "is being modified", NodeOperation::Status(status))
    })
}

fn capacity_for(claim: &PersistentVolumeClaim) -> Option<BTreeMap<String, Quantity>> {
    let size = claim.spec().resources.as_ref()?.requests.as_ref()?.get("storage")?;
    Some([("storage".into(), size.clone())].into())
}

/// Builds a volume that fits the claim and is reserved for it.
pub(super) fn volume_for(objects: &Snapshot, claim: &Typed<PersistentVolumeClaim>) -> PersistentVolume {
    let spec = claim.spec();
    let uid = claim.object.uid();
    let policy = class_of(objects, claim).and_then(|class| class.reclaim_policy.clone());
    let user = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("PersistentVolumeClaim".into()),
        namespace: claim.metadata.namespace.clone(),
        name: claim.metadata.name.clone(),
        uid: Some(uid.into()),
        ..Default::default()
    };
    let source =
        CSIPersistentVolumeSource { driver: PROVISIONER.into(), volume_handle: uid.into(), ..Default::default() };
    PersistentVolume {
        metadata: ObjectMeta {
            name: spec.volume_name.clone().filter(|name| !name.is_empty()).or(Some(format!("pvc-{uid}"))),
            annotations: Some([(PROVISIONED_BY.into(), PROVISIONER.into())].into()),
            ..Default::default()
        },
        spec: Some(PersistentVolumeSpec {
            capacity: capacity_for(claim),
            access_modes: spec.access_modes.clone(),
            volume_mode: spec.volume_mode.clone(),
            storage_class_name: spec.storage_class_name.clone(),
            volume_attributes_class_name: attributes_class(claim).map(Into::into),
            persistent_volume_reclaim_policy: Some(policy.unwrap_or_else(|| "Delete".into())),
            csi: Some(source),
            claim_ref: Some(user),
            ..Default::default()
        }),
        status: None,
    }
}
