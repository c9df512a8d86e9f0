//! Lets kind's one node take the pods and the claims that are meant for the user's nodes and storage classes.

use driftsim_core::{
    object::{Object, ObjectKey},
    pods::{inputs, replicas},
    recording::{Need, Provider, StandIn},
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;

use super::{
    action::{NodeAction, NodeOperation},
    pass::NodePass,
};
use crate::{
    mirror::Typed,
    needs::STAND_IN,
    objects::{PodExt, SpecAndStatus, class_of, is},
};

/// The annotation with which the scheduler has a claim provisioned for a node.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Returns the creation of each StorageClass that a claim lacks, as a copy of the default one.
pub(super) fn classes(pass: &NodePass) -> Vec<NodeAction> {
    let Some(model) = pass.objects.of_kind("storage.k8s.io", "StorageClass").find(|class| class.name() == "standard")
    else {
        return Vec::new();
    };
    let action = |claim: Typed<PersistentVolumeClaim>| {
        let name = claim.spec().storage_class_name.as_deref().filter(|name| !name.is_empty())?;
        let key = ObjectKey::new("storage.k8s.io", "StorageClass", None, name);
        let stand_in = pass.stand_in(&claim.object, Need::Object(key), false);
        let mut class = model.to_value();
        class["metadata"] = json!({"name": name, "labels": {STAND_IN: "true"}});
        let is_stood_in_for = stand_in.evidence.provider().is_stood_in_for();
        let operation = NodeOperation::StandIn(stand_in, Some(Box::new(NodeOperation::Create(class))));
        is_stood_in_for.then(|| NodeAction::new(&claim.object, "has no StorageClass", operation))
    };
    let pending = pass.objects.list::<PersistentVolumeClaim>().filter(|claim| is(&claim.status().phase, "Pending"));
    pending.filter(|claim| class_of(pass.objects, claim).is_none()).filter_map(action).collect()
}

/// Returns the next write for a pod that the scheduler keeps from its siblings, or leaves to another scheduler. It is put
/// on the node all the same, once its claims have their volumes there.
pub(super) fn placement(pass: &NodePass, pod: &Typed<Pod>) -> Option<NodeAction> {
    let object = &pod.object;
    let node = pass.objects.of_kind("", "Node").next()?.name();
    let verdict = pod.unschedulable().and_then(|verdict| verdict.message.as_deref()).unwrap_or_default();
    let need = match pod.spec().scheduler_name.as_ref().filter(|name| *name != "default-scheduler") {
        _ if pod.is_scheduled() || pod.is_gated() => return None,
        Some(name) => Need::Scheduler(name.clone()),
        None if verdict.contains("anti-affinity") || verdict.contains("topology spread") => {
            Need::Nodes(pass.objects.get(&pass.workload_of(object)).map_or(1, replicas).max(2) as usize)
        }
        None => return None,
    };
    let claims = inputs(object).into_iter().filter_map(|input| pass.objects.get(&input.object));
    let is_unplaced =
        |claim: &&Object| claim["status"]["phase"] == "Pending" && claim.annotation(SELECTED_NODE).is_none();
    if let Some(claim) = { claims }.find(is_unplaced) {
        let metadata =
            json!({"name": claim.name(), "namespace": claim.namespace(), "annotations": {SELECTED_NODE: node}});
        let patch = json!({"apiVersion": "v1", "kind": claim.kind(), "metadata": metadata});
        return Some(NodeAction::new(claim, "has no node", NodeOperation::Amend(patch)));
    }
    // The local cluster tells whether the user's needs more nodes than before. One node says nothing of that.
    let stand_in = StandIn { object: pass.workload_of(object), need, evidence: Provider::Environment.into() };
    let bind = NodeOperation::StandIn(stand_in, Some(Box::new(NodeOperation::Bind(node.into()))));
    Some(NodeAction::new(object, "is not scheduled", bind))
}
