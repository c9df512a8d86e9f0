//! The Flux objects that stand for one release.

use std::time::Duration;

use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    plan::Unit,
    scenario::{Span, engines::FluxOptions},
};
use driftsim_host::clock::Wait;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use crate::repository::{HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP};

/// The annotation whose new value asks for a pass.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// The annotation that forces an upgrade if it has the value of [`REQUESTED_AT`].
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// The annotation that zeroes the failure counters if it has the value of [`REQUESTED_AT`].
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

/// The controllers see only objects with this label, so they never fetch a source that a chart brings.
pub const WATCHED: &str = "driftsim/watched";

/// The keys of an artifact's metadata that hold the name and the version which helm-controller gives its chart.
pub const CHART_NAME: &str = "driftsim/chart";
pub const CHART_VERSION: &str = "driftsim/version";

pub const DEFAULT_TIMEOUT: Span = Span(Wait::HelmWait.unscaled());
pub const DEFAULT_INTERVAL: Span = Span(Duration::from_secs(3600));

pub fn is_watched(object: &Object) -> bool {
    object.label(WATCHED).is_some()
}

/// Whether it defines a kind of the controllers that a trial runs.
pub fn is_flux_crd(object: &Object) -> bool {
    object.key().is_crd() && [HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP].contains(&text(&object["spec"]["group"]))
}

/// The name and namespace that a release shares with its HelmRelease and its HelmRepository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleaseAddress {
    pub namespace: String,
    pub name: String,
}

impl From<&Unit> for ReleaseAddress {
    fn from(release: &Unit) -> Self {
        Self::new(&release.namespace, &release.name)
    }
}

impl From<&Object> for ReleaseAddress {
    fn from(object: &Object) -> Self {
        Self::new(object.namespace().unwrap_or_default(), object.name())
    }
}

impl ReleaseAddress {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The name and namespace of the Helm release that a HelmRelease makes.
    pub fn of_release(release: &Object) -> Self {
        const LONGEST: usize = 53;
        let spec = &release["spec"];
        let own = Self::from(release);
        let target = spec["targetNamespace"].as_str();
        let usual = target.map_or(own.name.clone(), |namespace| format!("{namespace}-{}", own.name));
        let name = spec["releaseName"].as_str().map_or(usual, Into::into);
        let short =
            || format!("{}-{}", &name[..name.floor_char_boundary(40)], &hex::encode(Sha256::digest(&name))[..12]);
        Self {
            namespace: target.map_or(own.namespace, Into::into),
            name: if name.len() > LONGEST { short() } else { name },
        }
    }

    pub fn release_key(&self) -> ObjectKey {
        ObjectKey::new(HELM_GROUP, "HelmRelease", Some(&self.namespace), &self.name)
    }

    pub fn repository_key(&self) -> ObjectKey {
        ObjectKey::new(SOURCE_GROUP, "HelmRepository", Some(&self.namespace), &self.name)
    }

    /// The HelmChart that helm-controller makes for the HelmRelease.
    pub fn chart_key(&self) -> ObjectKey {
        ObjectKey::new(SOURCE_GROUP, "HelmChart", Some(&self.namespace), &format!("{}-{}", self.namespace, self.name))
    }

    /// The labels that Flux puts on what it delivers.
    pub fn origin_labels(&self) -> Value {
        json!({format!("{HELM_GROUP}/name"): self.name, format!("{HELM_GROUP}/namespace"): self.namespace})
    }

