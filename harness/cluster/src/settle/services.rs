//! What workloads rest on: APIs, endpoints, tokens, quotas and namespaces.

use driftsim_core::object::{Object, ObjectKey, items, text};
use k8s_openapi::api::core::v1::Service;

use super::pending::{Pending, WaitsFor};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{SpecAndStatus, is, is_backed},
};

/// Returns the wait of an object of one of these kinds, if it is not at rest.
pub fn pending(objects: &Snapshot, object: &Object) -> Option<Pending> {
    if object.is_terminating() {
        return None;
    }
    let (state, wait) = match (object.group(), object.kind()) {
        ("apiextensions.k8s.io", "CustomResourceDefinition") => crd(object),
        ("apiregistration.k8s.io", "APIService") => api_service(objects, object),
        ("", "Service") => service(objects, &objects.typed(object)?),
        ("", "Endpoints") => endpoints(objects, object),
        ("", "ResourceQuota") => quota(object),
        ("", "Namespace") => namespace(objects, object),
        ("", "Secret") => token(object),
        _ => None,
    }?;
    Some(Pending::new(object, state, wait))
}

/// The words for an object's state and what it waits for, or `None` for an object at rest.
type PendingState = Option<(String, WaitsFor)>;

/// A CRD is at rest once it is established.
fn crd(crd: &Object) -> PendingState {
    if crd.condition_is_true("Established") {
        return None;
    }
    Some(match crd.condition("NamesAccepted").filter(|accepted| accepted["status"] == "False") {
        Some(clash) => (format!("is not established: {}", text(&clash["message"])), WaitsFor::Never),
        None => ("is not established".into(), WaitsFor::Controller),
    })
}

/// An APIService is at rest once its availability agrees with its Service's pods.
fn api_service(objects: &Snapshot, api: &Object) -> PendingState {
    let target = api["spec"].get("service")?;
    let service = objects.find(target["namespace"].as_str(), text(&target["name"]));
    let port = target["port"].as_i64().unwrap_or(443) as i32;
    let backed = service.is_some_and(|service| is_backed(objects, &service, port));
    let Some(available) = api.condition("Available") else {
        return Some(("is not checked yet".into(), WaitsFor::Controller));
    };
    match (backed, available["status"] == "True") {
        (true, false) => Some((format!("is not available: {}", text(&available["message"])), WaitsFor::Controller)),
        (false, true) => Some(("counts as available, but has no ready pod".into(), WaitsFor::UncertainController)),
        _ => None,
    }
}

/// A Service with a selector is at rest once its Endpoints list just ready pods, and some if there are any.
fn service(objects: &Snapshot, service: &Typed<Service>) -> PendingState {
    let spec = service.spec();
    if spec.selector.is_none() || is(&spec.type_, "ExternalName") || spec.publish_not_ready_addresses == Some(true) {
        return None;
    }
    let backed = spec.ports.iter().flatten().any(|port| is_backed(objects, service, port.port));
    let service = &service.object;
    let endpoints = objects.get(&ObjectKey { kind: "Endpoints".into(), ..service.key() });
    let is_ready = |name: &str| {
        objects.get(&ObjectKey::new("", "Pod", service.namespace(), name)).is_some_and(|pod| pod.is_ready_pod())
    };
    let current = endpoints.is_some_and(|endpoints| {
        let addresses: Vec<_> =
            items(&endpoints["subsets"]).iter().flat_map(|subset| items(&subset["addresses"])).collect();
        !(backed && addresses.is_empty())
            && addresses.iter().all(|address| is_ready(text(&address["targetRef"]["name"])))
    });
    (!current).then(|| ("its endpoints are out of date".into(), WaitsFor::UncertainController))
}

/// Endpoints have no owner reference. The controller that made them deletes them after their Service.
fn endpoints(objects: &Snapshot, endpoints: &Object) -> PendingState {
    let managed = items(&endpoints["metadata"]["managedFields"])
        .iter()
        .any(|entry| entry["manager"] == "kube-controller-manager");
    let alone = managed && objects.get(&ObjectKey { kind: "Service".into(), ..endpoints.key() }).is_none();
    alone.then(|| ("outlive their Service".into(), WaitsFor::UncertainController))
}

/// A ResourceQuota is at rest once it has a status. Until then, the API server refuses everything that it covers.
fn quota(quota: &Object) -> PendingState {
    (quota["status"]["hard"] != quota["spec"]["hard"])
        .then(|| ("has not been counted yet".into(), WaitsFor::UncertainController))
}

/// A Secret for a ServiceAccount's token is at rest once it has one. The token controller fills it, or deletes it if
/// its ServiceAccount does not exist.
fn token(secret: &Object) -> PendingState {
    let empty = secret["type"] == "kubernetes.io/service-account-token" && secret["data"]["token"].is_null();
    empty.then(|| ("has no token yet".into(), WaitsFor::UncertainController))
}

/// A namespace is at rest once it has its default ServiceAccount and the root certificate.
fn namespace(objects: &Snapshot, namespace: &Object) -> PendingState {
    let lacks =
        |(kind, name): &(&str, &str)| objects.get(&ObjectKey::new("", kind, Some(namespace.name()), name)).is_none();
    let (kind, name) = [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")].into_iter().find(lacks)?;
    Some((format!("has no {kind}/{name}"), WaitsFor::UncertainController))
}
