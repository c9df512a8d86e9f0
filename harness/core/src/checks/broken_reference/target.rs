//! What a reference may point at, and whether that is there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    checks::shared::{has_target_port, selected},
    history::State,
    object::{Object, ObjectKey, items, picks, text},
    pods::{containers, pod_of},
    products::listed_keys,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Object(ObjectKey),
    /// A key of a Secret or ConfigMap, or a Service's port by name or number.
    Part(ObjectKey, Value),
    /// The pods that the referring Service selects.
    Pods,
    /// This port of the referring Service, in those pods.
    PodPort(Value),
    /// The Services or pods that the referring monitor selects.
    Monitored,
    /// The port of this name in one of those.
    MonitoredPort(Value),
}

impl Target {
    pub fn key(&self) -> Option<&ObjectKey> {
        match self {
            Self::Object(key) | Self::Part(key, _) => Some(key),
            _ => None,
        }
    }

    pub fn resolves(&self, state: &State, from: &Object) -> bool {
        let live = |key| state.get(key).filter(|object| !object.is_terminating());
        match self {
            Self::Object(key) => live(key).is_some() || listed(state, key).is_some(),
            Self::Part(key, part) if live(key).is_none() => {
                listed(state, key).is_some_and(|keys| keys.contains(text(part)))
            }
            Self::Part(key, part) => live(key).is_some_and(|object| {
                ["data", "binaryData"].iter().any(|field| object[field].get(text(part)).is_some())
                    || object["spec"]["type"] == "ExternalName"
                    || items(&object["spec"]["ports"]).iter().any(|port| port["name"] == *part || port["port"] == *part)
            }),
            Self::Pods => !selected(state, from).is_empty(),
            Self::PodPort(port) => {
                let pods = selected(state, from);
                pods.is_empty() || has_target_port(&pods, port)
            }
            Self::Monitored => !monitored(state, from).is_empty(),
            Self::MonitoredPort(name) => {
                let targets = monitored(state, from);
                let has_it = |target: &&Object| {
                    let of_pods =
                        pod_of(target).into_iter().flat_map(|(_, pod)| containers(pod)).map(|it| &it["ports"]);
                    of_pods.chain([&target["spec"]["ports"]]).flat_map(items).any(|port| port["name"] == *name)
                };
                targets.is_empty() || targets.iter().any(has_it)
            }
        }
    }
}

/// The keys of a Secret that an operator would make, if its custom resource lists them all.
pub(super) fn listed<'r>(state: &State<'r>, secret: &ObjectKey) -> Option<BTreeSet<&'r str>> {
    listed_keys(state.values().copied().filter(|object| !object.is_terminating()), secret)
}

/// The Services that a ServiceMonitor selects, or the workloads whose pods a PodMonitor does.
pub(super) fn monitored<'r>(state: &State<'r>, monitor: &Object) -> Vec<&'r Object> {
    let spec = &monitor["spec"];
    let namespaces = &monitor["spec"]["namespaceSelector"];
    let is_near = |object: &Object| match items(&namespaces["matchNames"]) {
        _ if namespaces["any"] == true => true,
        [] => object.namespace() == monitor.namespace(),
        names => names.iter().any(|name| name.as_str() == object.namespace()),
    };
    let is_picked = |object: &&Object| {
        let labelled = match (monitor.kind(), object.kind()) {
            ("ServiceMonitor", "Service") => Some(&***object),
            ("PodMonitor", "Deployment" | "StatefulSet" | "DaemonSet") => pod_of(object).map(|(_, pod)| pod),
            _ => None,
        };
        labelled.is_some_and(|it| picks(&spec["selector"], &it["metadata"]["labels"])) && is_near(object)
    };
    state.values().copied().filter(is_picked).collect()
}
