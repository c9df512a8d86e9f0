//! Waits for a kind cluster's DNS, because `kind create cluster --wait` returns before names resolve.

use std::time::Duration;

use anyhow::{Context, Result};
use driftsim_core::object::{ObjectKey, items};
use driftsim_host::clock::Wait;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::{
    api::{Api, Patch, Write},
    mirror::{Mirror, Typed},
    objects::is_static_pod,
    pods::NotReady,
};

const DNS_LIMIT: Duration = Wait::KindDns.unscaled();

/// Returns the key of CoreDNS's Deployment.
fn dns() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", Some("kube-system"), "coredns")
}

/// Gives CoreDNS one replica, which leaves more of the node to the chart, and a readiness probe that looks every second
/// in place of every 10 s.
pub fn hurry_dns(api: &Api) -> Result<()> {
    let container = json!({"name": "coredns", "readinessProbe": {"periodSeconds": 1}});
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    let patch = json!({"spec": {"replicas": 1, "template": {"spec": pod}}});
    api.patch(&dns(), Patch::Strategic(&patch), Write::by("driftsim"))?.context("cannot configure CoreDNS").map(drop)
}

/// Waits until the DNS Service has an endpoint and the cluster's own pods are ready.
pub fn await_dns(mirror: &Mirror) -> Result<()> {
    let starting = || {
        let mut pods: Vec<Typed<Pod>> = mirror.snapshot().list().collect();
        pods.retain(|pod| !pod.object.is_ready_pod() && !is_static_pod(&pod.object));
        pods
    };
    let serves = || {
        let endpoints = mirror.get(&ObjectKey::new("", "Endpoints", Some("kube-system"), "kube-dns"));
        endpoints.is_some_and(|endpoints| !items(&endpoints["subsets"][0]["addresses"]).is_empty())
    };
    let ready = mirror.wait_for(DNS_LIMIT, || Ok((serves() && starting().is_empty()).then_some(())))?;
    ready.with_context(|| {
        let state = |pod: &Typed<Pod>| Some(format!("; {}: {}", pod.object.key(), NotReady::of(pod)?.reason));
        let pods = starting();
        let states: String = pods.iter().filter_map(state).collect();
        format!("the kind cluster's DNS did not start within {DNS_LIMIT:?}{states}")
    })
}
