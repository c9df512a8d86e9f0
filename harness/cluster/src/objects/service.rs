//! Which pods a Service's port leads to.

use k8s_openapi::{
    api::core::v1::{Pod, Service},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    pod::PodExt,
    spec_and_status::{SpecAndStatus, is},
};
use crate::mirror::{Snapshot, Typed};

/// Whether traffic to this port of the Service would reach `pod`, were it ready.
pub fn leads_to(service: &Typed<Service>, port: i32, pod: &Typed<Pod>) -> bool {
    let entry = service.spec().ports.iter().flatten().find(|entry| entry.port == port && is(&entry.protocol, "TCP"));
    let mut declared = pod.containers().flat_map(|container| container.ports.iter().flatten());
    // A container can listen on a port that it does not declare, but a name must be looked up.
    service.object.selects(&pod.object)
        && entry.is_some_and(|entry| match &entry.target_port {
            Some(IntOrString::String(name)) => declared.any(|port| is(&port.name, name)),
            _ => true,
        })
}

/// Returns the ready pods that this port of the Service leads to. A pod that is set aside on kind counts as ready, but
/// it has no node and so is no endpoint.
pub fn ready_pods(objects: &Snapshot, service: &Typed<Service>, port: i32) -> impl Iterator<Item = Typed<Pod>> {
    let pods = objects.list::<Pod>().filter(|pod| pod.object.is_ready_pod() && pod.is_scheduled());
    pods.filter(move |pod| leads_to(service, port, pod))
}

/// Whether this port of the Service leads to a ready pod.
pub fn is_backed(objects: &Snapshot, service: &Typed<Service>, port: i32) -> bool {
    ready_pods(objects, service, port).next().is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_named_target_port_must_be_declared_but_a_number_need_not_be() {
        let pod = json!({
            "metadata": {"labels": {"app": "a"}},
            "spec": {"containers": [{"ports": [{"name": "https", "containerPort": 9443}]}]},
        });
        let pod = Typed::new(pod.into());
        for (target, port, expected) in
            [(json!("https"), 443, true), (json!("hooks"), 443, false), (json!(1), 443, true), (json!(9443), 80, false)]
        {
            let ports = json!([{"port": 443, "protocol": "TCP", "targetPort": target}]);
            let service = Typed::new(json!({"spec": {"selector": {"app": "a"}, "ports": ports}}).into());
            assert_eq!(leads_to(&service, port, &pod), expected, "{target} {port}");
        }
    }
}
