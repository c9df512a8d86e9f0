//! How the objects of a repository are told apart, without a cluster.

use driftsim_core::{
    object::{Object, ObjectKey, is_clusterwide_kind, text},
    scenario::EngineKind,
};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The API group of Flux's sources.
pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
/// The API group of Flux's Kustomizations.
pub const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
/// The API group of Flux's HelmReleases.
pub const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";

/// The key of the unit that stands for what a person applies by hand.
pub fn bootstrap_key() -> ObjectKey {
    ObjectKey::new("", "Bootstrap", None, "by-hand")
}

/// The key that stands in the place of a unit for an object that only the copy of the user's cluster has.
pub fn cluster_key() -> ObjectKey {
    ObjectKey::new("", "Cluster", None, "copied")
}

/// The engine that takes objects of this kind for units.
pub fn engine_of(key: &ObjectKey) -> Option<EngineKind> {
    match (&*key.group, &*key.kind) {
        ("argoproj.io", "Application" | "ApplicationSet") => Some(EngineKind::ArgoCd),
        (KUSTOMIZE_GROUP, "Kustomization") | (HELM_GROUP, "HelmRelease") => Some(EngineKind::Flux),
        _ => None,
    }
}

/// Whether Argo CD or Flux takes this object for a unit.
pub fn is_unit(key: &ObjectKey) -> bool {
    engine_of(key).is_some()
}

/// Whether the object tells an engine what to do, as units, sources and projects do, and is no part of what that
/// delivers.
pub fn is_engines(key: &ObjectKey) -> bool {
    is_unit(key) || key.is("argoproj.io", "AppProject") || key.group == SOURCE_GROUP
}

/// The annotation on an Application or ApplicationSet in one of driftsim's namespaces that holds its namespace in the
/// user's cluster.
pub const USER_NAMESPACE: &str = "driftsim/namespace";

/// The annotation on a Kustomization of driftsim's own that holds the commit of the files which it applies.
pub const EXPANDED_FILES: &str = "driftsim/expanded-files";

/// The annotation on a unit of driftsim's own that says why it cannot stand for the object that it is made from.
pub const NOT_EXPANDED: &str = "driftsim/not-expanded";

/// A name that tells an Application or ApplicationSet from its namesakes in other namespaces.
pub fn qualified(namespace: &str, name: &str) -> String {
    format!("{namespace}--{name}")
}

/// The key by which a repository knows an object. Argo CD knows a project by its name alone, and the same goes for the
/// units in its usual namespace. A unit's copy has the unit's key.
pub fn key_of(object: &Object) -> ObjectKey {
    let key = object.key();
    if key.group != "argoproj.io" || !is_engines(&key) {
        return key;
    }
    let (namespace, name) = match object.namespace() {
        Some(own) if own.starts_with("driftsim-argocd") => {
            let namespace = object.annotation(USER_NAMESPACE).filter(|namespace| !namespace.is_empty());
            let plain = namespace.and_then(|namespace| object.name().strip_prefix(&qualified(namespace, "")));
            (namespace, plain.unwrap_or(object.name()))
        }
        namespace => (namespace, object.name()),
    };
    ObjectKey::new(&key.group, &key.kind, namespace.filter(|namespace| is_unit(&key) && *namespace != "argocd"), name)
}

/// Puts an object into `namespace` if it names none, and takes a cluster-wide one out of any. Custom kinds are told by name.
pub fn placed(mut object: Value, namespace: Option<&str>) -> Object {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let is_clusterwide = is_clusterwide_kind(group, text(&object["kind"]));
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let own = metadata.remove("namespace").filter(|own| !text(own).is_empty());
        if let Some(namespace) = own.or(namespace.map(Value::from)).filter(|_| !is_clusterwide) {
            metadata.insert("namespace".into(), namespace);
        }
    }
    object.into()
}

/// The SHA-256 of a value's JSON, in hexadecimal.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use driftsim_core::recording::unit_name;
    use serde_json::json;

    use super::*;

    #[test]
    fn namesakes_have_keys_of_their_own_and_a_copy_has_its_originals() {
        let name = |metadata: Value| {
            let app = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata});
            unit_name(&key_of(&app.into()))
        };
        assert_eq!(name(json!({"name": "web", "namespace": "argocd"})), "Application/web");
        assert_eq!(name(json!({"name": "web", "namespace": "team"})), "Application/team/web");
        for copy in ["web".into(), qualified("team", "web")] {
            let metadata =
                json!({"name": copy, "namespace": "driftsim-argocd", "annotations": {USER_NAMESPACE: "team"}});
            assert_eq!(name(metadata), "Application/team/web");
        }
    }
}
