//! `kind create cluster --wait` returns before names resolve.

use std::time::Duration;

use anyhow::{Context, Result};
use driftsim_core::object::{Object, ObjectKey, items};
use serde_json::json;

use crate::{
    api::{Api, Patch, Write},
    cluster::pods::Trouble,
    mirror::Mirror,
};

const DNS_LIMIT: Duration = Duration::from_secs(240);

fn dns() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", Some("kube-system"), "coredns")
}

/// One replica leaves more of the node to the chart, and kubeadm's readiness probe looks only every 10 s.
pub fn hurry_dns(api: &Api) -> Result<()> {
    let container = json!({"name": "coredns", "readinessProbe": {"periodSeconds": 1}});
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    let patch = json!({"spec": {"replicas": 1, "template": {"spec": pod}}});
    api.patch(&dns(), Patch::Strategic(&patch), Write::by("driftsim"))?.context("cannot configure CoreDNS").map(drop)
}

pub fn await_dns(mirror: &Mirror) -> Result<()> {
    let starting = || {
        let mut pods = mirror.of_kind("", "Pod");
        pods.retain(|pod| !pod.is_ready_pod() && pod.annotation("kubernetes.io/config.mirror").is_none());
        pods
    };
    let serves = || {
        let endpoints = mirror.get(&ObjectKey::new("", "Endpoints", Some("kube-system"), "kube-dns"));
        endpoints.is_some_and(|endpoints| !items(&endpoints["subsets"][0]["addresses"]).is_empty())
    };
    let ready = mirror.wait_for(DNS_LIMIT, || Ok((serves() && starting().is_empty()).then_some(())))?;
    ready.with_context(|| {
        let state = |pod| Some(format!("; {}: {}", Object::key(pod), Trouble::of(pod)?.reason));
        let pods = starting();
        let states: String = pods.iter().filter_map(state).collect();
        format!("the kind cluster's DNS did not start within {DNS_LIMIT:?}{states}")
    })
}
