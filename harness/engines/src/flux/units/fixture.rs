//! Scopes built by hand, to test what the Flux driver decides without a cluster.

use std::sync::Arc;

use driftsim_core::{
    object::{Object, ObjectKey},
    plan::RepositorySource,
    recording::{Declared, Role},
    scenario::EngineKind,
};
use driftsim_host::{programs::Programs, sources::Sources};
use serde_json::{Value, json};

use crate::{
    flux::objects::{HELM_GROUP, KUSTOMIZE_GROUP},
    repository::{Content, RepositoryOrigin, StepScope, UnitDefinition, UnitGraph},
};

pub fn sources() -> Arc<Sources> {
    let programs = Programs::from_env(false, indicatif::MultiProgress::new()).unwrap();
    Arc::new(Sources::new(programs.into()).unwrap())
}

pub fn kustomization(name: &str, spec: Value) -> Object {
    object(&format!("{KUSTOMIZE_GROUP}/v1"), "Kustomization", name, spec)
}

pub fn release(name: &str, spec: Value) -> Object {
    object(&format!("{HELM_GROUP}/v2"), "HelmRelease", name, spec)
}

/// An object in the namespace `web`.
pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Object {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "web"}, "spec": spec})
        .into()
}

/// The content of a unit that delivers these objects.
pub fn delivering(objects: &[&Object]) -> Content {
    let objects = objects.iter().map(|object| Declared::new((*object).clone(), "", Role::Resource)).collect();
    Content { objects, ..Content::default() }
}

/// A step in which the `running` units run and the `resting` ones do not. As in a unit graph, only what a Kustomization
/// holds is declared.
pub fn scope(running: &[(&Object, Content)], resting: &[(&Object, Content)]) -> StepScope {
    let sources = sources();
    let tree = sources.tree(None, None).unwrap();
    let units = || running.iter().chain(resting);
    let definition = |unit: &Object| UnitDefinition { namespace: Some("web".into()), ..UnitDefinition::new(unit) };
    let declarations = |(unit, content): &(&Object, Content)| {
        Vec::from_iter(content.all().map(|object| (object.key(), (object.clone(), unit.key()))))
    };
    let unit_graph = UnitGraph {
        expanded: Default::default(),
        engine: EngineKind::Flux,
        argocd: None,
        origin: RepositoryOrigin::new(&sources, &RepositorySource::default(), tree, &[]).unwrap(),
        units: units().map(|(unit, _)| (unit.key(), definition(unit))).collect(),
        declared: units().filter(|(unit, _)| unit.group() == KUSTOMIZE_GROUP).flat_map(declarations).collect(),
        bootstrap: Vec::new(),
    };
    let content = |(unit, content): &(&Object, Content)| -> (ObjectKey, _) { (unit.key(), Arc::new(content.clone())) };
    StepScope {
        oversights: Default::default(),
        unit_graph: unit_graph.into(),
        running: running.iter().map(content).collect(),
        problems: Default::default(),
        changed: Default::default(),
        borrowed: Vec::new(),
        known_kinds: Default::default(),
        is_under_test: false,
    }
}
