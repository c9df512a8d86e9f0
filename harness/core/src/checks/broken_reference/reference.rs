//! The references in an object.

use super::target::Target;
use crate::{
    object::{
        FieldPath, Object, ObjectKey, text,
        views::{IngressBackendView, ReferenceView},
    },
    pods::{account_of, inputs, pod_of},
    products::Referrer,
};

/// A field of an object that points at something else.
pub(super) struct Reference {
    pub field: FieldPath,
    pub target: Target,
    /// What follows when the reference is broken, as a headline.
    pub harm: &'static str,
}

const NO_START: &str = "New pods cannot start, because something that they need is missing";
const NO_TRAFFIC: &str = "No traffic gets through, because a Service or its port is missing";
const NO_METRICS: &str = "Metrics stop, and no alert on a failed scrape fires";

/// The references in an object, for the kinds whose references are known.
pub(super) fn references(object: &Object) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |field, target, harm| found.push(Reference { field, target, harm });
    let at = |pattern| FieldPath::default().each(object, pattern);
    let local = |group, kind, name| ObjectKey::new(group, kind, object.namespace(), name);
    match (object.group(), object.kind(), Referrer::of(object.group(), object.kind())) {
        ("", "Service", _) if !object.as_service().is_external_name() => {
            for (field, _) in at("spec.selector") {
                add(field, Target::Pods, "A Service has no endpoints, so no traffic gets through");
                for (field, port) in at("spec.ports.*") {
                    add(field, Target::PodPort(port.clone()), NO_TRAFFIC);
                }
            }
        }
        (group @ "rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding", _) => {
            for (field, role) in at("roleRef") {
                let role = ReferenceView(role);
                let kind = role.kind().unwrap_or_default();
                let role = ObjectKey::new(group, kind, object.namespace().filter(|_| kind == "Role"), role.name());
                add(field, Target::Object(role), "A binding grants nothing, because its role is missing");
            }
            for (field, subject) in at("subjects.*") {
                let subject = ReferenceView(subject);
                if subject.kind() == Some("ServiceAccount") {
                    let account = Target::Object(key_of("ServiceAccount", subject, object));
                    add(field, account, "Permissions go to a missing account, so the pods do not get them");
                }
            }
        }
        ("networking.k8s.io", "Ingress", _) => {
            for (field, backend) in
                [at("spec.defaultBackend.service"), at("spec.rules.*.http.paths.*.backend.service")].concat()
            {
                let backend = IngressBackendView(backend);
                let port = backend.port_name().unwrap_or(backend.port_number());
                // With this name, AWS's controller takes the backend from an annotation.
                if port != "use-annotation" {
                    add(field, Target::Part(local("", "Service", backend.service()), port.clone()), NO_TRAFFIC);
                }
            }
        }
        (.., Some(Referrer::Route(backends))) => {
            for (field, backend) in backends.iter().copied().flat_map(at) {
                let backend = ReferenceView(backend);
                if backend.kind().is_none_or(|kind| kind == "Service") && !backend.port().is_null() {
                    add(field, Target::Part(key_of("Service", backend, object), backend.port().clone()), NO_TRAFFIC);
                }
            }
        }
        (.., Some(Referrer::OpenShiftRoute)) => {
            for (field, backend) in at("spec.to") {
                let service = local("", "Service", ReferenceView(backend).name());
                // A number here is a port of the pods.
                let target = match object.as_openshift_route().target_port() {
                    port if port.is_string() => Target::Part(service, port.clone()),
                    _ => Target::Object(service),
                };
                add(field, target, NO_TRAFFIC);
            }
        }
        (.., Some(Referrer::Monitor)) => {
            for (field, _) in at("spec.selector") {
                add(field, Target::Monitored, NO_METRICS);
            }
            for (field, port) in [at("spec.endpoints.*.port"), at("spec.podMetricsEndpoints.*.port")].concat() {
                add(field, Target::MonitoredPort(port.clone()), NO_METRICS);
            }
        }
        ("autoscaling", ..) | (.., Some(Referrer::Autoscaler)) => {
            for (field, target) in [at("spec.scaleTargetRef"), at("spec.targetRef")].concat() {
                let target = ReferenceView(target);
                let version = target.api_version().unwrap_or("apps/v1");
                let group = version.split_once('/').map_or("", |(group, _)| group);
                let kind = target.kind().unwrap_or("Deployment");
                add(
                    field,
                    Target::Object(local(group, kind, target.name())),
                    "Nothing is scaled, because an autoscaler's target is missing",
                );
            }
        }
        _ => found.extend(of_pod(object)),
    }
    found
}

/// The object of the core group that `reference` names: in the namespace of `referrer`, unless it names another.
fn key_of(kind: &str, reference: ReferenceView, referrer: &Object) -> ObjectKey {
    ObjectKey::new("", kind, reference.namespace().or(referrer.namespace()), reference.name())
}

/// The references that a pod, or a workload's pods, need in order to start.
fn of_pod(object: &Object) -> Vec<Reference> {
    let Some((path, pod)) = pod_of(object) else { return Vec::new() };
    let mut found = Vec::new();
    let mut add = |field, target| found.push(Reference { field, target, harm: NO_START });
    for input in inputs(object).into_iter().filter(|input| !input.optional) {
        add(input.field, Target::Object(input.object.clone()));
        for (field, key) in input.keys {
            add(field, Target::Part(input.object.clone(), key.into()));
        }
    }
    // A pod that names no account runs under the default one, so the reference is there either way.
    let field = FieldPath([path.0.clone(), FieldPath::of(&["spec", "serviceAccountName"]).0].concat());
    if let Some(account) = account_of(object) {
        add(field, Target::Object(account));
    }
    for (field, name) in path.each(pod, "spec.priorityClassName").into_iter().filter(|(_, name)| *name != "") {
        add(field, Target::Object(ObjectKey::new("scheduling.k8s.io", "PriorityClass", None, text(name))));
    }
    found
}
