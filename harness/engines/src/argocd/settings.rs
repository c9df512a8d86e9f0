//! What Argo CD needs in the cluster: its CRDs, its namespace, a project and `argocd-cm`.

use std::collections::BTreeMap;

use driftsim_core::{object::ObjectKey, scenario::engines::ArgoCdOptions};
use serde_json::{Value, json};

/// The namespace of the controller and its Applications. It is not `argocd`, which a release may want.
pub(super) const NAMESPACE: &str = "driftsim-argocd";
/// Where ApplicationSets make their Applications, out of the application controller's sight.
pub(super) const SET_NAMESPACE: &str = "driftsim-argocd-sets";
pub(super) const GROUP: &str = "argoproj.io";
pub(super) const KINDS: [&str; 2] = ["Application", "AppProject"];

/// How long Argo CD, left alone, waits before a self-heal or a retry. Below the default limit of a `wait` step.
pub(super) const BACK_OFF_SECONDS: u64 = 20;

/// The data of `argocd-cm`.
pub(super) type ArgoCdConfig = BTreeMap<String, String>;

/// The groups and kinds that a standard installation of Argo CD 3 does not manage.
const EXCLUDED: [(&[&str], &[&str]); 6] = [
    (&["", "discovery.k8s.io"], &["Endpoints", "EndpointSlice"]),
    (&["coordination.k8s.io"], &["Lease"]),
    (&["certificates.k8s.io"], &["CertificateSigningRequest"]),
    (&["cert-manager.io"], &["CertificateRequest"]),
    (&["cilium.io"], &["CiliumIdentity", "CiliumEndpoint", "CiliumEndpointSlice"]),
    (
        &["kyverno.io", "reports.kyverno.io", "wgpolicyk8s.io"],
        &[
            "AdmissionReport",
            "BackgroundScanReport",
            "ClusterAdmissionReport",
            "ClusterBackgroundScanReport",
            "ClusterEphemeralReport",
            "ClusterPolicyReport",
            "EphemeralReport",
            "PolicyReport",
            "UpdateRequest",
        ],
    ),
];

/// Whether an object belongs to the Argo CD that driftsim runs.
pub(super) fn is_own(key: &ObjectKey) -> bool {
    key.namespace.as_deref() == Some(NAMESPACE)
        || (key.is("", "Namespace") && key.name == NAMESPACE)
        || (key.is_crd() && KINDS.iter().any(|kind| crd_name(kind) == key.name))
        || (key.is_api_service() && key.name == format!("v1alpha1.{GROUP}"))
}

/// Returns the `argocd-cm` of a standard installation of this version.
pub(super) fn default_config(version: &str) -> ArgoCdConfig {
    // No values file may be fetched, even if a file in the chart asks for it.
    let mut config = ArgoCdConfig::from([("helm.valuesFileSchemes".into(), String::new())]);
    if !version.starts_with("2.") {
        let excluded = EXCLUDED.map(|(groups, kinds)| json!({"apiGroups": groups, "kinds": kinds}));
        config.insert("resource.exclusions".into(), json!(excluded).to_string());
        config.insert("resource.customizations.ignoreResourceUpdates.all".into(), "jsonPointers: [/status]".into());
    }
    config
}

/// Returns a release's own keys of `argocd-cm`. What is not a string becomes JSON, which Argo CD reads as YAML.
pub(super) fn config_of(options: &ArgoCdOptions) -> impl Iterator<Item = (String, String)> {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    options.argocd_cm.iter().flatten().map(move |(key, value)| (key.clone(), as_text(value)))
}

/// The key that customizes one kind, such as `resource.customizations.health.apps_Deployment`.
pub(super) fn customization(what: &str, key: &ObjectKey) -> String {
    format!("resource.customizations.{what}.{}", [&*key.group, &key.kind].join("_").trim_start_matches('_'))
}

fn crd_name(kind: &str) -> String {
    format!("{}s.{GROUP}", kind.to_lowercase())
}

/// Returns a CRD for one of Argo CD's kinds. It validates nothing, because the scenario's types have done that.
pub(super) fn crd(kind: &str) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": crd_name(kind)},
        "spec": {
            "group": GROUP, "scope": "Namespaced",
            "names": {"kind": kind, "plural": format!("{}s", kind.to_lowercase())},
            "versions": [{
                "name": "v1alpha1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// An object in Argo CD's namespace, with `content` beside its metadata.
pub(super) fn object(kind: &str, name: &str, mut content: Value) -> Value {
    content["apiVersion"] = if KINDS.contains(&kind) { format!("{GROUP}/v1alpha1").into() } else { "v1".into() };
    content["kind"] = kind.into();
    content["metadata"] =
        json!({"name": name, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    content
}

/// Returns Argo CD's namespace, its Secret and the default project, in the order in which to create them.
pub(super) fn fixed_objects() -> [Value; 3] {
    let project = json!({"spec": {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}),
        // The key signs sessions of the API server, which does not run. The controller only insists on its presence.
        object("Secret", "argocd-secret", json!({"stringData": {"server.secretkey": "unused"}})),
        object("AppProject", "default", project),
    ]
}
