//! Finds the pods behind the address that the API server calls.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::{Result, bail, ensure};
use driftsim_core::object::{Object, ObjectKey};
use driftsim_host::clock::{Timer, Wait};
use k8s_openapi::api::core::v1::{Pod, Service};

use super::callers::{callers, holders, host_of};
use crate::{
    mirror::{Snapshot, Typed},
    node::{NodePass, PodState, admission_obstacle, desired_state, pod_obstacle},
    objects::{ReplicatedWorkload, SpecAndStatus, is, is_backed, leads_to, ready_pods, template_pod, workloads},
    simulation::Simulation,
};

/// Finds a Service's ready pods for a call, and waits for one that is on its way.
#[derive(Default)]
pub struct PodResolver {
    /// The wait for each Service's first pod, by the Service's UID. Calls share it, because the pod's own creation and
    /// binding may be among them.
    waits: Mutex<BTreeMap<String, Timer>>,
    /// The calls of this step that were refused when that wait ran out, although no obstacle was known.
    timed_out: Mutex<BTreeMap<(ObjectKey, i32), TimedOutCall>>,
}

/// A call that was refused while its pod was still on its way.
struct TimedOutCall {
    service: Typed<Service>,
    port: i32,
    /// The [`editions`] at that time.
    editions: Vec<Edition>,
}

/// An object's UID and generation.
type Edition = (String, Option<u64>);

impl PodResolver {
    /// Returns the Service at a cluster IP, and its ready pods on that port. The error is the reason to refuse.
    ///
    /// Pods here start in no time, so one that is on its way is waited for. Otherwise
    /// the machine's load would decide whether a chart's own objects pass its webhook.
    pub fn resolve(&self, simulation: &Simulation, address: &str, port: i32) -> Result<(Object, Vec<Object>)> {
        let mirror = &simulation.mirror;
        let find = || mirror.snapshot().list::<Service>().find(|service| is(&service.spec().cluster_ip, address));
        // The API server has just read this Service, so the mirror is about to.
        let service = mirror.wait_for(simulation.clock.duration(Wait::WebhookPod), || Ok(find()))?;
        let Some(service) = service else { bail!("no Service has this address") };
        self.await_pod(simulation, &service, port)?;
        let pods: Vec<Object> = ready_pods(&mirror.snapshot(), &service, port).map(|pod| pod.object).collect();
        let service = service.object;
        let namespace = service.namespace().unwrap_or_default();
        ensure!(!pods.is_empty(), "Service {namespace}/{} has no ready pod on port {port}", service.name());
        Ok((service, pods))
    }

    /// Waits until the Service has a ready pod on the port, or none is on its way, or the wait for it has run out.
    fn await_pod(&self, simulation: &Simulation, service: &Typed<Service>, port: i32) -> Result<()> {
        let mirror = &simulation.mirror;
        let uid = service.object.uid();
        let is_decided = || {
            let objects = mirror.snapshot();
            is_backed(&objects, service, port) || !is_on_its_way(simulation, &objects, service, port)
        };
        if !is_decided() {
            let start = || simulation.clock.start(Wait::WebhookPod);
            let remaining = self.waits.lock().unwrap().entry(uid.into()).or_insert_with(start).remaining();
            simulation.called_services.lock().unwrap().push(service.object.clone());
            let decided = mirror.wait_for(remaining, || Ok(is_decided().then_some(())));
            let mut called = simulation.called_services.lock().unwrap();
            if let Some(index) = called.iter().position(|other| other.uid() == uid) {
                called.remove(index);
            }
            drop(called);
            if decided?.is_none() {
                self.note_time_out(simulation, service, port);
                return Ok(());
            }
        }
        self.waits.lock().unwrap().remove(uid);
        Ok(())
    }

    /// Remembers a call whose wait has run out, unless an obstacle explains that or no caller minds a refusal.
    fn note_time_out(&self, simulation: &Simulation, service: &Typed<Service>, port: i32) {
        let objects = simulation.mirror.snapshot();
        let pass = NodePass::new(simulation, &objects);
        let mut pods = objects.list::<Pod>().filter(|pod| leads_to(service, port, pod));
        let has_obstacle = pods.any(|pod| pod_obstacle(&pass, &pod).is_some())
            || workloads_behind(&objects, service).any(|workload| admission_obstacle(&pass, &workload).is_some());
        let is_required = !required_callers(simulation, service).is_empty();
        if is_required && !has_obstacle {
            let call = TimedOutCall { service: service.clone(), port, editions: editions(simulation, service) };
            self.timed_out.lock().unwrap().insert((service.object.key(), port), call);
        }
    }

