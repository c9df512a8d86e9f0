//! What the units of a repository need of a copied cluster, and what they find on it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey, items, text},
    recording::unit_name,
};

use super::{
    kinds::{KeySet, defined_by},
    unit_loader::UnitLoader,
};
use crate::flux::substitute_from;
use crate::repository::{Content, Problem, UnitGraph, engine_behind, is_engines, key_of};

/// The labels in which an engine notes the name of the unit that has delivered an object.
const UNIT_LABELS: [&str; 4] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
];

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

/// A line for each of `units` that the copied cluster holds back, although a trial delivers it.
pub fn holds_on(copy: &ClusterCopy, units: &BTreeSet<ObjectKey>) -> Vec<String> {
    let has_windows = |unit: &Object| {
        let project = ObjectKey::new("argoproj.io", "AppProject", unit.namespace(), text(&unit["spec"]["project"]));
        copy.objects.iter().any(|own| own.key() == project && !items(&own["spec"]["syncWindows"]).is_empty())
    };
    let line = |unit: &Object| {
        let hold = match unit["spec"]["suspend"] == true {
            true => "it is suspended there",
            false => has_windows(unit).then_some("its project has sync windows there")?,
        };
        Some(format!("when your cluster takes the change to {}: {hold}", unit_name(&unit.key())))
    };
    copy.objects.iter().filter(|object| units.contains(&key_of(object))).filter_map(line).collect()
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
