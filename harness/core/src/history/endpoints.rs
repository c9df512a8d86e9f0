//! How many ready pods each Service had in the course of a step.

use std::collections::{BTreeMap, BTreeSet};

use super::Step;
use crate::{
    object::{Object, ObjectKey, items},
    pods::{containers, runs_for_ever},
    recording::Verb,
};

/// One Service's ready endpoints during one step.
pub struct Endpoints {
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
    /// For each Service that has a selector. They are counted from the pods, since EndpointSlices merge quick changes.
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
                pods.extend(is_ready.then_some((key, object)));
                for (name, (service, serving)) in &mut services {
                    serving.remove(key);
                    serving.extend((is_ready && serves(service, object)).then_some(key));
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
    object.kind() == "Service" && object["spec"]["selector"].is_object() && object["spec"]["type"] != "ExternalName"
}

fn serving<'a>(service: &Object, pods: &BTreeMap<&'a ObjectKey, &Object>) -> BTreeSet<&'a ObjectKey> {
    pods.iter().filter(|(_, pod)| serves(service, pod)).map(|(key, _)| *key).collect()
}

/// A pod is left out of a port whose `targetPort` is a name that it lacks.
fn serves(service: &Object, pod: &Object) -> bool {
    let has = |name: &str| containers(pod).flat_map(|it| items(&it["ports"])).any(|port| port["name"] == name);
    let ports = items(&service["spec"]["ports"]);
    service.selects(pod)
        && runs_for_ever(pod)
        && (ports.is_empty() || ports.iter().any(|port| port["targetPort"].as_str().is_none_or(has)))
}
