//! The names by which the objects of different units find each other, and the hosts and addresses that only one may have.

use std::{fmt, net::IpAddr, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    annotations::reserves_address,
    table::{NAME_PLACES, NAMED_KINDS, NamePlace, SHARING},
};
use crate::object::{FieldPath, Object, ObjectKey, Segment, items, text};

const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// An object that others find by its name, or one listener of a Gateway.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SharedName {
    pub object: ObjectKey,
    pub listener: Option<String>,
}

/// A host or an address that works for only one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExclusiveName {
    /// A load balancer's address, or one `port` of it, such as `80/TCP`.
    Address { address: String, port: Option<String> },
    /// `scope` holds all else that must be equal for two routes to collide, such as their class and their path.
    Host { host: String, scope: String },
}

impl SharedName {
    /// The name of a known kind. `None` for any other kind, and where the name or a needed namespace is missing.
    fn new(kind: &str, namespace: Option<&str>, name: &str) -> Option<Self> {
        let (group, kind, has_namespace) = NAMED_KINDS.into_iter().find(|(_, known, _)| *known == kind)?;
        let namespace = if has_namespace { Some(namespace?) } else { None };
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric()) && !name.contains(['$', '{', ' ']);
        is_plain.then(|| Self { object: ObjectKey::new(group, kind, namespace, name), listener: None })
    }

    /// The name of the whole object.
    pub fn whole(&self) -> Self {
        Self { object: self.object.clone(), listener: None }
    }
}

impl ExclusiveName {
    /// The host or the address as a manifest spells it.
    pub fn text(&self) -> &str {
        let (Self::Address { address: text, .. } | Self::Host { host: text, .. }) = self;
        text
    }
}

impl fmt::Display for SharedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(listener) = &self.listener {
            write!(f, "the listener `{listener}` of ")?;
        }
        write!(f, "{}", self.object)?;
        self.object.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

/// The names under which others can find an object.
pub fn offered_names(object: &Object) -> Vec<SharedName> {
    let own = SharedName::new(object.kind(), object.namespace(), object.name());
    let Some(own) = own.filter(|own| own.object.group == object.group()) else { return Vec::new() };
    let listeners = items(&object["spec"]["listeners"]).iter().map(|listener| Some(text(&listener["name"]).into()));
    listeners.chain([None]).map(|listener| SharedName { listener, ..own.clone() }).collect()
}

/// The names that an object needs, each with the field that holds it.
pub fn needed_names(object: &Object) -> Vec<(FieldPath, SharedName)> {
    let key = object.key();
    // A schema's examples, a Secret's text and a certificate's host names are no references.
    if key.is_crd() || key.is("", "Secret") {
        return Vec::new();
    }
    let mut texts = Vec::new();
    texts_in(FieldPath::default(), object, &mut texts);
    let namespace = object.namespace();
    let mut found = Vec::new();
    for (place, kind) in &NAME_PLACES {
        match place {
            NamePlace::Reference { group, path } if *group == key.group => {
                for (field, reference) in FieldPath::default().each(object, path) {
                    found.extend(named_by(reference, group, kind, namespace).map(|name| (field, name)));
                }
            }
            NamePlace::Annotation(annotation) if object.annotation(&format!("{annotation}-group")).is_none() => {
                let name = object.annotation(annotation).and_then(|name| SharedName::new(kind, namespace, name));
                found.extend(name.map(|name| (FieldPath::of(&["metadata", "annotations", annotation]), name)));
            }
            NamePlace::CustomKey(wanted) if !key.is_built_in() => {
                for (field, name) in texts.iter().filter(|(field, _)| field.last_key() == Some(wanted)) {
                    found.extend(SharedName::new(kind, None, name).map(|name| (field.clone(), name)));
                }
            }
            NamePlace::ClusterDns if key.kind != "Certificate" => {
                for (field, words) in &texts {
                    found.extend(services_in(words).map(|name| (field.clone(), name)));
                }
            }
            _ => {}
        }
    }
    found
}

