//! Objects without which a pod is not even created or scheduled. A stand-in for one is a real object.

use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    pods::{Via, account_of, inputs, pod_of},
    recording::{Need, Obstacle, ProviderEvidence},
};
use serde_json::{Value, json};

use super::{
    action::{NodeAction, NodeOperation},
    machine::{NodeSelector, node_with},
    pass::NodePass,
};
use crate::{mirror::Snapshot, needs::STAND_IN};

const WORKLOADS: [(&str, &str); 4] =
    [("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "Job")];

/// Returns the stand-ins that the pods of live workloads, and the bare pods that are about to come, need to be
/// admitted.
pub(super) fn actions(pass: &NodePass) -> Vec<NodeAction> {
    // A bare pod is refused at once, so its needs are met before it comes.
    let coming: Vec<Object> = {
        let needs = pass.simulation.needs();
        let Some(expected) = needs.current().filter(|_| needs.is_informed()) else { return Vec::new() };
        let pods = expected
            .declared()
            .iter()
            .filter(|declared| declared.object.kind() == "Pod" && !declared.is_hook_only_of("test"));
        pods.map(|declared| declared.object.clone()).collect()
    };
    let live = WORKLOADS.iter().flat_map(|(group, kind)| pass.objects.of_kind(group, kind));
    let wants_pods = |workload: &&Object| {
        let namespace =
            pass.objects.get(&ObjectKey::new("", "Namespace", None, workload.namespace().unwrap_or_default()));
        namespace.is_some_and(|namespace| !namespace.is_terminating())
            && !(workload.is_terminating()
                || workload["spec"]["replicas"] == 0
                || workload.condition_is_true("Complete"))
    };
    let mut actions = Vec::new();
    for workload in live.chain(&coming).filter(wants_pods) {
        for need in needs(pass.objects, workload) {
            let Some(create) = need.object().map(|key| object_for(pass, key)) else { continue };
            let stand_in = pass.stand_in(workload, need, false);
            if stand_in.evidence.provider().is_stood_in_for() {
                let operation = NodeOperation::StandIn(stand_in, Some(Box::new(NodeOperation::Create(create))));
                actions.push(NodeAction::new(workload, "lacks an object that its pods need", operation));
            }
        }
        if workload.kind() == "DaemonSet" {
            actions.extend(labelled_node(pass, workload));
        }
    }
    actions
}

/// Returns the account, the classes and the claims that a pod or a template names and the cluster lacks.
pub(super) fn needs(objects: &Snapshot, workload: &Object) -> Vec<Need> {
    let Some((_, pod)) = pod_of(workload) else { return Vec::new() };
    let classes = [
        ("scheduling.k8s.io", "PriorityClass", "priorityClassName"),
        ("node.k8s.io", "RuntimeClass", "runtimeClassName"),
    ];
    let classes = classes.map(|(group, kind, field)| ObjectKey::new(group, kind, None, text(&pod["spec"][field])));
    let is_from_template = |via| {
        items(&workload["spec"]["volumeClaimTemplates"])
            .iter()
            .any(|template| via == Via::Volume { name: text(&template["metadata"]["name"]) })
    };
    let claims = inputs(workload)
        .into_iter()
        .filter(|input| input.object.kind == "PersistentVolumeClaim" && !is_from_template(input.via));
    // A pod that exists has been admitted.
    let admitted = account_of(workload)
        .into_iter()
        .chain(classes)
        .filter(|_| workload.kind() != "Pod" || workload.uid().is_empty());
    let named = admitted.chain(claims.map(|input| input.object)).filter(|key| !key.name.is_empty());
    named.filter(|key| objects.get(key).is_none()).map(Need::Object).collect()
}

/// Builds the object that stands in: the one that the user applies later, or else a minimal one.
fn object_for(pass: &NodePass, key: &ObjectKey) -> Value {
    if let Some(own) =
        pass.simulation.needs().current().and_then(|delivery| delivery.later.iter().find(|own| own.key() == *key))
    {
        return own.to_value();
    }
    let mut object = match key.kind.as_str() {
        "PriorityClass" => json!({"value": 0}),
        "RuntimeClass" => json!({"handler": "runc"}),
        // The claim is the user's, so nothing is known against its access mode.
        "PersistentVolumeClaim" => {
            // kind's provisioner serves only the mode that its one node needs.
            let mode = if pass.simulation.is_kind() { "ReadWriteOnce" } else { "ReadWriteMany" };
            json!({"spec": {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}})
        }
        _ => json!({}),
    };
    object["apiVersion"] = format!("{}/v1", key.group).trim_start_matches('/').into();
    object["kind"] = key.kind.clone().into();
    object["metadata"] = json!({"name": key.name, "namespace": key.namespace, "labels": {STAND_IN: "true"}});
    object
}

/// Returns the creation of a further node, for a pod or a DaemonSet whose selector picks none. kind's node gets the
/// labels itself.
pub(super) fn labelled_node(pass: &NodePass, workload: &Object) -> Option<NodeAction> {
    let selector = NodeSelector::of(pod_of(workload)?.1);
    let mut nodes = pass.objects.of_kind("", "Node").peekable();
    let model = *nodes.peek()?;
    if pass.simulation.has_all_nodes() || nodes.any(|node| selector.picks(node)) {
        return None;
    }
    let node = node_with(model, &selector)?;
    let create = match pass.simulation.is_kind() {
        true => NodeOperation::Amend(with_labels_of(model, &node)?),
        false => NodeOperation::Create(node),
    };
    let stand_in = pass.stand_in(workload, Need::NodeLabels(selector.to_string()), false);
    Some(NodeAction::new(workload, "has no node", NodeOperation::StandIn(stand_in, Some(Box::new(create)))))
}

/// Returns the patch that gives a real node the labels of `wanted` that it lacks. `None` if it lacks none.
fn with_labels_of(node: &Object, wanted: &Value) -> Option<Value> {
    let mut labels = wanted["metadata"]["labels"].as_object()?.clone();
    labels.retain(|name, _| node.label(name).is_none());
    (!labels.is_empty())
        .then(|| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name(), "labels": labels}}))
}

/// Returns the missing object that keeps a workload's pods from being admitted, if no stand-in will help.
pub fn admission_obstacle(pass: &NodePass, workload: &Object) -> Option<(Obstacle, ProviderEvidence)> {
    let takes_stand_ins = pass.simulation.is_private;
    let mut missing = needs(pass.objects, workload).into_iter().map(|need| pass.stand_in(workload, need, false));
    let lasting = missing.find(|stand_in| !takes_stand_ins || !stand_in.evidence.provider().is_stood_in_for())?;
    Some((Obstacle::Lacks(lasting.need), lasting.evidence))
}
