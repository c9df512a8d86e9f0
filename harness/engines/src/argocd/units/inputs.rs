//! The files that an Application's sources read.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use driftsim_core::{
    object::{items, text},
    scenario::BuiltInBuilder,
    values,
};
use driftsim_host::sources::{Inputs, KUSTOMIZATIONS, Tree, below};
use regex::Regex;
use serde_json::Value;

use crate::repository::{Problem, RepositoryOrigin};

/// Returns an Application's sources, whether its spec has `source` or `sources`.
pub(super) fn sources_of(spec: &Value) -> &[Value] {
    match items(&spec["sources"]) {
        [] => std::slice::from_ref(&spec["source"]),
        several => several,
    }
}

/// Whether a source is in a git repository, and not in a chart repository or a registry.
pub(super) fn is_in_git(source: &Value) -> bool {
    text(&source["chart"]).is_empty() && !text(&source["repoURL"]).starts_with("oci://")
}

/// The builder that takes the place of a source's plugin. `None` if it has no plugin, and an error if none can.
pub(super) fn builder_of(source: &Value, origin: &RepositoryOrigin) -> Result<Option<BuiltInBuilder>, Problem> {
    let name = text(&source["plugin"]["name"]);
    let unknown = || {
        Problem::Unavailable(format!(
            "it uses a plugin, and driftsim runs none; if that only builds a kustomization, add \
             `bootstraps: {{PATH: {{plugins: {{'{name}': kustomize}}}}}}` to driftsim.yaml"
        ))
    };
    (!source["plugin"].is_null()).then(|| origin.builder_like(name).ok_or_else(unknown)).transpose()
}

/// Whether Helm renders a source.
pub(super) fn is_chart(source: &Value, origin: &RepositoryOrigin) -> bool {
    if let Ok(Some(builder)) = builder_of(source, origin) {
        return builder == BuiltInBuilder::Helm;
    }
    !is_in_git(source)
        || tree_of(origin, text(&source["repoURL"]), &revision_of(source)).is_ok_and(|tree| {
            !source["path"].is_null() && tree.dir.join(text(&source["path"])).join("Chart.yaml").is_file()
        })
}

/// Returns the files of a git source. A parent may have handed down the commit that it was served, as `$ARGOCD_APP_REVISION`.
pub(super) fn tree_of(origin: &RepositoryOrigin, url: &str, revision: &str) -> Result<Arc<Tree>, Problem> {
    match origin.is_own(url) && revision.len() >= 7 && origin.tree.commit.starts_with(revision) {
        true => Ok(origin.tree.clone()),
        false => origin.tree_of(url, revision),
    }
}

/// Refuses a source whose values files are at addresses that cannot be read from here.
pub(super) fn check_remote_files(source: &Value, origin: &RepositoryOrigin) -> Result<(), Problem> {
    for file in value_files(source) {
        match file.split_once("://") {
            Some(("http" | "https", _)) => drop(download(origin, file)?),
            Some((scheme, _)) => {
                return Err(Problem::Unavailable(format!(
                    "it reads values through `{scheme}://`, which takes a Helm plugin"
                )));
            }
            None => {}
        }
    }
    Ok(())
}

/// Returns a values file that is at an HTTP address.
pub(super) fn download(origin: &RepositoryOrigin, url: &str) -> Result<Vec<u8>, Problem> {
    let address = origin.charts_at(url)?;
    origin.sources.download(&address).map_err(|error| Problem::Unavailable(format!("{error:#}")))
}

/// Returns a source's revision as text. The API server refuses a bare number, but the unit is described before that shows.
pub(super) fn revision_of(source: &Value) -> String {
    match &source["targetRevision"] {
        Value::Number(number) => number.to_string(),
        other => text(other).into(),
    }
}

/// Returns the files that each git source reads, and refuses what is not safe to render. With `own_only` no other
/// repository is fetched.
pub(super) fn of(spec: &Value, origin: &RepositoryOrigin, own_only: bool) -> Result<Vec<Inputs>, Problem> {
    let sources = sources_of(spec);
    if !spec["sourceHydrator"].is_null() {
        return Err(Problem::Unavailable("it uses the source hydrator, which driftsim does not run".into()));
    }
    sources.iter().try_for_each(|source| builder_of(source, origin).map(drop))?;
    let mut all = Vec::new();
    for source in
        sources.iter().filter(|source| is_in_git(source) && (!own_only || origin.is_own(text(&source["repoURL"]))))
    {
        let tree = tree_of(origin, text(&source["repoURL"]), &revision_of(source))?;
        let mut inputs = Inputs::new(&tree);
        add(&mut inputs, &tree, source, sources).map_err(Problem::Unavailable)?;
        let dir = below(Path::new(""), Path::new(text(&source["path"]))).filter(|_| !own_only);
        dir.iter()
            .flat_map(|dir| overrides(&tree, dir))
            .try_for_each(|settings| check_remote_files(&settings, origin))?;
        all.push(inputs);
    }
    Ok(all)
}

