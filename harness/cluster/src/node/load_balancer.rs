//! Gives LoadBalancer Services and Ingresses an address, as a cloud's controller would.

use driftsim_core::object::{Object, items};
use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use super::action::{NodeAction, NodeOperation};
use crate::{
    mirror::Snapshot,
    network,
    objects::{SpecAndStatus, is},
};

pub(super) fn actions(objects: &Snapshot) -> impl Iterator<Item = NodeAction> {
    let services = objects.list::<Service>().filter(|service| is(&service.spec().type_, "LoadBalancer"));
    let ingresses = objects.of_kind("networking.k8s.io", "Ingress").cloned();
    services.map(|service| service.object).chain(ingresses).filter(needs_address).map(|object| {
        let status = json!({"loadBalancer": {"ingress": [{"ip": network::LOAD_BALANCER}]}});
        NodeAction::new(&object, "has no address", NodeOperation::Status(status))
    })
}

/// Whether an object has no address, unless its annotation `driftsim/address` asks for none.
fn needs_address(object: &Object) -> bool {
    !object.is_terminating()
        && object.annotation("driftsim/address") != Some("none")
        && items(&object["status"]["loadBalancer"]["ingress"]).is_empty()
}
