//! Which pods a Service's port leads to.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use driftsim_core::object::{Object, items};

use crate::{
    cluster::{
        node::{Fate, fate},
        owners::{template_pod, workloads},
        scene::Scene,
    },
    mirror::Mirror,
};

/// Below the 10 s that a webhook call may take by default.
const START_UP: Duration = Duration::from_secs(4);

/// Whether traffic to this port of the Service would reach `pod`, were it ready.
fn leads_to(service: &Object, port: u64, pod: &Object) -> bool {
    let entry =
        items(&service["spec"]["ports"]).iter().find(|entry| entry["port"] == port && entry["protocol"] == "TCP");
    let containers = ["containers", "initContainers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
    let mut declared = containers.flat_map(|container| items(&container["ports"]));
    // A container can listen on a port that it does not declare, but a name must be looked up.
    service.selects(pod)
        && entry.is_some_and(|entry| {
            !entry["targetPort"].is_string() || declared.any(|port| port["name"] == entry["targetPort"])
        })
}

fn ready_pods(mirror: &Mirror, service: &Object, port: u64) -> Vec<Object> {
    let mut pods = mirror.of_kind("", "Pod");
    pods.retain(|pod| pod.is_ready_pod() && leads_to(service, port, pod));
    pods
}

pub fn is_backed(mirror: &Mirror, service: &Object, port: u64) -> bool {
    !ready_pods(mirror, service, port).is_empty()
}

/// Since when calls have been waiting for each Service's first pod, by its UID.
#[derive(Default)]
pub struct Queues(Mutex<BTreeMap<String, Instant>>);

impl Queues {
    /// The Service at a cluster IP, and its ready pods on that port. The error is the reason to refuse.
    ///
    /// Pods here start in no time, so one that is on its way is waited for. Otherwise
    /// the machine's load would decide whether a chart's own objects pass its webhook.
    pub fn reach(&self, scene: &Scene, address: &str, port: u64) -> Result<(Object, Vec<Object>)> {
        let mirror = &scene.mirror;
        let find = || mirror.of_kind("", "Service").into_iter().find(|service| service["spec"]["clusterIP"] == address);
        // The API server has just read this Service, so the mirror is about to.
        let Some(service) = mirror.wait_for(START_UP, || Ok(find()))? else { bail!("no Service has this address") };
        // Calls share one allowance, because the pod's own creation and binding may be among them.
        let since = *self.0.lock().unwrap().entry(service.uid().into()).or_insert_with(Instant::now);
        let decided = || is_backed(mirror, &service, port) || !is_on_its_way(scene, &service, port);
        if mirror.wait_for(START_UP.saturating_sub(since.elapsed()), || Ok(decided().then_some(())))?.is_some() {
            self.0.lock().unwrap().remove(service.uid());
        }
        let pods = ready_pods(mirror, &service, port);
        let namespace = service.namespace().unwrap_or_default();
        ensure!(!pods.is_empty(), "Service {namespace}/{} has no ready pod on port {port}", service.name());
        Ok((service, pods))
    }
}

fn is_on_its_way(scene: &Scene, service: &Object, port: u64) -> bool {
    let will_serve =
        |pod: &Object| leads_to(service, port, pod) && !pod.is_terminating() && fate(scene, pod) == Fate::Ready;
    let wants_pods = |workload: &&Object| {
        let wanted = workload["spec"].get("replicas").unwrap_or(&workload["status"]["desiredNumberScheduled"]);
        let unseen = workload["status"]["observedGeneration"].is_null();
        (*wanted != 0 || unseen) && !workload.is_terminating() && !scene.is_down(workload)
    };
    // Only a workload that has yet to try: one whose pods this very webhook refuses would hold up every call.
    let untried = |workload: &&Object| workload.condition("ReplicaFailure").is_none();
    scene.mirror.of_kind("", "Pod").iter().any(will_serve)
        || workloads(&scene.mirror)
            .iter()
            .filter(wants_pods)
            .filter(untried)
            .any(|workload| will_serve(&template_pod(workload)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_named_target_port_must_be_declared_but_a_number_need_not_be() {
        let pod = Object::from(json!({
            "metadata": {"labels": {"app": "a"}},
            "spec": {"containers": [{"ports": [{"name": "https", "containerPort": 9443}]}]},
        }));
        for (target, port, expected) in
            [(json!("https"), 443, true), (json!("hooks"), 443, false), (json!(1), 443, true), (json!(9443), 80, false)]
        {
            let ports = json!([{"port": 443, "protocol": "TCP", "targetPort": target}]);
            let service = Object::from(json!({"spec": {"selector": {"app": "a"}, "ports": ports}}));
            assert_eq!(leads_to(&service, port, &pod), expected, "{target} {port}");
        }
    }
}
