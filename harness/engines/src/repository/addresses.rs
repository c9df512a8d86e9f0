//! The places in git, or in an artifact, that an object names.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use driftsim_core::object::{Object, items, text};
use driftsim_host::sources::below;
use regex::Regex;
use serde_json::Value;

/// Where a pattern, or a placeholder of any templating language, begins.
const VARIABLE_MARKS: [char; 6] = ['$', '{', '<', '*', '?', '['];

/// One source of files that an object names.
#[derive(Clone, Debug, PartialEq)]
pub struct GitUse {
    /// The source's address. `None` if it is named through an object that the repository lacks, or inside a text.
    pub url: Option<String>,
    pub revision: String,
    /// The files and folders that are used, from the source's top folder and as they are written.
    pub paths: Vec<String>,
    /// The source stands among a chart's values or in a text, so it belongs to some object that this one makes.
    pub is_handed_on: bool,
}

impl GitUse {
    /// The address, unless it is unknown or has a placeholder.
    pub fn plain_url(&self) -> Option<&str> {
        self.url.as_deref().filter(|url| !url.is_empty() && !has_variable(url))
    }
}

/// Whether a text holds a pattern or a placeholder, and so stands for more than itself.
pub fn has_variable(text: &str) -> bool {
    text.contains(VARIABLE_MARKS)
}

/// The file or folder that holds whatever `path` may come to. `None` if that is outside the source.
pub fn fixed_part(path: &str) -> Option<PathBuf> {
    let fixed = match path.split_once(VARIABLE_MARKS) {
        Some((start, _)) => start.rsplit_once('/').map_or("", |(folder, _)| folder),
        None => path,
    };
    below(Path::new(""), Path::new(fixed.trim_start_matches('/')))
}

/// What a GitRepository's `ref` asks for, in Flux's order of precedence.
pub fn revision_of(repository: &Object) -> &str {
    let asked = ["commit", "name", "semver", "tag", "branch"].map(|field| text(&repository["spec"]["ref"][field]));
    asked.into_iter().find(|revision| !revision.is_empty()).unwrap_or_default()
}

/// Every source of files that an object's spec names. `source_of` finds the object that a Flux `sourceRef` names.
pub fn git_uses<'a>(object: &Object, source_of: &dyn Fn(&Value) -> Option<&'a Object>) -> Vec<GitUse> {
    let mut search = GitUseSearch { source_of, found: Vec::new() };
    search.visit(&object["spec"], &Value::Null, false);
    search.found
}

/// A walk through a spec that gathers its [`GitUse`]s.
struct GitUseSearch<'s, 'a> {
    source_of: &'s dyn Fn(&Value) -> Option<&'a Object>,
    found: Vec<GitUse>,
}

impl GitUseSearch<'_, '_> {
    /// Gathers the uses at and below `value`. `siblings` is the list that `value` is an item of, if any.
    fn visit(&mut self, value: &Value, siblings: &Value, is_handed_on: bool) {
        let own = in_argo_cd(value, siblings).or_else(|| self.in_flux(value)).or_else(|| in_other_tool(value));
        self.found.extend(own.map(|found| GitUse { is_handed_on, ..found }));
        match value {
            Value::Object(map) => {
                for (key, item) in map {
                    self.visit(item, &Value::Null, is_handed_on || ["values", "valuesObject"].contains(&key.as_str()));
                }
            }
            Value::Array(list) => list.iter().for_each(|item| self.visit(item, value, is_handed_on)),
            Value::String(template) => self.found.extend(in_text(template)),
            _ => {}
        }
    }

    /// The use that `holder` makes through a Flux `sourceRef`, unless that names a Helm repository.
    fn in_flux(&self, holder: &Value) -> Option<GitUse> {
        let reference = &holder["sourceRef"];
        reference["kind"].as_str().filter(|kind| *kind != "HelmRepository")?;
        let source = (self.source_of)(reference);
        let folder = holder["path"].as_str().or(holder["chart"].as_str()).unwrap_or(".");
        Some(GitUse {
            url: source.and_then(|source| source["spec"]["url"].as_str()).map(Into::into),
            revision: source.map(revision_of).unwrap_or_default().into(),
            paths: [folder].into_iter().chain(items(&holder["valuesFiles"]).iter().map(text)).map(Into::into).collect(),
            is_handed_on: false,
        })
    }
}

