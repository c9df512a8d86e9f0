//! Finds the pods behind the address that the API server calls.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use driftsim_core::object::Object;
use k8s_openapi::api::core::v1::{Pod, Service};

use crate::{
    mirror::{Snapshot, Typed},
    node::{PodState, desired_state},
    objects::{ReplicatedWorkload, SpecAndStatus, is, is_backed, leads_to, ready_pods, template_pod, workloads},
    simulation::Simulation,
};

/// Below the 10 s that a webhook call may take by default.
const START_UP: Duration = Duration::from_secs(4);

/// Since when calls have been waiting for each Service's first pod, by its UID.
#[derive(Default)]
pub struct Resolver(Mutex<BTreeMap<String, Instant>>);

impl Resolver {
    /// The Service at a cluster IP, and its ready pods on that port. The error is the reason to refuse.
    ///
    /// Pods here start in no time, so one that is on its way is waited for. Otherwise
    /// the machine's load would decide whether a chart's own objects pass its webhook.
    pub fn resolve(&self, simulation: &Simulation, address: &str, port: i32) -> Result<(Object, Vec<Object>)> {
        let mirror = &simulation.mirror;
        let find = || mirror.snapshot().list::<Service>().find(|service| is(&service.spec().cluster_ip, address));
        // The API server has just read this Service, so the mirror is about to.
        let Some(service) = mirror.wait_for(START_UP, || Ok(find()))? else { bail!("no Service has this address") };
        let object = service.object.clone();
        // Calls share one allowance, because the pod's own creation and binding may be among them.
        let since = *self.0.lock().unwrap().entry(object.uid().into()).or_insert_with(Instant::now);
        let decided = || {
            let objects = mirror.snapshot();
            is_backed(&objects, &service, port) || !is_on_its_way(simulation, &objects, &service, port)
        };
        if mirror.wait_for(START_UP.saturating_sub(since.elapsed()), || Ok(decided().then_some(())))?.is_some() {
            self.0.lock().unwrap().remove(object.uid());
        }
        let pods: Vec<Object> = ready_pods(&mirror.snapshot(), &service, port).map(|pod| pod.object).collect();
        let namespace = object.namespace().unwrap_or_default();
        ensure!(!pods.is_empty(), "Service {namespace}/{} has no ready pod on port {port}", object.name());
        Ok((object, pods))
    }
}

fn is_on_its_way(simulation: &Simulation, objects: &Snapshot, service: &Typed<Service>, port: i32) -> bool {
    let will_serve = |pod: Typed<Pod>| {
        leads_to(service, port, &pod)
            && !pod.object.is_terminating()
            && desired_state(simulation, objects, &pod) == PodState::Ready
    };
    let wants_pods = |workload: &ReplicatedWorkload| {
        (workload.wanted != 0 || workload.observed_generation.is_none())
            && !workload.object.is_terminating()
            && !simulation.is_down(objects, &workload.object)
    };
    // Only a workload that has yet to try: one whose pods this very webhook refuses would hold up every call.
    let untried = |workload: &ReplicatedWorkload| workload.object.condition("ReplicaFailure").is_none();
    let coming = workloads(objects).filter(wants_pods).filter(untried).map(|workload| template_pod(&workload.object));
    objects.list().chain(coming.filter(|pod| service.object.selects(pod)).map(Typed::new)).any(will_serve)
}
