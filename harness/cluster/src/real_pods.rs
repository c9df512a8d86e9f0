//! What a trial asks of a cluster whose pods run.

use std::collections::BTreeMap;

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items},
    recording::{
        Actor, Fidelity, Obstacle, Stuck,
        probe::{Probe, RequestTarget, ServiceGap},
    },
};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::{
    api::Write,
    handle::{Backend, Cluster},
    kind::{GapMeter, WantedImage},
    objects::{PodExt, workload_of},
};

impl Cluster {
    /// Returns the default limit on each of Helm's hooks and waits.
    pub fn helm_wait(&self) -> Wait {
        if self.fidelity() == Fidelity::RealPods { Wait::HelmWaitWithRealPods } else { Wait::HelmWait }
    }

    /// Whether the cluster is kind's.
    pub fn is_kind(&self) -> bool {
        self.simulation().is_kind()
    }

    /// Gives kind's node the images that Docker has or can pull. Returns the names of all that it has been given.
    pub fn load_images(&self, wanted: Vec<WantedImage>) -> Result<Vec<String>> {
        let Backend::Kind(kind) = &self.backend else { return Ok(Vec::new()) };
        kind.load(wanted, self.workspace())
    }

    /// Starts to connect to each of the trial's Services that has a ready pod. Only kind can.
    pub fn start_measuring_gaps(&self) -> Result<Option<GapMeter>> {
        let Backend::Kind(kind) = &self.backend else { return Ok(None) };
        let is_own = self.own_uids();
        let mut services = self.mirror().of_kind("", "Service");
        services.retain(|service| is_own(service.uid()) && self.has_ready_pods(service));
        GapMeter::start(&kind.name, self.workspace(), services)
    }

    /// Ends the measurement, and returns each Service's longest gap.
    pub fn gaps(&self, meter: GapMeter) -> Result<Vec<ServiceGap>> {
        meter.finish(self.clock(), self.mirror(), |service| self.has_ready_pods(service))
    }

    /// Whether a real pod behind the Service is ready.
    fn has_ready_pods(&self, service: &Object) -> bool {
        let objects = self.mirror().snapshot();
        objects.list::<Pod>().any(|pod| pod.is_scheduled() && pod.object.is_ready_pod() && service.selects(&pod.object))
    }

    /// Returns how real containers have failed since the last call, and which workloads have been set aside. `stuck` is
    /// what is stuck now.
    pub fn take_container_probes(&self, stuck: &[Stuck]) -> Vec<Probe> {
        if self.fidelity() == Fidelity::SimulatedPods {
            return Vec::new();
        }
        let simulation = self.simulation();
        let objects = self.mirror().snapshot();
        let is_own = self.own_uids();
        for pod in objects.list::<Pod>().filter(|pod| pod.is_scheduled() && is_own(pod.object.uid())) {
            simulation.note_unready(&objects, &pod);
        }
        let container = |stuck: &Stuck| match &stuck.obstacle {
            Obstacle::Fails { container } => Some((stuck.workload.clone(), container.clone())),
            _ => None,
        };
        let failing: BTreeMap<_, _> = stuck.iter().filter_map(container).collect();
        let failures = simulation.containers.take_failures(&failing).into_iter().map(Probe::Failure);
        failures.chain(simulation.unrun.lock().unwrap().unrecorded.drain(..).map(Probe::Unrun)).collect()
    }

    /// Returns the workload of a pod that is one of the trial's and is not on its way out.
    pub fn workload_of_pod(&self, pod: &ObjectKey) -> Option<ObjectKey> {
        let objects = self.mirror().snapshot();
        let pod = objects.get(pod).filter(|pod| !pod.is_terminating() && self.own_uids()(pod.uid()))?;
        Some(workload_of(&objects, pod))
    }

    /// Whether the API server serves what a request asks for.
    pub fn serves(&self, target: &RequestTarget) -> Result<bool> {
        let RequestTarget { group, version, resource, .. } = target;
        let path = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        let list = self.api(Actor::Harness).get_path(&path)?;
        // An aggregated API that is down answers with another code.
        Ok(list.map_or_else(
            |refusal| refusal.code != 404,
            |list| items(&list["resources"]).iter().any(|own| own["name"] == **resource),
        ))
    }

    /// Whether the API server would allow a ServiceAccount this request on the object of this `name`, if it has one.
    pub fn allows(&self, account: &ObjectKey, target: &RequestTarget, name: &str) -> Result<bool> {
        let RequestTarget { verb, group, version, resource, namespace } = target;
        let home = account.namespace.as_deref().unwrap_or_default();
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": format!("system:serviceaccount:{home}:{}", account.name),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
            "resourceAttributes": {
                "verb": verb, "group": group, "version": version, "resource": resource, "subresource": subresource,
                "namespace": namespace, "name": name,
            },
        }});
        Ok(self.api(Actor::Harness).create(&review, Write::by("driftsim"))??["status"]["allowed"] == true)
    }
}