    /// Fails if a call was refused by time alone: its pod has come after all, although nothing was changed to let it.
    /// A pod that its own webhook refuses never comes, and that is the chart's fault.
    pub fn ensure_none_timed_out(&self, simulation: &Simulation) -> Result<()> {
        let objects = simulation.mirror.snapshot();
        for TimedOutCall { service, port, editions: then } in self.timed_out.lock().unwrap().values() {
            ensure!(
                !is_backed(&objects, service, *port) || editions(simulation, service) != *then,
                "a webhook call waited {} s for a pod of {} and was refused; the pod turned ready later, so a busy \
                 machine may be why the step failed",
                simulation.clock.duration(Wait::WebhookPod).as_secs(),
                service.object.key(),
            );
        }
        Ok(())
    }

    pub fn forget_time_outs(&self) {
        self.timed_out.lock().unwrap().clear();
    }
}

/// Returns the webhook configurations, CRDs and APIServices that call the Service and fail without an answer.
fn required_callers(simulation: &Simulation, service: &Typed<Service>) -> Vec<Object> {
    let host = host_of(service.object.namespace().unwrap_or_default(), service.object.name());
    let all = callers(&holders(&simulation.mirror)).into_iter();
    all.filter(|caller| caller.host == host && !caller.optional).map(|caller| caller.object).collect()
}

/// Returns the workloads whose pods the Service would select. A Deployment stands for its ReplicaSets.
fn workloads_behind(objects: &Snapshot, service: &Typed<Service>) -> impl Iterator<Item = Object> {
    let all = workloads(objects).map(|workload| workload.object);
    all.filter(move |workload| {
        workload.owners().iter().all(|owner| owner["kind"] != "Deployment")
            && service.object.selects(&template_pod(workload))
    })
}

/// Returns the editions of the Service's workloads and required callers, which decide whether its pods can come.
fn editions(simulation: &Simulation, service: &Typed<Service>) -> Vec<Edition> {
    let objects = simulation.mirror.snapshot();
    let all = workloads_behind(&objects, service).chain(required_callers(simulation, service));
    all.map(|object| (object.uid().into(), object["metadata"]["generation"].as_u64())).collect()
}

/// Whether a pod that would serve the port exists, or a workload is about to make one.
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{OfflineSimulation, changed, deployment, object, pod_of, ready};

    #[test]
    fn a_refusal_is_by_time_alone_only_if_the_pod_comes_later_with_nothing_changed() {
        let spec = json!({"clusterIP": "192.0.2.9", "selector": {"app": "hooks"}, "ports": [{"port": 443, "protocol": "TCP"}]});
        let service = object("v1", "Service", "service", json!({"spec": spec}));
        let workload = deployment("hooks");
        let pod = ready(&pod_of(&workload, "hooks-1"));
        let rolled_back = changed(&workload, json!({"metadata": {"generation": 2}}));
        let account = object("v1", "ServiceAccount", "default", json!({}));
        for (policy, earlier, later, is_by_time) in [
            ("Fail", vec![&account], vec![&pod], true),
            ("Fail", vec![&account], vec![], false),
            ("Fail", vec![&account], vec![&rolled_back, &pod], false),
            ("Ignore", vec![&account], vec![&pod], false),
            // The missing account is an obstacle, which explains the wait.
            ("Fail", vec![], vec![&account, &pod], false),
        ] {
            let test = OfflineSimulation::new(1.0);
            let webhook =
                json!({"failurePolicy": policy, "clientConfig": {"service": {"namespace": "app", "name": "service"}}});
            let kind = "ValidatingWebhookConfiguration";
            let configuration =
                object("admissionregistration.k8s.io/v1", kind, "guard", json!({"webhooks": [webhook]}));
            test.put(&[&service, &workload, &configuration]);
            test.put(&earlier);
            let resolver = PodResolver::default();
            resolver.waits.lock().unwrap().insert(service.uid().into(), test.0.clock.start(Wait::WebhookPod));
            test.0.clock.advance(test.0.clock.duration(Wait::WebhookPod));
            let refusal = resolver.resolve(&test.0, "192.0.2.9", 443).unwrap_err();
            assert_eq!(refusal.to_string(), "Service app/service has no ready pod on port 443");
            assert!(test.0.called_services.lock().unwrap().is_empty());
            test.put(&later);
            assert_eq!(resolver.ensure_none_timed_out(&test.0).is_err(), is_by_time, "{policy} {}", later.len());
        }
    }
}
