//! Takes the pods off each node in turn, through the eviction API.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, picks},
    recording::Actor,
};
use driftsim_host::clock::Wait;
use http::Request;
use serde_json::{Value, json};

use crate::{
    api::{Patch, Write},
    handle::Cluster,
    objects::lineage,
};

const WRITE: Write = Write::by("driftsim-drain");

impl Cluster {
    /// Drains each node and gives it the control plane's version. A pod whose eviction is refused stays, and the audit log says why.
    pub fn drain(&self) -> Result<()> {
        let api = self.api(Actor::Kubernetes);
        let patch = |node: &Object, patch: Value, write| {
            api.patch_as(node, Patch::Merge(&patch), write)?.with_context(|| format!("cannot update {}", node.key()))
        };
        for node in self.mirror().of_kind("", "Node") {
            patch(&node, json!({"spec": {"unschedulable": true}}), WRITE)?;
            self.evict_from(&node)?;
            let version = format!("v{}", self.version());
            patch(&node, json!({"status": {"nodeInfo": {"kubeletVersion": version}}}), WRITE.to("status"))?;
            patch(&node, json!({"spec": {"unschedulable": null}}), WRITE)?;
        }
        self.simulation().disclose("drain", "a pod that fits on no other node goes to its own node's replacement");
        Ok(())
    }

    /// Evicts a node's pods. A workload loses one pod at a time, so the outcome is the same wherever the scheduler has
    /// put them.
    fn evict_from(&self, node: &Object) -> Result<()> {
        self.settle()?;
        let mut left = self.mirror().of_kind("", "Pod");
        left.retain(|pod| {
            pod["spec"]["nodeName"] == node.name()
                && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
                && !pod.is_terminating()
                && pod.owners().iter().all(|owner| owner["kind"] != "DaemonSet")
        });
        while !left.is_empty() {
            self.await_budgets()?;
            let objects = self.mirror().snapshot();
            let mut disturbed = BTreeSet::new();
            let mut staying = Vec::new();
            for pod in left {
                let workload = lineage(&objects, &pod).pop();
                if !disturbed.contains(&workload) && self.evict(&pod)? {
                    disturbed.insert(workload);
                } else {
                    staying.push(pod);
                }
            }
            if disturbed.is_empty() {
                break;
            }
            left = staying;
            self.settle()?;
        }
        Ok(())
    }

    /// Asks for a pod's eviction, and returns whether the pod is on its way out.
    fn evict(&self, pod: &Object) -> Result<bool> {
        let namespace = pod.namespace().unwrap_or_default();
        let name = pod.name();
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": pod.uid()}},
        });
        let request = Request::post(format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"));
        let request = request.header("content-type", "application/json").body(serde_json::to_vec(&eviction)?)?;
        Ok(self
            .api(Actor::Kubernetes)
            .send(request)?
            .map_or_else(|refusal| [404, 409].contains(&refusal.code), |_| true))
    }

    /// Waits until the disruption controller has seen the pods as they are. Only then does a refused eviction count.
    fn await_budgets(&self) -> Result<()> {
        let limit = self.clock().duration(Wait::DisruptionBudget);
        let mut lagging = None;
        let current = self.mirror().wait_for(limit, || {
            self.ensure_running()?;
            let pods = self.mirror().of_kind("", "Pod");
            lagging =
                self.mirror().of_kind("policy", "PodDisruptionBudget").into_iter().find(|budget| lags(budget, &pods));
            // If a StatefulSet's next pod comes before the controller has missed the last, it counts as evicted for two minutes.
            if let Some(budget) = lagging.as_ref().filter(|budget| budget["status"]["disruptedPods"].is_object()) {
                let patch = json!({"status": {"disruptedPods": null}});
                let _ = self.api(Actor::Kubernetes).patch_as(budget, Patch::Merge(&patch), WRITE.to("status"))?;
            }
            Ok(lagging.is_none().then_some(()))
        })?;
        let name = lagging.map(|budget| budget.key().to_string()).unwrap_or_default();
        current.with_context(|| format!("the status of {name} still did not count its ready pods after {limit:?}"))
    }
}

/// Whether a PodDisruptionBudget's status has yet to catch up with its spec or its pods.
fn lags(budget: &Object, pods: &[Object]) -> bool {
    let covered = |pod: &&Object| {
        pod.namespace() == budget.namespace() && picks(&budget["spec"]["selector"], &pod["metadata"]["labels"])
    };
    let ready = pods.iter().filter(covered).filter(|pod| pod.is_ready_pod()).count();
    let status = &budget["status"];
    // The controller gives up on a budget whose pods have an owner without a scale.
    let has_given_up =
        budget.condition("DisruptionAllowed").is_some_and(|condition| condition["reason"] == "SyncFailed");
    !has_given_up
        && (status["observedGeneration"] != budget["metadata"]["generation"]
            || status["currentHealthy"] != ready
            || status["disruptedPods"].is_object())
}
