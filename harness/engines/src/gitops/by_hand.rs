//! From the objects in a bootstrap's files to those that the cluster gets.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    object::{Object, ObjectKey},
    plan::RepositorySource,
    scenario::{ByHand, EngineKind},
};
use driftsim_host::sources::{Tree, below};
use serde_json::Value;

use super::{
    bootstrap::{BootstrapReader, built_from},
    expansion,
    file_kinds::has_kustomization,
    unit_loader::UnitLoader,
};
use crate::{
    argocd::units::cluster_secret,
    flux,
    repository::{KUSTOMIZE_GROUP, digest, engine_of},
};

impl UnitLoader {
    /// The objects in a file of `tree`, or what one of its folders builds.
    pub fn objects(&self, tree: &Arc<Tree>, path: &Path) -> Result<Vec<Object>> {
        self.read(tree, path, &ByHand::default())
    }

    /// The engine that the bootstrap is for, if it has a unit or something that expands to one.
    pub fn engine_of(&self, source: &RepositorySource) -> Result<Option<EngineKind>> {
        let (_, objects) = self.bootstrap(source)?;
        let expands = objects.iter().any(expansion::is_expandable).then_some(EngineKind::Flux);
        Ok(objects.iter().filter_map(|object| engine_of(&object.key())).max().or(expands))
    }

    /// The files of a source, and the objects that are applied by hand.
    pub(super) fn bootstrap(&self, source: &RepositorySource) -> Result<(Arc<Tree>, Vec<Object>)> {
        let by_hand = &source.by_hand;
        let tree = self.sources.tree(source.root.as_deref(), source.revision.as_deref())?;
        let read = source.path.as_ref().map(|path| self.read(&tree, path, by_hand)).transpose()?.unwrap_or_default();
        let written = read.iter().map(Object::to_value).chain(source.objects.iter().cloned());
        let mut objects = Vec::from_iter(written.map(|object| Object::from(filled_in(object, by_hand))));
        for sync in Vec::from_iter(objects.iter().flat_map(expansion::sync_objects)) {
            if objects.iter().all(|own| own.key() != sync.key()) {
                objects.push(sync);
            }
        }
        let root = objects.iter().find(|object| engine_of(&object.key()).is_some());
        if let Some(folder) = folder_of(source).filter(|folder| root.is_none() && has_kustomization(&tree, folder)) {
            if !by_hand.placeholders.is_empty() || by_hand.namespace.is_some() {
                let error =
                    InputError::new("a folder for `kubectl apply -k` takes no `placeholders` and no `namespace`");
                return Err(error.in_file(folder.display()).help("name an overlay that sets them").into());
            }
            let unit = expansion::kubectl_unit(&folder);
            return Ok((tree, objects.drain(read.len()..read.len() + source.objects.len()).chain([unit]).collect()));
        }
        let home = root.and_then(Object::namespace).or(by_hand.namespace.as_deref()).unwrap_or("argocd").to_string();
        objects.extend(by_hand.clusters.iter().map(|(name, cluster)| cluster_secret(name, cluster, &home).into()));
        Ok((tree, self.with_own_variables(objects, source)?))
    }

    fn read(&self, tree: &Arc<Tree>, path: &Path, by_hand: &ByHand) -> Result<Vec<Object>> {
        let name = digest(&(&tree.commit, path, by_hand));
        if let Some(objects) = self.bootstraps.lock().unwrap().get(&name) {
            return Ok(objects.clone());
        }
        let (gateway, _) = self.tools()?;
        let reader =
            BootstrapReader { programs: &self.programs, sources: &self.sources, gateway: &gateway, tree, by_hand };
        let objects = Vec::from_iter(
            reader.read(path)?.into_iter().map(|object| Object::from(flux::units::without_encryption(object))),
        );
        self.bootstraps.lock().unwrap().insert(name, objects.clone());
        Ok(objects)
    }

    /// Substitutes the variables of the Kustomization that manages the bootstrap's own folder, as Flux does from its first
    /// pass on. An object whose name stays open is left to that Kustomization.
    fn with_own_variables(&self, objects: Vec<Object>, source: &RepositorySource) -> Result<Vec<Object>> {
        let folder = folder_of(source);
        let manages_the_folder = |unit: &&Object| {
            unit.key().is(KUSTOMIZE_GROUP, "Kustomization")
                && unit["spec"]["postBuild"].is_object()
                && folder.as_ref().is_some_and(|folder| folder.starts_with(flux::folder_of(&unit["spec"])))
        };
        let Some(manager) = objects.iter().find(manages_the_folder) else { return Ok(objects) };
        let find = |key: &ObjectKey| objects.iter().find(|object| object.key() == *key).cloned();
        let mut variables = flux::units::given_variables(manager, &find)?;
        variables.extend(source.variables.clone());
        let has_variable = |object: &Object| !object.key().is_crd() && object.to_string().contains("${");
        let (open, mut plain): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(has_variable);
        let (_, builder) = self.tools()?;
        // The Kustomization itself reports what cannot be substituted.
        let substituted = flux::units::substitute(&open, &variables, &self.sources, &builder)?.unwrap_or(open);
        let is_named =
            |object: &Object| !object.name().contains("${") && !object.namespace().unwrap_or("").contains("${");
        plain.extend(substituted.into_iter().filter(is_named));
        Ok(plain)
    }
}

/// The path of a source's bootstrap from the repository's top folder.
fn folder_of(source: &RepositorySource) -> Option<PathBuf> {
    below(Path::new(""), built_from(source.path.as_deref()?))
}

/// Replaces the user's placeholders in every text at or below `value`.
fn filled_in(value: Value, by_hand: &ByHand) -> Value {
    match value {
        Value::String(words) => by_hand
            .placeholders
            .iter()
            .fold(words, |words, (placeholder, text)| words.replace(placeholder, text))
            .into(),
        Value::Array(list) => list.into_iter().map(|item| filled_in(item, by_hand)).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (key, filled_in(item, by_hand))).collect(),
        other => other,
    }
}
