//! What a file's name and place say about whether any engine could deploy it.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_host::sources::{Inputs, KUSTOMIZATIONS, Tree, is_manifest};

const DOCUMENT_ENDINGS: [&str; 4] = ["adoc", "markdown", "md", "rst"];
const DOCUMENT_NAMES: [&str; 7] = ["CHANGELOG", "CODEOWNERS", "COPYING", "LICENSE", "NOTICE", "OWNERS", "README"];
/// The settings of tools, by their names without the ending, in a repository's top folder.
const TOOLS: [&str; 9] =
    ["Taskfile", "azure-pipelines", "catalog-info", "ct", "driftsim", "mkdocs", "package", "package-lock", "renovate"];
/// Hidden files that an engine reads.
const ENGINES_OWN: [&str; 3] = [".argocd-source", ".helmignore", ".sourceignore"];

/// What can be told of a changed file without knowing any unit.
pub(super) struct FileDifference {
    pub path: PathBuf,
    /// Some unit could deploy the file, before or after the change.
    pub is_deployable: bool,
    /// The file is for people or for tools, before and after the change.
    pub is_inert: bool,
}

/// Whether a file is written for people or for the repository's tools, and no kustomization names it all the same.
pub fn is_inert(tree: &Arc<Tree>, file: &Path) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let is_document = file.extension().is_some_and(|ending| DOCUMENT_ENDINGS.iter().any(|own| ending == *own))
        || (DOCUMENT_NAMES.contains(&&*stem) && !is_manifest(file));
    let is_hidden =
        file.iter().next().is_some_and(is_for_tools) && !ENGINES_OWN.iter().any(|own| stem.starts_with(own));
    let is_tool = file.iter().count() == 1 && TOOLS.contains(&&*stem);
    (is_document || is_hidden || is_tool) && !is_in_a_kustomization(tree, file)
}

/// Whether a file or a folder is hidden, as those of tools are. Some repositories hide their bootstrap too.
pub(super) fn is_for_tools(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with('.') && !is_named_bootstrap(name)
}

pub(super) fn is_named_bootstrap(name: &OsStr) -> bool {
    name.to_string_lossy().contains("bootstrap")
}

/// Whether some unit, of which nothing is known, could deploy a file.
pub fn is_deployable(tree: &Arc<Tree>, file: &Path) -> bool {
    let is_program =
        file.extension().is_some_and(|ending| ["cue", "jsonnet", "libsonnet"].iter().any(|own| ending == *own));
    let is_in_a_chart = file.ancestors().any(|folder| tree.dir.join(folder).join("Chart.yaml").is_file());
    let is_kustomization = KUSTOMIZATIONS.iter().any(|name| file.ends_with(name));
    !is_inert(tree, file)
        && (is_manifest(file) || is_program || is_in_a_chart || is_kustomization || is_in_a_kustomization(tree, file))
}

/// Whether a kustomization in a folder above a file names that file.
fn is_in_a_kustomization(tree: &Arc<Tree>, file: &Path) -> bool {
    let mut folders = file.ancestors().skip(1).filter(|folder| has_kustomization(tree, folder));
    folders.any(|folder| Inputs::despite_refusals(tree, folder).has(file))
}

/// Whether a folder of the tree has a kustomization of its own.
pub(super) fn has_kustomization(tree: &Tree, folder: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| tree.dir.join(folder).join(name).is_file())
}
