//! Finds the files and folders of a repository that are applied by hand, from its manifests alone.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_core::{
    object::{Object, text},
    yaml,
};
use driftsim_host::sources::{Inputs, Tree, is_manifest};
use serde_json::Value;

use super::file_kinds::{has_kustomization, is_for_tools, is_named_bootstrap};
use crate::repository::{KUSTOMIZE_GROUP, fixed_part, git_uses, has_variable, is_unit};

/// A file without any of these declares no root.
const SIGNS: [&str; 3] = [KUSTOMIZE_GROUP, "argoproj.io/v1alpha1", "sync:"];
/// Where the folder that flux-operator syncs stands: in the values of its chart, and in a HelmRelease of that chart.
const SYNC_PATHS: [&str; 2] = ["/instance/sync/path", "/spec/values/instance/sync/path"];

/// The bootstraps of a repository, each with a clause that says why it is taken for one.
pub type FoundBootstraps = BTreeMap<PathBuf, &'static str>;

/// A file that declares Applications, ApplicationSets or Kustomizations.
struct UnitFile<'t> {
    path: &'t Path,
    units: Vec<Object>,
}

/// Finds the bootstraps in one state of a repository.
pub fn find_bootstraps(tree: &Arc<Tree>) -> FoundBootstraps {
    let mut found = FoundBootstraps::new();
    let mut files = Vec::new();
    for path in tree.files_under(Path::new("")).filter(|file| may_declare_roots(tree, file)) {
        let content = tree.text(path).filter(|content| SIGNS.iter().any(|sign| content.contains(sign)));
        let documents = yaml::documents("", &content.unwrap_or_default()).unwrap_or_default();
        let objects = Vec::from_iter(documents.into_iter().map(|document| Object::from(document.value)));
        for folder in objects.iter().filter_map(|object| existing_folder(tree, synced_by_operator(object)?)) {
            found.insert(folder, "a FluxInstance syncs it");
        }
        let is_parent = |object: &Object| is_unit(&object.key()) && object.kind() != "HelmRelease";
        let units = Vec::from_iter(objects.into_iter().filter(is_parent));
        files.extend((!units.is_empty()).then_some(UnitFile { path, units }));
    }

    // Each folder that a unit reads, with the files that it leads to and the files of those units.
    let mut read: BTreeMap<PathBuf, (Inputs, Vec<&Path>)> = BTreeMap::new();
    for file in &files {
        let paths = file.units.iter().flat_map(|unit| git_uses(unit, &|_| None)).flat_map(|used| used.paths);
        for folder in paths.filter_map(|path| fixed_part(&path)).filter(|folder| folder != Path::new("")) {
            let entry =
                read.entry(folder).or_insert_with_key(|folder| (Inputs::despite_refusals(tree, folder), Vec::new()));
            let (_, readers) = entry;
            readers.push(file.path);
        }
    }
    let is_read_by_another = |file: &Path| {
        read.iter().any(|(folder, (inputs, readers))| {
            (file.starts_with(folder) || inputs.has(file)) && readers.iter().any(|reader| *reader != file)
        })
    };

    let mut unread = Vec::new();
    for file in &files {
        let is_unread = !is_read_by_another(file.path);
        let kustomizations = file.units.iter().filter(|unit| unit.group() == KUSTOMIZE_GROUP);
        let roots = kustomizations.filter(|unit| is_unread || unit.name() == "flux-system");
        let folders = roots.filter_map(|unit| existing_folder(tree, unit["spec"]["path"].as_str()?));
        for folder in folders.filter(|folder| Inputs::despite_refusals(tree, folder).has(file.path)) {
            found.entry(folder).or_insert("it holds the Kustomization that manages it");
        }
        unread.extend(is_unread.then_some(file));
    }
    // Beside Flux's own roots, a Kustomization that nothing reads is an app that has been switched off.
    let has_flux_root = !found.is_empty();
    unread.retain(|file| !has_flux_root || file.units.iter().any(|unit| unit.group() != KUSTOMIZE_GROUP));
    for path in grouped(tree, unread.iter().map(|file| file.path).collect()) {
        found.entry(path).or_insert("it declares units, and no other unit reads it");
    }
    found
}

/// Whether a file is a manifest that is neither part of a chart's templates nor in a tool's hidden folder.
fn may_declare_roots(tree: &Tree, file: &Path) -> bool {
    let is_templates =
        |folder: &Path| folder.ends_with("templates") && tree.dir.join(folder).with_file_name("Chart.yaml").is_file();
    is_manifest(file) && !file.iter().any(is_for_tools) && !file.ancestors().any(is_templates)
}

/// The path that flux-operator is told to sync, if the document tells it.
fn synced_by_operator(document: &Object) -> Option<&str> {
    let own = (document.kind() == "FluxInstance").then(|| text(&document["spec"]["sync"]["path"]));
    own.or_else(|| SYNC_PATHS.iter().find_map(|pointer| document.pointer(pointer).and_then(Value::as_str)))
        .filter(|path| !path.is_empty())
}

/// The folder that a unit's `path` names, if the tree has it.
fn existing_folder(tree: &Tree, path: &str) -> Option<PathBuf> {
    fixed_part(path).filter(|folder| !has_variable(path) && tree.dir.join(folder).is_dir())
}

/// The paths that hold these files. A file's folder stands for it if that has a kustomization or more such files, or
/// is called a bootstrap.
fn grouped(tree: &Tree, mut files: Vec<&Path>) -> Vec<PathBuf> {
    files.sort_by_key(|file| file.iter().count());
    let mut paths: Vec<PathBuf> = Vec::new();
    for file in &files {
        if paths.iter().any(|path| file.starts_with(path)) {
            continue;
        }
        let is_applied_whole = |folder: &&Path| {
            *folder != Path::new("")
                && (has_kustomization(tree, folder)
                    || folder.file_name().is_some_and(is_named_bootstrap)
                    || files.iter().any(|other| other != file && other.starts_with(folder)))
        };
        paths.push(file.parent().filter(is_applied_whole).unwrap_or(file).into());
    }
    paths
}