/// What a map with a `name` points at, unless that is of another API group.
fn named_by(reference: &Value, group: &str, default_kind: &str, namespace: Option<&str>) -> Option<SharedName> {
    let kind = reference["kind"].as_str().unwrap_or(default_kind);
    let name = SharedName::new(kind, reference["namespace"].as_str().or(namespace), text(&reference["name"]))?;
    let is_of_the_group = name.object.group == group && reference["group"].as_str().is_none_or(|own| own == group);
    is_of_the_group.then(|| SharedName { listener: reference["sectionName"].as_str().map(Into::into), ..name })
}

/// The Services whose host names are in a text.
fn services_in(words: &str) -> impl Iterator<Item = SharedName> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^\w$%})*\]-])([a-z][a-z0-9-]*)\.([a-z0-9][a-z0-9-]*)\.svc\b").expect("the pattern is valid")
    });
    HOST.captures_iter(words).filter_map(|host| SharedName::new("Service", Some(&host[2]), &host[1]))
}

/// Gathers each text at or below `value`, which is at `path`.
fn texts_in<'a>(path: FieldPath, value: &'a Value, found: &mut Vec<(FieldPath, &'a str)>) {
    match value {
        Value::String(words) => found.push((path, words)),
        Value::Array(_) => path.each(value, "*").into_iter().for_each(|(path, item)| texts_in(path, item, found)),
        Value::Object(map) => {
            map.iter().for_each(|(key, item)| texts_in(path.child(Segment::Key(key.clone())), item, found))
        }
        _ => {}
    }
}

/// The hosts and addresses that an object takes for itself, each with the field that holds it.
pub fn exclusive_names(object: &Object) -> Vec<(FieldPath, ExclusiveName)> {
    let annotations = || object.as_any().annotations().as_object().into_iter().flatten();
    if annotations().any(|(name, _)| SHARING.iter().any(|end| name.to_lowercase().ends_with(end))) {
        return Vec::new();
    }
    let at = |pattern| FieldPath::default().each(object, pattern);
    let host = |name: &Value, scope: Value| ExclusiveName::Host { host: text(name).into(), scope: scope.to_string() };
    let mut found = Vec::new();
    match (object.group(), object.kind()) {
        ("", "Service") if object.as_service().service_type() == "LoadBalancer" => {
            let reserving = annotations().filter(|(name, _)| reserves_address(name));
            let reserving = reserving.map(|(name, value)| (FieldPath::of(&["metadata", "annotations", name]), value));
            let port = |port: &Value| Some(format!("{}/{}", port["port"], port["protocol"].as_str().unwrap_or("TCP")));
            for (field, list) in reserving.chain(at("spec.loadBalancerIP")) {
                for port in items(&object["spec"]["ports"]).iter().map(port).chain([None]) {
                    found.extend(addresses(list, port).map(|name| (field.clone(), name)));
                }
            }
        }
        (GATEWAY_API, "Gateway") => {
            for (field, list) in at("spec.addresses.*.value") {
                found.extend(addresses(list, None).map(|name| (field.clone(), name)));
            }
        }
        ("networking.k8s.io", "Ingress") => {
            let class =
                object["spec"]["ingressClassName"].as_str().or(object.annotation("kubernetes.io/ingress.class"));
            for (field, rule) in at("spec.rules.*").into_iter().filter(|(_, rule)| rule["host"].is_string()) {
                for path in items(&rule["http"]["paths"]) {
                    found.push((field.clone(), host(&rule["host"], json!([class, path["path"], path["pathType"]]))));
                }
            }
        }
        (GATEWAY_API, "HTTPRoute") => {
            let parents = needed_names(object).into_iter().filter(|(_, name)| name.object.kind == "Gateway");
            for (_, parent) in parents {
                for (field, name) in at("spec.hostnames.*") {
                    found.extend(matches_of(object).map(|rule| (field.clone(), host(name, json!([parent, rule])))));
                }
            }
        }
        _ => {}
    }
    found
}

