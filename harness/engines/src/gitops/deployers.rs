//! Objects from which some other controller deploys further objects. No such controller runs in a trial.

use std::collections::BTreeMap;

use driftsim_core::{
    object::{Object, ObjectKey, items},
    pods::mentions,
};
use serde_json::Value;

use crate::repository::is_engines;

/// The known kinds of deployers, by API group. Any other kind is told by what its objects hold.
const KNOWN: [(&str, &[&str]); 13] = [
    ("addons.cluster.x-k8s.io", &["ClusterResourceSet", "HelmChartProxy"]),
    ("config.projectsveltos.io", &["ClusterProfile", "Profile"]),
    ("configsync.gke.io", &["RepoSync", "RootSync"]),
    ("fleet.cattle.io", &["Bundle", "GitRepo", "HelmOp"]),
    ("fluxcd.controlplane.io", &["FluxInstance", "ResourceSet", "ResourceSetInputProvider"]),
    ("helm.cattle.io", &["HelmChart", "HelmChartConfig"]),
    ("helm.crossplane.io", &["Release"]),
    ("helm.fluxcd.io", &["HelmRelease"]),
    ("helm.k0sproject.io", &["Chart"]),
    ("kappctrl.k14s.io", &["App"]),
    ("kubernetes.crossplane.io", &["Object"]),
    ("packaging.carvel.dev", &["PackageInstall"]),
    ("templates.weave.works", &["GitOpsSet"]),
];

/// Why what a deployer makes is not tested.
pub(super) const REASON: &str = "it deploys further objects through a controller that driftsim does not run";

/// The API groups of the known deployers.
pub(super) fn groups() -> impl Iterator<Item = &'static str> {
    KNOWN.into_iter().map(|(group, _)| group)
}

/// Whether a controller other than Argo CD or Flux would deploy further objects from this one.
pub(super) fn is_deployer(object: &Object) -> bool {
    let key = object.key();
    let spec = &object["spec"];
    let is_known = KNOWN.iter().any(|(group, kinds)| *group == key.group && kinds.contains(&key.kind.as_str()));
    is_known || (!key.is_built_in() && !is_engines(&key) && (holds_manifests(spec) || names_a_chart(spec)))
}

/// Whether the object installs Flux and makes the first Kustomization, for which the bootstrap stands in a trial.
pub(super) fn is_bootstrap(key: &ObjectKey) -> bool {
    key.is("fluxcd.controlplane.io", "FluxInstance")
}

/// Whether a spec holds whole objects. A template of a pod or a claim does not count: it is in no list of objects.
fn holds_manifests(value: &Value) -> bool {
    let is_whole =
        |item: &Value| item["apiVersion"].is_string() && item["kind"].is_string() && item["metadata"].is_object();
    value.as_object().into_iter().flatten().any(|(key, item)| match key.as_str() {
        "manifest" => is_whole(item),
        "manifests" | "objects" | "resources" if item.is_array() => items(item).iter().any(is_whole),
        _ => holds_manifests(item),
    })
}

/// Whether a spec names a chart and its repository.
fn names_a_chart(spec: &Value) -> bool {
    let has_any = |fields: &[&str]| fields.iter().any(|field| spec[field].is_string());
    has_any(&["chart", "chartName"]) && has_any(&["repo", "repoURL", "repository", "repositoryURL"])
}

/// What each deployer among `objects` works from: its spec, and the data of the ConfigMaps and Secrets that it names.
pub(super) fn inputs<'a>(objects: impl Iterator<Item = &'a Object>) -> BTreeMap<ObjectKey, Vec<&'a Value>> {
    let objects: Vec<&Object> = objects.collect();
    let inputs_of = |deployer: &'a Object| {
        let is_named = |object: &&&Object| {
            ["ConfigMap", "Secret"].contains(&object.kind())
                && deployer.namespace().is_none_or(|own| object.namespace() == Some(own))
                && mentions(&deployer["spec"], object.name())
        };
        let data = objects.iter().filter(is_named).flat_map(|object| [&object["data"], &object["stringData"]]);
        (deployer.key(), [&deployer["spec"]].into_iter().chain(data).collect())
    };
    objects.iter().copied().filter(|object| is_deployer(object)).map(inputs_of).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, spec: Value) -> Object {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "shop"}, "spec": spec}).into()
    }

    #[test]
    fn a_deployer_is_told_by_its_kind_or_by_what_it_holds() {
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
        let custom = |spec| is_deployer(&object("example.test/v1", "Thing", spec));
        assert!(is_deployer(&object("helm.cattle.io/v1", "HelmChartConfig", json!({}))));
        assert!(custom(json!({"workload": {"manifests": [claim]}})));
        assert!(custom(json!({"chart": "shop", "repo": "https://charts.example.test"})));
        assert!(!custom(json!({"storage": {"volumeClaimTemplate": claim}, "resources": {"limits": {}}})));
    }

    #[test]
    fn a_change_to_the_values_that_it_names_is_a_change_to_it() {
        let chart = object("helm.cattle.io/v1", "HelmChart", json!({"valuesSecrets": [{"name": "site"}]}));
        let secret = |name: &str, word: &str| {
            Object::from(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"a": word}}))
        };
        let differs =
            |name| inputs([&chart, &secret(name, "x")].into_iter()) != inputs([&chart, &secret(name, "y")].into_iter());
        assert!(differs("site") && !differs("other"));
    }
}
