//! Flux units that do the work of flux-operator, of k3s's helm-controller and of `kubectl apply -k`, none of which runs in a
//! trial.
//!
//! The units join the bootstrap, so they come and go with the objects that they are made from.

mod helm_chart;
mod resource_set;
mod templates;

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, text},
    recording::Simulated,
    scenario::EngineKind,
};
use serde_json::{Value, json};

use super::unit_loader::UnitLoader;
use crate::repository::{KUSTOMIZE_GROUP, NOT_EXPANDED, SOURCE_GROUP, StepScope, UnitGraph, declared_of_kind};

const FLUX_OPERATOR: &str = "fluxcd.controlplane.io";
const K3S: &str = "helm.cattle.io";
/// The name of the [`kubectl_unit`].
const KUBECTL_UNIT: &str = "kubectl-apply";

/// What stands for one object.
struct Expansion {
    unit: Object,
    source: Option<Object>,
    /// The other objects that it takes its inputs from.
    inputs: Vec<ObjectKey>,
}

/// Whether a unit can stand for an object of this kind.
pub(super) fn is_expandable(object: &Object) -> bool {
    object.key().is(FLUX_OPERATOR, "ResourceSet") || object.key().is(K3S, "HelmChart")
}

/// What a report must say about the units of a step that stand for another program.
pub(super) fn simulated(scope: &StepScope) -> Vec<Simulated> {
    let describe = |key: ObjectKey| {
        let detail = match key.kind.as_str() {
            "Kustomization" if key.name == KUBECTL_UNIT => {
                "it stands for `kubectl apply -k`, and applied on the server"
            }
            _ if !scope.unit_graph.expanded.contains_key(&key) => return None,
            "ResourceSet" => {
                "Helm's template engine rendered it in flux-operator's place, and a Kustomization applied that"
            }
            "HelmChart" => "a HelmRelease delivered its chart in the place of k3s's helm-controller",
            _ => return None,
        };
        Some(Simulated::new(key.to_string(), detail))
    };
    scope.objects().map(Object::key).filter_map(describe).collect()
}

/// The source and the Kustomization that flux-operator makes for a FluxInstance's `sync`. Empty for any other object.
pub(super) fn sync_objects(instance: &Object) -> Vec<Object> {
    let sync = &instance["spec"]["sync"];
    if !instance.key().is(FLUX_OPERATOR, "FluxInstance") || !sync.is_object() {
        return Vec::new();
    }
    let namespace = instance.namespace().unwrap_or("flux-system");
    let metadata = json!({"name": sync["name"].as_str().unwrap_or(namespace), "namespace": namespace});
    let kind = text(&sync["kind"]);
    let mut spec = match kind {
        "GitRepository" => json!({"url": sync["url"], "ref": {"name": sync["ref"]}}),
        "OCIRepository" => json!({"url": sync["url"], "ref": {"tag": sync["ref"]}}),
        _ => json!({"endpoint": sync["url"], "bucketName": sync["ref"]}),
    };
    spec["interval"] = "1m".into();
    let source = json!({"kind": kind, "name": metadata["name"]});
    let applier = json!({"interval": "10m", "path": sync["path"], "prune": true, "sourceRef": source});
    vec![
        flux_object(SOURCE_GROUP, kind, &metadata, spec),
        flux_object(KUSTOMIZE_GROUP, "Kustomization", &metadata, applier),
    ]
}

/// The Kustomization that stands for `kubectl apply -k` on a folder of the repository. Like kubectl, it deletes nothing.
pub(super) fn kubectl_unit(folder: &Path) -> Object {
    let metadata = json!({"name": KUBECTL_UNIT, "namespace": "flux-system"});
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    // kubectl puts an object without a namespace into `default`, and Kustomize's target takes it to be there already.
    let patch = json!([{"op": "add", "path": "/metadata/namespace", "value": "default"}]).to_string();
    let patches = json!([{"target": {"namespace": "default"}, "patch": patch}]);
    let path = Path::new(".").join(folder);
    let spec = json!({"interval": "1h", "path": path, "prune": false, "sourceRef": source, "patches": patches});
    flux_object(KUSTOMIZE_GROUP, "Kustomization", &metadata, spec)
}

fn flux_object(group: &str, kind: &str, metadata: &Value, spec: Value) -> Object {
    let version = if kind == "HelmRelease" { "v2" } else { "v1" };
    json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": metadata, "spec": spec}).into()
}

impl UnitLoader {
    /// Returns [`UnitGraph::expanded`], and the units and sources that stand for those objects.
    ///
    /// An object that cannot be expanded gets a unit that does not load. Without one, its objects would count as removed.
    pub(super) fn expand(&self, unit_graph: &UnitGraph) -> Result<(BTreeMap<ObjectKey, ObjectKey>, Vec<Object>)> {
        let mut expanded = BTreeMap::new();
        let mut units = Vec::new();
        let declared = &unit_graph.declared;
        let candidates = declared_of_kind(declared, FLUX_OPERATOR, "ResourceSet")
            .chain(declared_of_kind(declared, K3S, "HelmChart"))
            .filter(|object| unit_graph.engine == EngineKind::Flux && unit_graph.declarer(&object.key()).is_some());
        for object in candidates {
            let Expansion { unit, source, inputs } = match object.group() {
                K3S => helm_chart::expand(object, declared),
                _ => self.expand_resource_set(object, declared)?,
            };
            if unit.annotation(NOT_EXPANDED).is_none() {
                expanded.extend(inputs.into_iter().chain([object.key()]).map(|key| (key, unit.key())));
            }
            units.extend(source.into_iter().chain([unit]));
        }
        Ok((expanded, units))
    }
}