/// Each address in a list with commas. The addresses that ask for any free one are left out.
fn addresses(list: &Value, port: Option<String>) -> impl Iterator<Item = ExclusiveName> {
    let all = text(list).split(',').filter_map(|address| address.trim().parse::<IpAddr>().ok());
    let fixed = all.filter(|address| !address.is_unspecified());
    fixed.map(move |address| ExclusiveName::Address { address: address.to_string(), port: port.clone() })
}

/// The conditions of each of an HTTPRoute's rules, with the Gateway API's defaults written out.
fn matches_of(route: &Object) -> impl Iterator<Item = Value> {
    items(&route["spec"]["rules"]).iter().flat_map(|rule| {
        let given = items(&rule["matches"]);
        let all = if given.is_empty() { std::slice::from_ref(&Value::Null) } else { given };
        all.iter().map(|one| {
            let path = one["path"]["value"].as_str().unwrap_or("/");
            let path_type = one["path"]["type"].as_str().unwrap_or("PathPrefix");
            json!([path, path_type, one["method"], one["headers"], one["queryParams"]])
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(api_version: &str, kind: &str, annotations: Value, spec: Value) -> Object {
        let metadata = json!({"name": "one", "namespace": "shop", "annotations": annotations});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}).into()
    }

    fn needs(api_version: &str, spec: Value) -> Vec<String> {
        let found = needed_names(&object(api_version, "Thing", json!({}), spec));
        found.iter().map(|(_, name)| name.to_string()).collect()
    }

    #[test]
    fn each_place_of_the_table_gives_its_name() {
        let parents =
            json!([{"name": "edge", "namespace": "net", "sectionName": "https"}, {"kind": "Service", "name": "a"}]);
        assert_eq!(
            needs("gateway.networking.k8s.io/v1", json!({"parentRefs": parents})),
            ["the listener `https` of Gateway/edge in net"]
        );
        assert_eq!(needs("cert-manager.io/v1", json!({"issuerRef": {"name": "own"}})), ["Issuer/own in shop"]);
        assert_eq!(needs("cert-manager.io/v1", json!({"issuerRef": {"name": "own", "group": "other.test"}})), [""; 0]);
        let store = json!({"secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}});
        assert_eq!(needs("external-secrets.io/v1", store), ["ClusterSecretStore/vault"]);
        let storage = json!({"data": {"storageClass": "fast"}, "log": {"storageClassName": "-"}});
        assert_eq!(needs("example.test/v1", storage), ["StorageClass/fast"]);
    }

    #[test]
    fn only_a_whole_host_name_is_a_service() {
        let named = |words: &str| needs("example.test/v1", json!({"url": words}));
        assert_eq!(named("pg://me@db-0.db.data.svc.cluster.local:5432"), ["Service/db in data"]);
        for partial in ["$(APP)-db.data.svc", "db.$(NAMESPACE).svc", "*.data.svc", "db.data.svcs", "%s-db.data.svc"] {
            assert_eq!(named(partial), [""; 0], "{partial}");
        }
    }

    #[test]
    fn an_address_is_exclusive_unless_it_is_shared_on_purpose() {
        let taken = |annotations| {
            let found = exclusive_names(&object("v1", "Service", annotations, json!({"type": "LoadBalancer"})));
            Vec::from_iter(found.iter().map(|(_, name)| name.text().to_string()))
        };
        assert_eq!(taken(json!({"lbipam.cilium.io/ips": "192.0.2.1, 192.0.2.2"})), ["192.0.2.1", "192.0.2.2"]);
        assert_eq!(taken(json!({"lbipam.cilium.io/ips": "192.0.2.1", "lbipam.cilium.io/sharing-key": "a"})), [""; 0]);
    }

    #[test]
    fn two_routes_collide_only_on_the_same_path() {
        let taken = |rule: Value| {
            let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": ["shop.example.test"], "rules": [rule]});
            exclusive_names(&object("gateway.networking.k8s.io/v1", "HTTPRoute", json!({}), spec))
        };
        let with_path = |path: &str| taken(json!({"matches": [{"path": {"value": path}}]}));
        assert_eq!(taken(json!({})), with_path("/"));
        assert_ne!(taken(json!({})), with_path("/api"));
    }
}
