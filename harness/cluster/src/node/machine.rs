//! The Node objects.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, items, picks, text},
    scenario::Architecture,
};
use serde_json::{Value, json};

use super::{action::WRITE, volumes::PROVISIONER};
use crate::{
    needs::STAND_IN,
    network,
    simulation::{Simulation, seconds_ago},
};

/// The names of the simulated nodes. Each is the only node of a zone with the same name.
pub(super) const NODES: [&str; 3] = ["driftsim-a", "driftsim-b", "driftsim-c"];

/// Creates the Nodes and the default StorageClass, unless the cluster is a copy that has the real ones.
pub fn register(simulation: &Simulation, kubernetes: &str, architecture: Architecture) -> Result<()> {
    // The class is not named `standard`, which a chart may bring itself.
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "driftsim", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "allowVolumeExpansion": true,
    });
    for object in NODES
        .map(|name| node(name, name, &format!("v{kubernetes}"), &json!(architecture)))
        .into_iter()
        .chain([class])
        .map(Object::from)
    {
        if simulation.covers(&object.key()) {
            continue;
        }
        simulation
            .api
            .create(&object, WRITE)?
            .with_context(|| format!("cannot create the simulated {}", object["kind"]))?;
    }
    Ok(())
}

/// Builds a ready Node with more room than any chart needs.
fn node(name: &str, zone: &str, version: &str, architecture: &Value) -> Value {
    let room = json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "100Ti", "pods": "10000"});
    let now = seconds_ago(0);
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": architecture,
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": architecture,
            "topology.kubernetes.io/region": "driftsim",
            "topology.kubernetes.io/zone": zone,
        }},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": network::NODE}],
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": architecture},
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "KubeletReady",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        },
    })
}

/// A pod's `nodeSelector` and required node affinity. A node must meet all the requirements of one of the alternatives.
pub(super) struct NodeSelector(Vec<Vec<Value>>);

impl NodeSelector {
    pub fn of(pod: &Value) -> Self {
        let labels = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
        let common: Vec<Value> =
            labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})).collect();
        let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        Self(match items(&required["nodeSelectorTerms"]) {
            [] => vec![common],
            terms => terms.iter().map(|term| [&common, items(&term["matchExpressions"])].concat()).collect(),
        })
    }

    /// Whether a pod with this selector may run on the node.
    pub fn picks(&self, node: &Value) -> bool {
        self.0.iter().any(|all| all.is_empty() || picks(&json!({"matchExpressions": all}), &node["metadata"]["labels"]))
    }
}

/// A selector is shown as its first alternative.
impl fmt::Display for NodeSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |requirement: &Value| {
            let key = text(&requirement["key"]);
            let values = Vec::from_iter(items(&requirement["values"]).iter().map(text));
            match text(&requirement["operator"]) {
                "In" => format!("{key}={}", values.join("|")),
                "Exists" => key.into(),
                operator => format!("{key} {operator} {}", values.join("|")).trim_end().into(),
            }
        };
        f.write_str(&Vec::from_iter(self.0[0].iter().map(show)).join(", "))
    }
}

/// Builds a node like `model` that the selector picks. Returns `None` if the selector contradicts itself.
pub(super) fn node_with(model: &Object, selector: &NodeSelector) -> Option<Value> {
    let mut hash = DefaultHasher::new();
    selector.to_string().hash(&mut hash);
    let name = format!("driftsim-{:x}", hash.finish() as u32);
    let info = &model["status"]["nodeInfo"];
    let mut node = node(&name, NODES[0], text(&info["kubeletVersion"]), &info["architecture"]);
    let labels = node["metadata"]["labels"].as_object_mut()?;
    labels.insert(STAND_IN.into(), "true".into());
    for requirement in &selector.0[0] {
        let key = text(&requirement["key"]);
        let first = text(&requirement["values"][0]);
        let value = match text(&requirement["operator"]) {
            _ if picks(&json!({"matchExpressions": [requirement]}), &labels.clone().into()) => continue,
            "In" => Some(first.into()),
            "Exists" => Some("true".into()),
            "Gt" => Some(first.parse::<i64>().ok()?.saturating_add(1).to_string()),
            "Lt" => Some(first.parse::<i64>().ok()?.saturating_sub(1).to_string()),
            _ => None,
        };
        match value {
            Some(value) => labels.insert(key.into(), Value::String(value)),
            None => labels.remove(key),
        };
    }
    selector.picks(&node).then_some(node)
}