/// Adds the files that `source` reads, and those that the other sources in `all` take from it through its `ref`.
fn add(inputs: &mut Inputs, tree: &Arc<Tree>, source: &Value, all: &[Value]) -> Result<(), String> {
    let root = Path::new("");
    let prefix = format!("${}/", text(&source["ref"]));
    let mut referred = all.iter().flat_map(value_files).filter_map(|file| file.strip_prefix(&prefix));
    referred.try_for_each(|file| inputs.add(root, without_pattern(file)))?;
    if source["path"].is_null() && !source["ref"].is_null() {
        return Ok(());
    }
    let path = text(&source["path"]);
    let dir = below(root, Path::new(path)).ok_or_else(|| format!("its path {path} leads out of the repository"))?;
    for settings in overrides(tree, &dir).chain([source.clone()]) {
        inputs.add_settings(
            &dir,
            &serde_json::json!([settings["kustomize"]["components"], settings["kustomize"]["patches"]]),
        )?;
        for file in value_files(&settings).filter(|file| !file.starts_with('$') && !file.contains("://")) {
            let (from, file) = file.strip_prefix('/').map_or((&*dir, file), |file| (root, file));
            inputs.add(from, without_pattern(file))?;
        }
    }
    if KUSTOMIZATIONS.iter().chain(&["Chart.yaml"]).any(|name| tree.dir.join(&dir).join(name).is_file()) {
        return inputs.add(root, path);
    }
    let recurses = source["directory"]["recurse"] == true;
    let mut files = tree.files_under(&dir).filter(|file| recurses || file.parent() == Some(&dir));
    files.try_for_each(|file| inputs.add(root, &file.to_string_lossy()))?;
    items(&source["directory"]["jsonnet"]["libs"]).iter().try_for_each(|folder| inputs.add(root, text(folder)))?;
    imports(inputs, tree, &source["directory"]["jsonnet"])
}

/// Returns the settings in a folder's `.argocd-source` files.
fn overrides<'a>(tree: &'a Tree, dir: &'a Path) -> impl Iterator<Item = Value> {
    let is_override =
        move |file: &&PathBuf| file.parent() == Some(dir) && file.to_string_lossy().contains(".argocd-source");
    tree.files_under(dir).filter(is_override).filter_map(|file| values::read(&tree.dir.join(file)).ok())
}

/// Returns the paths of a source's values files and file parameters.
fn value_files(source: &Value) -> impl Iterator<Item = &str> {
    let parameters = items(&source["helm"]["fileParameters"]).iter().map(|parameter| &parameter["path"]);
    items(&source["helm"]["valueFiles"]).iter().chain(parameters).map(text)
}

/// Returns the path as it is, or its folder if it holds a pattern or one of Argo CD's variables.
fn without_pattern(file: &str) -> &str {
    file.split_once(['*', '?', '[', '$']).map_or(file, |(fixed, _)| fixed.rsplit_once('/').map_or(".", |(dir, _)| dir))
}

/// Adds the files that Jsonnet imports. Jsonnet reads any file that it is told to, so a computed path is refused.
fn imports(inputs: &mut Inputs, tree: &Tree, settings: &Value) -> Result<(), String> {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\bimport(?:str|bin)?\b\s*(?:'([^'\\]*)'|"([^"\\]*)"|['"@|/#])"#).unwrap());
    let libraries = items(&settings["libs"]).iter().map(|folder| Path::new(text(folder)));
    let is_jsonnet = |file: &&Path| file.extension().is_some_and(|ending| ending.to_string_lossy().ends_with("sonnet"));
    let mut waiting: Vec<PathBuf> = inputs.files().filter(is_jsonnet).map(Into::into).collect();
    if IMPORT.is_match(&settings.to_string().replace("\\\"", "\"")) {
        return Err("its Jsonnet variables import files, which could be any".into());
    }
    while let Some(file) = waiting.pop() {
        let before: Vec<PathBuf> = inputs.files().map(Into::into).collect();
        for found in
            IMPORT.captures_iter(&String::from_utf8_lossy(&std::fs::read(tree.dir.join(&file)).unwrap_or_default()))
        {
            let path = found
                .get(1)
                .or(found.get(2))
                .ok_or_else(|| format!("{} imports a path that is not plain text", file.display()))?;
            inputs.add(file.parent().unwrap_or(&file), path.as_str())?;
            libraries.clone().try_for_each(|from| inputs.add(from, path.as_str()))?;
        }
        waiting.extend(inputs.files().filter(|file| !before.iter().any(|known| known == file)).map(PathBuf::from));
    }
    Ok(())
}
