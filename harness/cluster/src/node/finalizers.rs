//! Finishes the deletion of objects whose CRD is stood in for, and of copied ones. The controllers that would remove
//! their finalizers run on the user's cluster, and not here.

use driftsim_core::object::{Object, is_kubernetes_finalizer, items, text};
use serde_json::Value;

use super::action::{NodeAction, NodeOperation};
use crate::{mirror::Snapshot, needs::STAND_IN, simulation::Simulation};

/// The garbage collector's own finalizers, which it removes here too.
const KEPT: [&str; 2] = ["orphan", "foregroundDeletion"];

/// The finalizer of a cloud's controller, which has the domain of those that Kubernetes removes here.
const LOAD_BALANCER: &str = "service.kubernetes.io/load-balancer-cleanup";

pub(super) fn actions(simulation: &Simulation, objects: &Snapshot) -> Vec<NodeAction> {
    let crds = objects.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
    let kinds = crds.filter(|crd| crd.label(STAND_IN).is_some()).map(|crd| &crd["spec"]);
    let resources = kinds.flat_map(|spec| objects.of_kind(text(&spec["group"]), text(&spec["names"]["kind"])));
    let deleted = resources.filter(|object| object.is_terminating());
    let mut actions = Vec::from_iter(deleted.filter_map(|object| release(object, |name| KEPT.contains(&name))));
    if let Some(copied) = simulation.copied.get() {
        for object in objects.all().filter(|object| copied.was_deleted_here(object)) {
            if let Some(action) = release(object, |name| is_kubernetes_finalizer(name) && name != LOAD_BALANCER) {
                simulation.disclose("finalizers", "those of copied objects are removed, as their controllers would");
                actions.push(action);
            }
        }
    }
    actions
}

/// Returns the removal of those of an object's finalizers that do not stay, if it has any.
fn release(object: &Object, stays: fn(&str) -> bool) -> Option<NodeAction> {
    let all = items(&object["metadata"]["finalizers"]);
    let kept: Vec<Value> = all.iter().filter(|name| stays(text(name))).cloned().collect();
    (kept.len() < all.len()).then(|| NodeAction::new(object, "waits for a finalizer", NodeOperation::Finalizers(kept)))
}
