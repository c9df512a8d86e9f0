//! What a copy must know of the parts of its cluster that it does not hold.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::Result;
use driftsim_core::object::{Object, items, text};
use serde_json::Value;

use crate::{service_range::ServiceRange, source::Reader};

/// An address of each family from the blocks that are kept for documentation.
const SPARE_ADDRESSES: [&str; 2] = ["192.0.2.0", "2001:db8::"];

/// The places in an object that say where the API server calls: in a webhook, a CRD's conversion or an APIService.
pub(super) fn call_targets(object: &Object) -> Vec<&Value> {
    let key = object.key();
    if key.is_webhook_configuration() {
        items(&object["webhooks"]).iter().map(|webhook| &webhook["clientConfig"]).collect()
    } else if key.is_crd() {
        vec![&object["spec"]["conversion"]["webhook"]["clientConfig"]]
    } else {
        Vec::from_iter(key.is_api_service().then(|| &object["spec"]))
    }
}

/// The namespace and the name of the Service that such a place names.
pub(super) fn service_of(target: &Value) -> Option<(String, String)> {
    Some((target["service"]["namespace"].as_str()?.into(), text(&target["service"]["name"]).into()))
}

/// Whether a Service has a ready pod. Where that may not be read, it is taken to have one.
pub(super) fn is_serving(reader: &Reader, (namespace, name): &(String, String)) -> Result<bool> {
    let selector = format!("labelSelector=kubernetes.io%2Fservice-name%3D{name}");
    let slices = reader.get(&format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?{selector}"))?;
    let Ok(slices) = slices else { return Ok(true) };
    let mut endpoints = items(&slices["items"]).iter().flat_map(|slice| items(&slice["endpoints"]));
    if endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false) {
        return Ok(true);
    }
    Ok(match reader.get(&format!("/api/v1/namespaces/{namespace}/services/{name}"))? {
        Ok(service) => service["spec"]["type"] == "ExternalName",
        Err(refusal) => refusal.code != 404,
    })
}

/// The blocks from which Services get their addresses. A cluster tells them from Kubernetes 1.33 on. Before that, they
/// follow from the addresses in use, and the nodes show whether there is a second family.
pub(super) fn service_ranges(reader: &Reader, objects: &[Object]) -> Result<Vec<String>> {
    if let Ok(declared) = reader.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes")? {
        return Ok(items(&declared["spec"]["cidrs"]).iter().map(|block| text(block).into()).collect());
    }
    let own = reader.get("/api/v1/namespaces/default/services/kubernetes")?.unwrap_or_default();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object.key().is("", kind));
    let services = [&own].into_iter().chain(of_kind("Service").map(|service| &**service));
    let used = services.flat_map(|service| items(&service["spec"]["clusterIPs"])).map(text);
    let is_dual_stack = of_kind("Node").any(|node| items(&node["spec"]["podCIDRs"]).len() > 1);
    let addresses = used.chain(SPARE_ADDRESSES.into_iter().filter(|_| is_dual_stack));
    let mut families = BTreeSet::new();
    let addresses = addresses.filter_map(|address| address.parse::<IpAddr>().ok());
    let first_of_family = addresses.filter(|address| families.insert(address.is_ipv4()));
    Ok(first_of_family.map(|address| ServiceRange::widest_block(address).to_string()).collect())
}

/// Whether Karpenter or the Cluster Autoscaler adds nodes for pods that find none.
pub(super) fn adds_nodes(reader: &Reader, objects: &[Object]) -> Result<bool> {
    let has_pools = objects.iter().any(|object| object.key().is_crd() && object.name() == "nodepools.karpenter.sh");
    Ok(has_pools || reader.get("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")?.is_ok())
}
