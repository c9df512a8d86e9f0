//! The custom resource that stands for one release.
//!
//! An operator serves one chart for each kind, so every release has an API group of its own.

use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    scenario::engines::HelmOperatorOptions,
};
use serde_json::{Map, Value, json};

/// What the operator's annotations, label and finalizer begin with.
pub const PREFIX: &str = "helm.sdk.operatorframework.io/";
pub const KIND: &str = "ChartRelease";
pub const VERSION: &str = "v1";
const DOMAIN: &str = ".helm-operator.driftsim.invalid";

/// The key of a release's custom resource.
pub fn key(namespace: &str, release: &str) -> ObjectKey {
    ObjectKey::new(&format!("{release}{DOMAIN}"), KIND, Some(namespace), release)
}

/// Whether the key is that of such a custom resource or of its definition.
pub fn is_own(key: &ObjectKey) -> bool {
    key.group.ends_with(DOMAIN) || (key.is_crd() && key.name.ends_with(DOMAIN))
}

/// The CustomResourceDefinition for the custom resource with this key.
pub fn definition(key: &ObjectKey) -> Object {
    Object::from(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("chartreleases.{}", key.group)},
        "spec": {
            "group": key.group,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "chartreleases"},
            "versions": [{
                "name": VERSION, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    }))
}

/// The custom resource, with the values as its `spec` and the options as its annotations.
pub fn new(key: &ObjectKey, spec: &Value, options: &HelmOperatorOptions) -> Value {
    let flags = [
        ("upgrade-force", options.upgrade_force),
        ("rollback-force", options.rollback_force),
        ("uninstall-wait", options.uninstall_wait),
    ];
    let annotations: Map<_, _> =
        flags.into_iter().filter_map(|(name, on)| Some((format!("{PREFIX}{name}"), on?.to_string().into()))).collect();
    json!({
        "apiVersion": format!("{}/{VERSION}", key.group),
        "kind": KIND,
        "metadata": {"name": key.name, "namespace": key.namespace, "annotations": annotations},
        "spec": spec,
    })
}

/// Reads one of the operator's boolean annotations, such as `upgrade-force`.
pub fn flag(resource: &Object, name: &str) -> Option<bool> {
    resource.annotation(&format!("{PREFIX}{name}"))?.parse().ok()
}

/// Whether `object` has an owner reference to the custom resource.
pub fn owns(resource: &Object, object: &Object) -> bool {
    object.owners().iter().any(|owner| owner["uid"] == resource.uid())
}

/// How a pass ended.
#[derive(Clone, Debug, PartialEq)]
pub enum PassVerdict {
    /// The release is deployed. The text is the condition's reason, such as `UpgradeSuccessful`.
    Deployed(String),
    Failed {
        reason: String,
        message: String,
    },
}

impl PassVerdict {
    /// Reads the verdict from the resource's conditions, or `None` if no pass has written them yet. `Deployed` stays
    /// true beside a failure, so failures come first.
    pub fn of(resource: &Object) -> Option<Self> {
        let holding = |kind: &str| {
            let mut conditions = items(&resource["status"]["conditions"]).iter();
            conditions.find(|condition| condition["type"] == kind && condition["status"] == "True")
        };
        match holding("Irreconcilable").or(holding("ReleaseFailed")) {
            Some(failure) => Some(Self::Failed {
                reason: text(&failure["reason"]).into(),
                message: text(&failure["message"]).into(),
            }),
            None => holding("Deployed").map(|deployed| Self::Deployed(text(&deployed["reason"]).into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_counts_although_deployed_stays_true() {
        let resource = Object::from(json!({"status": {"conditions": [
            {"type": "Deployed", "status": "True", "reason": "InstallSuccessful"},
            {"type": "ReleaseFailed", "status": "True", "reason": "UpgradeError", "message": "no"},
        ]}}));
        assert_eq!(
            PassVerdict::of(&resource),
            Some(PassVerdict::Failed { reason: "UpgradeError".into(), message: "no".into() })
        );
    }

    #[test]
    fn only_our_definition_and_resources_are_our_own() {
        let key = key("shop", "web");
        assert!(is_own(&key) && is_own(&definition(&key).key()));
        assert!(!is_own(&ObjectKey::new("example.com", KIND, Some("shop"), "web")));
    }
}
