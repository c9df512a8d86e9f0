//! How claims, volumes and their classes belong together.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};

use super::{
    pod::PodExt,
    spec_and_status::{SpecAndStatus, is},
};
use crate::mirror::{Snapshot, Typed};

/// Returns the claim's StorageClass, if it names one that exists.
pub fn class_of(objects: &Snapshot, claim: &PersistentVolumeClaim) -> Option<Typed<StorageClass>> {
    objects.find(None, claim.spec().storage_class_name.as_ref()?)
}

/// Returns the name of the claim's VolumeAttributesClass, if it has one.
pub fn attributes_class(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec().volume_attributes_class_name.as_deref().filter(|name| !name.is_empty())
}

/// Returns the claim that a volume is bound to, or is about to be, if that still exists.
pub fn claim_of(objects: &Snapshot, volume: &PersistentVolume) -> Option<Typed<PersistentVolumeClaim>> {
    let user = volume.spec().claim_ref.as_ref()?;
    let claim = objects.find::<PersistentVolumeClaim>(user.namespace.as_deref(), user.name.as_ref()?)?;
    (claim.metadata.uid == user.uid).then_some(claim)
}

/// Whether a volume names this very claim as its own.
pub fn has_volume(objects: &Snapshot, claim: &PersistentVolumeClaim) -> bool {
    let mut volumes = objects.list::<PersistentVolume>();
    volumes.any(|volume| volume.spec().claim_ref.as_ref().is_some_and(|user| user.uid == claim.metadata.uid))
}

/// Whether the claim's class delays the binding until a pod has a node, and none has yet.
pub fn awaits_consumer(objects: &Snapshot, claim: &PersistentVolumeClaim) -> bool {
    let metadata = &claim.metadata;
    let name = claim.metadata.name.as_deref().unwrap_or_default();
    is_delayed(objects, claim)
        && !metadata.annotations.as_ref().is_some_and(|all| all.contains_key("volume.kubernetes.io/selected-node"))
        && !objects.list::<Pod>().any(|pod| pod.is_scheduled() && pod.mounts(metadata.namespace.as_deref(), name))
}

/// Whether the claim's class has the binding mode WaitForFirstConsumer.
fn is_delayed(objects: &Snapshot, claim: &PersistentVolumeClaim) -> bool {
    class_of(objects, claim).is_some_and(|class| is(&class.volume_binding_mode, "WaitForFirstConsumer"))
}

/// Whether a provisioner must make the claim's volume. That is not so for a claim that asks for no class, or that the
/// binder can give an existing volume.
pub fn needs_new_volume(objects: &Snapshot, claim: &PersistentVolumeClaim) -> bool {
    let spec = claim.spec();
    let metadata = &claim.metadata;
    // With this mode the binder leaves the choice of an existing volume to the scheduler.
    let deferred = is_delayed(objects, claim);
    let is_available = |volume: Typed<PersistentVolume>| match &volume.spec().claim_ref {
        None => !deferred && volume.spec().storage_class_name == spec.storage_class_name,
        Some(user) => user.uid.is_none() && user.name == metadata.name && user.namespace == metadata.namespace,
    };
    metadata.deletion_timestamp.is_none()
        && spec.volume_name.as_ref().is_none_or(String::is_empty)
        && spec.storage_class_name.as_ref().is_some_and(|name| !name.is_empty())
        && !objects.list().any(is_available)
}
