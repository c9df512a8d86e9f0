//! A repository on the copy of the cluster that runs it.
//!
//! The copy tells what the repository leaves open. The engine's own objects are taken out of it, and the base is
//! delivered over the rest, so that the engine of the trial knows what is its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey, text},
    recording::UncopiedKind,
    scenario::EngineKind,
    stored_release::StoredRelease,
};

use super::{
    reach::{KeySet, defined_by},
    unit_loader::UnitLoader,
};
use crate::flux::substitute_from;
use crate::repository::{Content, Declarations, Problem, UnitGraph, cluster_key, is_engines, is_unit, key_of};

/// The labels in which an engine notes the name of the unit that has delivered an object.
const UNIT_LABELS: [&str; 4] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
];

/// The engine to which an object gives orders, or whose kind of such objects a CRD defines.
fn engine_behind(object: &Object) -> Option<EngineKind> {
    let key = defined_by(object).map_or(object.key(), |(group, kind)| ObjectKey::new(&group, &kind, None, ""));
    is_engines(&key).then(|| if key.group == "argoproj.io" { EngineKind::ArgoCd } else { EngineKind::Flux })
}

/// The copy without the CRDs and the objects that `engine` brings along in a trial.
pub fn without_engine(copy: &Arc<ClusterCopy>, engine: EngineKind) -> Arc<ClusterCopy> {
    let (own, objects): (Vec<_>, Vec<_>) =
        copy.objects.iter().cloned().partition(|object| engine_behind(object) == Some(engine));
    if own.is_empty() {
        return copy.clone();
    }
    let mut rest = ClusterCopy { objects, ..ClusterCopy::clone(copy) };
    let lack = |(group, kind)| UncopiedKind { group, kind, namespace: None, refusal: None };
    rest.origin.uncopied.extend(own.iter().filter_map(defined_by).map(lack));
    rest.into()
}

/// The objects of a copy that decide how units are built: values, variables, sources, projects and the engine's setup.
pub(super) fn declarations(copy: &ClusterCopy) -> Declarations {
    let decides = |object: &&Object| match (object.group(), object.kind()) {
        ("", "ConfigMap") | ("argoproj.io", "ArgoCD") | ("fluxcd.controlplane.io", "FluxInstance") => true,
        // The name and the address in a Secret that registers a cluster are substitutes.
        ("", "Secret") => {
            StoredRelease::of(object).is_none() && object.label("argocd.argoproj.io/secret-type").is_none()
        }
        ("apps", "Deployment" | "StatefulSet") => {
            matches!(object.label("app.kubernetes.io/part-of"), Some("argocd" | "flux"))
        }
        _ => engine_behind(object).is_some() && !is_unit(&object.key()) && object.kind() != "HelmChart",
    };
    copy.objects.iter().filter(decides).map(|object| (key_of(object), (object.clone(), cluster_key()))).collect()
}

/// The variables that a Kustomization substitutes on the copied cluster.
pub fn variables_of(copy: &ClusterCopy, kustomization: &ObjectKey) -> BTreeMap<String, String> {
    let get = |key: &ObjectKey| copy.objects.iter().find(|object| object.key() == *key).cloned();
    let mut spec = get(kustomization).map(|unit| unit["spec"].clone()).unwrap_or_default();
    // Where a source is missing, the Kustomization's own variables are left.
    let _ = substitute_from(&|key| Ok(get(key)), kustomization.namespace.as_deref(), &mut spec);
    let variables = spec["postBuild"]["substitute"].as_object().into_iter().flatten();
    variables.map(|(name, value)| (name.clone(), text(value).into())).collect()
}

/// Whether one of `units` has delivered an object of the copy.
pub fn delivers_to<'a>(copy: &ClusterCopy, units: impl Iterator<Item = &'a ObjectKey>) -> bool {
    let names: BTreeSet<&str> = units.map(|unit| unit.name.as_str()).collect();
    copy.objects.iter().any(|object| {
        // The annotation reads `[NAMESPACE_]APPLICATION:GROUP/KIND:NAMESPACE/NAME`.
        let tracker = object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let tracker = tracker.and_then(|application| application.rsplit('_').next());
        UNIT_LABELS.iter().filter_map(|label| object.label(label)).chain(tracker).any(|name| names.contains(name))
    })
}

/// The problem of a unit that takes values from an object which the cluster lacks, and which none of the `running`
/// units can bring. An operator may make a Secret for any new custom object.
pub(super) fn lacking_values(
    copy: &ClusterCopy,
    content: &Content,
    running: &BTreeMap<ObjectKey, Arc<Content>>,
) -> Option<Problem> {
    let is_new = |key: &ObjectKey| copy.objects.iter().all(|object| object.key() != *key);
    let may_come = |need: &ObjectKey| {
        running.values().flat_map(|content| content.all()).map(Object::key).any(|key| {
            let is_custom = !key.is_built_in() && !is_engines(&key);
            key == *need
                || (is_custom
                    && key.namespace.as_ref().is_none_or(|own| need.namespace.as_ref() == Some(own))
                    && is_new(&key))
        })
    };
    let lacking = content.stand_ins.iter().find(|need| copy.origin.covers(need) && is_new(need) && !may_come(need))?;
    Some(Problem::Broken(format!("it takes values from {lacking}, which neither the repository nor your cluster has")))
}

impl UnitLoader {
    /// The namespaces that these units are in, take values from or deliver to, and the groups whose CRDs they deliver.
    pub fn places_of(&self, unit_graph: &UnitGraph, units: &KeySet) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
        let mut namespaces = BTreeSet::new();
        let mut groups = BTreeSet::new();
        for unit in units.iter().filter_map(|key| unit_graph.units.get(key)) {
            let content = self.load(unit_graph, &unit.key)?;
            let delivered = content.all().map(Object::key).filter(|key| !is_engines(key));
            let keys = delivered.chain(unit.needs.iter().cloned()).chain([unit.object.key()]);
            namespaces.extend(keys.filter_map(|key| key.namespace).chain(unit.namespace.clone()));
            let crds = content.all().filter(|object| engine_behind(object).is_none());
            groups.extend(crds.filter_map(defined_by).map(|(group, _)| group));
        }
        Ok((namespaces, groups))
    }
}
