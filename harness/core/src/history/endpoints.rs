//! How many ready pods each Service had in the course of a step.

use std::collections::{BTreeMap, BTreeSet};

use super::Step;
use crate::{
    object::{Object, ObjectKey},
    recording::Verb,
};

/// One Service's ready endpoints during one step.
pub struct Endpoints {
    /// The number when the step began.
    pub before: usize,
    /// Each new number, with its round.
    pub changes: Vec<(u32, usize)>,
}

impl Endpoints {
    pub fn after(&self) -> usize {
        self.changes.last().map_or(self.before, |(_, count)| *count)
    }

    pub fn fewest(&self) -> usize {
        self.changes.iter().map(|(_, count)| *count).fold(self.before, usize::min)
    }
}

impl Step<'_> {
    /// The endpoints of each Service that has a selector. They are counted from the pods, since EndpointSlices merge
    /// quick changes.
    pub fn endpoints(&self) -> BTreeMap<ObjectKey, Endpoints> {
        let mut pods: BTreeMap<&ObjectKey, &Object> =
            self.before.iter().filter(|(_, pod)| pod.is_ready_pod()).map(|(key, pod)| (key, *pod)).collect();
        let mut services = BTreeMap::new();
        let mut all = BTreeMap::new();
        for (key, service) in self.before.iter().filter(|(_, object)| has_selector(object)) {
            let serving = serving(service, &pods);
            all.insert(key.clone(), Endpoints { before: serving.len(), changes: Vec::new() });
            services.insert(key, (*service, serving));
        }
        for change in &self.changes {
            let key = &change.key;
            let object = change.object;
            let exists = change.verb != Verb::Deleted;
            let mut note = |service: &ObjectKey, count: usize| {
                let own = all.entry(service.clone()).or_insert(Endpoints { before: 0, changes: Vec::new() });
                if own.after() != count {
                    own.changes.push((change.round, count));
                }
            };
            if key.is("", "Pod") {
                let is_ready = exists && object.is_ready_pod();
                pods.remove(key);
                if is_ready {
                    pods.insert(key, object);
                }
                for (name, (service, serving)) in &mut services {
                    serving.remove(key);
                    if is_ready && serves(service, object) {
                        serving.insert(key);
                    }
                    note(name, serving.len());
                }
            } else if exists && has_selector(object) {
                let serving = serving(object, &pods);
                note(key, serving.len());
                services.insert(key, (object, serving));
            } else if services.remove(key).is_some() {
                note(key, 0);
            }
        }
        all
    }
}

fn has_selector(object: &Object) -> bool {
    object.kind() == "Service" && object.as_service().selector().is_object() && !object.as_service().is_external_name()
}

/// The Service's endpoints among the ready `pods`.
fn serving<'a>(service: &Object, pods: &BTreeMap<&'a ObjectKey, &Object>) -> BTreeSet<&'a ObjectKey> {
    pods.iter().filter(|(_, pod)| serves(service, pod)).map(|(key, _)| *key).collect()
}

/// Whether a ready pod is an endpoint of the Service. It is left out of a port whose `targetPort` is a name that it
/// lacks.
fn serves(service: &Object, pod: &Object) -> bool {
    let has_port = |name: &str| pod.as_pod().has_port_named(name);
    let mut ports = service.as_service().ports();
    service.selects(pod)
        && pod.as_pod().runs_for_ever()
        && (ports.is_empty() || ports.any(|port| port.target().as_str().is_none_or(has_port)))
}