    /// Returns the release's HelmRepository, which asks for a pass with `token`.
    pub fn repository(&self, url: &str, token: &str) -> Value {
        json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"), "kind": "HelmRepository", "metadata": self.metadata(token),
            "spec": {"url": url, "interval": DEFAULT_INTERVAL},
        })
    }

    /// Returns the release's HelmRelease, which asks for a pass with `token`.
    pub fn release(&self, chart: &str, version: &str, options: &FluxOptions, values: &Value, token: &str) -> Value {
        let mut spec = spec_of(options);
        spec["values"] = values.clone();
        spec["chart"] = json!({
            "metadata": {"labels": {WATCHED: "true"}},
            "spec": {"chart": chart, "version": version, "sourceRef": {"kind": "HelmRepository", "name": self.name}},
        });
        let metadata = self.metadata(token);
        json!({"apiVersion": format!("{HELM_GROUP}/v2"), "kind": "HelmRelease", "metadata": metadata, "spec": spec})
    }

    fn metadata(&self, token: &str) -> Value {
        json!({
            "name": self.name, "namespace": self.namespace,
            "labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: token},
        })
    }
}

/// The object that `reference` names, which is in `namespace` unless it says otherwise.
pub fn source_key(reference: &Value, namespace: Option<&str>) -> ObjectKey {
    ObjectKey::new(
        SOURCE_GROUP,
        text(&reference["kind"]),
        reference["namespace"].as_str().or(namespace),
        text(&reference["name"]),
    )
}

/// The source whose artifact is a HelmRelease's chart: the HelmChart that is made for it, or what `chartRef` names.
pub fn chart_source(release: &Object) -> ObjectKey {
    let spec = &release["spec"];
    match spec["chartRef"].is_object() {
        true => source_key(&spec["chartRef"], release.namespace()),
        false => {
            let namespace = source_key(&spec["chart"]["spec"]["sourceRef"], release.namespace()).namespace;
            ObjectKey { namespace, ..ReleaseAddress::from(release).chart_key() }
        }
    }
}

/// The units of its own kind that a Kustomization or a HelmRelease depends on.
pub fn dependencies(unit: &Object) -> Vec<ObjectKey> {
    let key = |entry: &Value| {
        ObjectKey::new(
            unit.group(),
            unit.kind(),
            entry["namespace"].as_str().or(unit.namespace()),
            text(&entry["name"]),
        )
    };
    items(&unit["spec"]["dependsOn"]).iter().map(key).collect()
}

/// Whether a label or an annotation `kustomize.toolkit.fluxcd.io/NAME` has this value.
pub fn says(object: &Object, name: &str, value: &str) -> bool {
    let name = format!("{KUSTOMIZE_GROUP}/{name}");
    [object.label(&name), object.annotation(&name)].into_iter().flatten().any(|own| own.eq_ignore_ascii_case(value))
}

/// Whether the objects of a Kustomization go when it is deleted.
pub fn deletes_its_objects(kustomization: &Object) -> bool {
    match text(&kustomization["spec"]["deletionPolicy"]) {
        "Delete" | "WaitForTermination" => true,
        "Orphan" => false,
        _ => kustomization["spec"]["prune"] == true,
    }
}

/// The user's fields over driftsim's defaults.
pub fn spec_of(options: &FluxOptions) -> Value {
    let interval = options.interval.or(Some(DEFAULT_INTERVAL));
    let timeout = options.timeout.or(Some(DEFAULT_TIMEOUT));
    without_nulls(json!(FluxOptions { interval, timeout, ..options.clone() }))
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            map.into_iter().filter(|(_, item)| !item.is_null()).map(|(key, item)| (key, without_nulls(item))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

pub fn generation(object: &Object) -> i64 {
    object["metadata"]["generation"].as_i64().unwrap_or_default()
}

/// Whether the object's status describes its present spec.
pub fn is_observed(object: &Object) -> bool {
    object["status"]["observedGeneration"] == generation(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unset_fields_are_left_out_but_a_null_value_is_kept() {
        let options = serde_json::from_value(json!({"upgrade": {"crds": "Skip"}})).unwrap();
        let release =
            ReleaseAddress::new("shop", "web").release("web", "1.0.0", &options, &json!({"probe": null}), "1");
        assert_eq!(release["spec"]["upgrade"], json!({"crds": "Skip"}));
        assert_eq!(release["spec"]["values"], json!({"probe": null}));
        assert_eq!(release["spec"]["timeout"], "60s");
    }
}