/// The use that an Application's source or a git generator makes. `siblings` are the Application's other sources.
fn in_argo_cd(source: &Value, siblings: &Value) -> Option<GitUse> {
    let url = source["repoURL"].as_str().filter(|_| text(&source["chart"]).is_empty())?;
    let value_files =
        |source| items(&Value::get(source, "helm").unwrap_or(&Value::Null)["valueFiles"]).iter().map(text);
    let listed = items(&source["directories"]).iter().chain(items(&source["files"])).chain([source]);
    let mut paths: Vec<String> = listed.filter_map(|entry| entry["path"].as_str()).map(Into::into).collect();
    let beside_the_chart = value_files(source).filter(|file| !file.starts_with('$') && !file.contains("://"));
    paths.extend(beside_the_chart.map(|file| Path::new(text(&source["path"])).join(file).display().to_string()));
    let prefix = format!("${}/", text(&source["ref"]));
    let referred = items(siblings).iter().flat_map(value_files).filter_map(|file| file.strip_prefix(&prefix));
    paths.extend(referred.map(String::from));
    if paths.is_empty() && source["ref"].is_null() {
        paths.push(".".into());
    }
    let revision = source["targetRevision"].as_str().unwrap_or(text(&source["revision"]));
    Some(GitUse { url: Some(url.into()), revision: revision.into(), paths, is_handed_on: false })
}

/// The use that an address beside a path makes, as in a FluxInstance, a Fleet GitRepo or a kapp-controller App.
fn in_other_tool(holder: &Value) -> Option<GitUse> {
    let url = holder["url"].as_str().or(holder["repo"].as_str())?;
    let named = [&holder["path"], &holder["subPath"]].into_iter().chain(items(&holder["paths"]));
    let paths: Vec<String> = named.filter_map(Value::as_str).map(Into::into).collect();
    (!paths.is_empty()).then(|| GitUse { url: Some(url.into()), revision: String::new(), paths, is_handed_on: false })
}

/// The use that a template or a block of values makes, if it looks as if it held units.
fn in_text(template: &str) -> Option<GitUse> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\bpath"?:\s*["']?([^\s"',]+)"#).unwrap());
    if !template.contains("repoURL:") && !template.contains("sourceRef:") {
        return None;
    }
    let named: Vec<String> = PATH.captures_iter(template).map(|found| found[1].into()).collect();
    let paths = if named.is_empty() && template.contains("repoURL:") { vec![".".into()] } else { named };
    Some(GitUse { url: None, revision: String::new(), paths, is_handed_on: true })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(spec: Value) -> Vec<String> {
        git_uses(&json!({"spec": spec}).into(), &|_| None).into_iter().flat_map(|found| found.paths).collect()
    }

    #[test]
    fn each_tools_way_to_name_a_folder_is_found() {
        let sources = json!([
            {"repoURL": "https://charts.example.test", "chart": "shop", "helm": {"valueFiles": ["$site/live.yaml"]}},
            {"repoURL": "https://git.example.test/site", "ref": "site"},
            {"repoURL": "https://git.example.test/site", "path": "wiki", "helm": {"valueFiles": ["../all.yaml"]}},
        ]);
        assert_eq!(paths(json!({"sources": sources})), ["live.yaml", "wiki", "wiki/../all.yaml"]);
        assert_eq!(paths(json!({"sourceRef": {"kind": "GitRepository", "name": "site"}})), ["."]);
        assert_eq!(paths(json!({"repo": "https://git.example.test/site", "paths": ["a", "b"]})), ["a", "b"]);
        assert_eq!(paths(json!({"template": "sourceRef: {name: site}\npath: ./apps/<<name>>\n"})), ["./apps/<<name>>"]);
    }

    #[test]
    fn a_path_of_a_probe_or_a_published_chart_is_no_folder() {
        let chart = json!({"spec": {"chart": "shop", "sourceRef": {"kind": "HelmRepository", "name": "team"}}});
        assert!(paths(json!({"chart": chart, "values": {"probe": {"path": "/"}}})).is_empty());
    }

    #[test]
    fn a_placeholder_stands_for_anything_in_its_folder() {
        for (path, fixed) in [("./apps/a-{{name}}/live", "apps"), ("${FOLDER}", ""), ("/apps/shop", "apps/shop")] {
            assert_eq!(fixed_part(path), Some(fixed.into()));
        }
        assert_eq!(fixed_part("../elsewhere"), None);
    }
}
