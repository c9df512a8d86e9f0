//! Finishes the deletion of objects whose CRD is stood in for. Such a CRD has no controller here, while the user's
//! cluster has one that would remove the finalizers.

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

use super::action::{NodeAction, NodeOperation};
use crate::{mirror::Snapshot, needs::STAND_IN};

/// The garbage collector's own finalizers, which it removes here too.
const KEPT: [&str; 2] = ["orphan", "foregroundDeletion"];

pub(super) fn actions(objects: &Snapshot) -> impl Iterator<Item = NodeAction> {
    let crds = objects.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
    let kinds = crds.filter(|crd| crd.label(STAND_IN).is_some()).map(|crd| &crd["spec"]);
    let resources = kinds.flat_map(|spec| objects.of_kind(text(&spec["group"]), text(&spec["names"]["kind"])));
    resources.filter(|object| object.is_terminating()).filter_map(release)
}

/// Returns the removal of an object's other finalizers, if it has any.
fn release(object: &Object) -> Option<NodeAction> {
    let all = items(&object["metadata"]["finalizers"]);
    let kept: Vec<Value> = all.iter().filter(|name| KEPT.contains(&text(name))).cloned().collect();
    (kept.len() < all.len()).then(|| NodeAction::new(object, "waits for a finalizer", NodeOperation::Finalizers(kept)))
}
