//! What a reference may point at, and whether that is there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    checks::shared::{has_target_port, selected},
    history::State,
    object::{
        Object, ObjectKey, picks, text,
        views::{PodView, ServicePortView},
    },
    products::listed_keys,
};

/// What a reference points at.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Object(ObjectKey),
    /// A key of a Secret or ConfigMap, or a Service's port by name or number.
    Part(ObjectKey, Value),
    /// The pods that the referring Service selects.
    Pods,
    /// This port of the referring Service, in the pods that it selects.
    PodPort(Value),
    /// The Services or pods that the referring monitor selects.
    Monitored,
    /// The port of this name, in one of the Services or pods that the referring monitor selects.
    MonitoredPort(Value),
}

impl Target {
    /// The object that the reference names, unless it selects by labels.
    pub fn key(&self) -> Option<&ObjectKey> {
        match self {
            Self::Object(key) | Self::Part(key, _) => Some(key),
            _ => None,
        }
    }

    /// Whether the target is in `state`, for a reference in the object `from`.
    pub fn resolves(&self, state: &State, from: &Object) -> bool {
        let live = |key| state.get(key).filter(|object| !object.is_terminating());
        match self {
            Self::Object(key) => live(key).is_some() || listed(state, key).is_some(),
            Self::Part(key, part) if live(key).is_none() => {
                listed(state, key).is_some_and(|keys| keys.contains(text(part)))
            }
            Self::Part(key, part) => live(key).is_some_and(|object| {
                let service = object.as_service();
                object.as_data().value(text(part)).is_some()
                    || service.is_external_name()
                    || service.ports().any(|port| port.answers_to(part))
            }),
            Self::Pods => !selected(state, from).is_empty(),
            Self::PodPort(port) => {
                let pods = selected(state, from);
                pods.is_empty() || has_target_port(&pods, ServicePortView(port))
            }
            Self::Monitored => !monitored(state, from).is_empty(),
            Self::MonitoredPort(name) => {
                let targets = monitored(state, from);
                let has_port = |target: &&Object| {
                    let of_pods = target.pod().into_iter().flat_map(PodView::ports).map(|port| port.name());
                    let of_service = target.as_service().ports().map(|port| port.name());
                    of_pods.chain(of_service).flatten().any(|own| *name == own)
                };
                targets.is_empty() || targets.iter().any(has_port)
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
    let view = monitor.as_monitor();
    let is_near = |object: &Object| match view.namespaces() {
        _ if view.selects_all_namespaces() => true,
        names if names.is_empty() => object.namespace() == monitor.namespace(),
        mut names => names.any(|name| name == object.namespace()),
    };
    let is_picked = |object: &&Object| {
        let labels = match (monitor.kind(), object.kind()) {
            ("ServiceMonitor", "Service") => Some(object.as_any().labels()),
            ("PodMonitor", "Deployment" | "StatefulSet" | "DaemonSet") => object.pod().map(PodView::labels),
            _ => None,
        };
        labels.is_some_and(|labels| picks(view.selector(), labels)) && is_near(object)
    };
    state.values().copied().filter(is_picked).collect()
}
