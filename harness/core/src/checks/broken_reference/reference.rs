//! The references in an object.

use serde_json::Value;

use super::target::Target;
use crate::{
    object::{FieldPath, Object, ObjectKey, text},
    pods::{account_of, inputs, pod_of},
    products::Referrer,
};

pub(super) struct Reference {
    pub field: FieldPath,
    pub target: Target,
    /// What follows when it is broken, as a headline.
    pub harm: &'static str,
}

const NO_START: &str = "New pods cannot start, because something that they need is missing";
const NO_TRAFFIC: &str = "No traffic gets through, because a Service or its port is missing";
const NO_METRICS: &str = "Metrics stop, and no alert on a failed scrape fires";

pub(super) fn references(object: &Object) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |field, target, harm| found.push(Reference { field, target, harm });
    let at = |pattern| FieldPath::default().each(object, pattern);
    let local = |group, kind, name: &Value| ObjectKey::new(group, kind, object.namespace(), text(name));
    match (object.group(), object.kind(), Referrer::of(object.group(), object.kind())) {
        ("", "Service", _) if object["spec"]["type"] != "ExternalName" => {
            for (field, _) in at("spec.selector") {
                add(field, Target::Pods, "A Service has no endpoints, so no traffic gets through");
                at("spec.ports.*")
                    .into_iter()
                    .for_each(|(field, port)| add(field, Target::PodPort(port.clone()), NO_TRAFFIC));
            }
        }
        (group @ "rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding", _) => {
            for (field, role) in at("roleRef") {
                let namespace = object.namespace().filter(|_| role["kind"] == "Role");
                let role = ObjectKey::new(group, text(&role["kind"]), namespace, text(&role["name"]));
                add(field, Target::Object(role), "A binding grants nothing, because its role is missing");
            }
            for (field, subject) in at("subjects.*").into_iter().filter(|(_, one)| one["kind"] == "ServiceAccount") {
                let namespace = subject["namespace"].as_str().or(object.namespace());
                let account = ObjectKey::new("", "ServiceAccount", namespace, text(&subject["name"]));
                add(field, Target::Object(account), "Permissions go to a missing account, so the pods do not get them");
            }
        }
        ("networking.k8s.io", "Ingress", _) => {
            for (field, backend) in
                [at("spec.defaultBackend.service"), at("spec.rules.*.http.paths.*.backend.service")].concat()
            {
                let port = backend["port"].get("name").unwrap_or(&backend["port"]["number"]);
                // With this name, AWS's controller takes the backend from an annotation.
                if port != "use-annotation" {
                    add(field, Target::Part(local("", "Service", &backend["name"]), port.clone()), NO_TRAFFIC);
                }
            }
        }
        (.., Some(Referrer::Route(backends))) => {
            for (field, backend) in backends.iter().flat_map(|pattern| at(pattern)) {
                if backend["kind"].as_str().is_none_or(|kind| kind == "Service") && !backend["port"].is_null() {
                    let namespace = backend["namespace"].as_str().or(object.namespace());
                    let service = ObjectKey::new("", "Service", namespace, text(&backend["name"]));
                    add(field, Target::Part(service, backend["port"].clone()), NO_TRAFFIC);
                }
            }
        }
        (.., Some(Referrer::OpenShiftRoute)) => {
            for (field, backend) in at("spec.to") {
                let service = local("", "Service", &backend["name"]);
                // A number here is a port of the pods.
                let port = Some(&object["spec"]["port"]["targetPort"]).filter(|port| port.is_string());
                add(
                    field,
                    port.map_or(Target::Object(service.clone()), |it| Target::Part(service, it.clone())),
                    NO_TRAFFIC,
                );
            }
        }
        (.., Some(Referrer::Monitor)) => {
            at("spec.selector").into_iter().for_each(|(field, _)| add(field, Target::Monitored, NO_METRICS));
            for (field, port) in [at("spec.endpoints.*.port"), at("spec.podMetricsEndpoints.*.port")].concat() {
                add(field, Target::MonitoredPort(port.clone()), NO_METRICS);
            }
        }
        ("autoscaling", ..) | (.., Some(Referrer::Autoscaler)) => {
            for (field, target) in [at("spec.scaleTargetRef"), at("spec.targetRef")].concat() {
                let version = target["apiVersion"].as_str().unwrap_or("apps/v1");
                let group = version.split_once('/').map_or("", |(group, _)| group);
                let kind = target["kind"].as_str().unwrap_or("Deployment");
                add(
                    field,
                    Target::Object(local(group, kind, &target["name"])),
                    "Nothing is scaled, because an autoscaler's target is missing",
                );
            }
        }
        _ => found.extend(of_pod(object)),
    }
    found
}

fn of_pod(object: &Object) -> Vec<Reference> {
    let Some((path, pod)) = pod_of(object) else { return Vec::new() };
    let mut found = Vec::new();
    let mut add = |field, target| found.push(Reference { field, target, harm: NO_START });
    for input in inputs(object).into_iter().filter(|input| !input.optional) {
        add(input.field, Target::Object(input.object.clone()));
        input.keys.into_iter().for_each(|(field, key)| add(field, Target::Part(input.object.clone(), key.into())));
    }
    // A pod that names no account runs under the default one, so the reference is there either way.
    let field = FieldPath([path.0.clone(), FieldPath::of(&["spec", "serviceAccountName"]).0].concat());
    account_of(object).into_iter().for_each(|account| add(field.clone(), Target::Object(account)));
    for (field, name) in path.each(pod, "spec.priorityClassName").into_iter().filter(|(_, name)| *name != "") {
        add(field, Target::Object(ObjectKey::new("scheduling.k8s.io", "PriorityClass", None, text(name))));
    }
    found
}
