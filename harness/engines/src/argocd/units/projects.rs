//! The user's AppProjects: what they allow, and their copies.

use driftsim_core::{
    object::{Object, ObjectKey, items, picks, text},
    yaml,
};
use serde_json::{Map, Value, json};

use super::{clusters::Destination, config, patterns::permits};
use crate::{
    argocd::settings::{self, GROUP},
    repository::{Declarations, digest, served_url},
};

pub(super) const KIND: &str = "AppProject";
/// The fields of a project that allow or forbid kinds.
const KIND_LISTS: [&str; 4] = [
    "clusterResourceWhitelist",
    "clusterResourceBlacklist",
    "namespaceResourceWhitelist",
    "namespaceResourceBlacklist",
];

/// Returns the name of the project in an Application's spec.
pub(super) fn name_in(spec: &Value) -> &str {
    Some(text(&spec["project"])).filter(|name| !name.is_empty()).unwrap_or("default")
}

/// Returns a project's key. It has no namespace, because Argo CD knows a project by its name alone.
pub(super) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(GROUP, KIND, None, name)
}

/// A declared project's spec, with what it inherits from the `globalProjects` of `argocd-cm`.
pub(super) fn rules(name: &str, declared: &Declarations) -> Option<Value> {
    let (project, _) = declared.get(&key(name))?;
    let mut rules = Value::from(project["spec"].as_object().cloned().unwrap_or_default());
    let setting = yaml::documents("globalProjects", config::setting(declared, "globalProjects")).unwrap_or_default();
    let globals = setting.iter().flat_map(|document| items(&document.value)).filter(|global| {
        let selector = &global["labelSelector"];
        global["projectName"] != name && (selector.is_null() || picks(selector, &project["metadata"]["labels"]))
    });
    for (global, _) in globals.filter_map(|global| declared.get(&key(text(&global["projectName"])))) {
        for list in KIND_LISTS.into_iter().chain(["sourceRepos", "destinations"]) {
            let inherited = items(&global["spec"][list]);
            if !inherited.is_empty() {
                rules[list] = [items(&rules[list]), inherited].concat().into();
            }
        }
    }
    Some(rules)
}

/// The patterns for the namespaces that `rules` allow on one cluster. With none, the cluster itself is not allowed.
///
/// Where only a cluster's name or only its address is known, an entry that goes by the other is taken to allow it.
pub(super) fn namespaces_on(rules: &Value, cluster: &Destination) -> Vec<String> {
    let mut allowed = Vec::new();
    let mut denied = Vec::new();
    for entry in items(&rules["destinations"]) {
        let namespace = text(&entry["namespace"]);
        let tests = [(text(&entry["name"]), &cluster.name), (text(&entry["server"]), &cluster.server)];
        let tests = tests.map(|(pattern, known)| (pattern, known.as_ref().map(|known| permits(pattern, known))));
        if tests.iter().any(|(pattern, fits)| !pattern.is_empty() && *fits != Some(false)) {
            let is_sure = tests.iter().any(|(pattern, fits)| *pattern == "*" || *fits == Some(true));
            allowed.push(if !is_sure && namespace.starts_with('!') { "*".into() } else { namespace.into() });
        } else if tests[0].0.starts_with('!') {
            return Vec::new();
        } else if tests[1].0.starts_with('!') && !namespace.starts_with('!') {
            denied.push(format!("!{namespace}"));
        }
    }
    if allowed.is_empty() { allowed } else { [allowed, denied].concat() }
}

/// The name of the copy that an Application uses. Every copy of an Application has the trial's cluster as its destination,
/// so a project has a copy for each cluster.
pub(super) fn copy_name(spec: &Value, declared: &Declarations) -> String {
    let name = name_in(spec);
    let cluster = Destination::of(spec, declared);
    match cluster.is_local() || !declared.contains_key(&key(name)) {
        true => name.into(),
        false => format!("{name}-{}", &digest(&(cluster.name, cluster.server))[..6]),
    }
}

/// Returns the copy of an Application's project. A project that the repository does not declare allows everything.
pub(super) fn copy_for(app: &Object, declared: &Declarations) -> Value {
    let spec = &app["spec"];
    let mut project = permissive(&copy_name(spec, declared));
    let Some(rules) = rules(name_in(spec), declared) else { return project };
    let served = |pattern: &Value| match text(pattern).strip_prefix('!') {
        Some(denied) => format!("!{}", served_url(denied)),
        None => served_url(text(pattern)),
    };
    let repositories = items(&rules["sourceRepos"]).iter().flat_map(|pattern| [text(pattern).into(), served(pattern)]);
    let namespaces = namespaces_on(&rules, &Destination::of(spec, declared));
    let destinations = namespaces.iter().map(|namespace| json!({"server": "*", "namespace": namespace}));
    project["spec"] =
        json!({"sourceRepos": Value::from_iter(repositories), "destinations": Value::from_iter(destinations)});
    for list in KIND_LISTS.into_iter().filter(|list| rules[list].is_array()) {
        let entry = |entry: &Value| {
            let name = entry.get("name").filter(|name| name.is_string() && list.starts_with("cluster"));
            let fields = ["group", "kind"].map(|field| (field.to_string(), Value::from(text(&entry[field]))));
            Map::from_iter(fields.into_iter().chain(name.map(|name| ("name".into(), name.clone()))))
        };
        project["spec"][list] = items(&rules[list]).iter().map(entry).collect();
    }
    project
}

/// A project that allows everything.
pub(super) fn permissive(name: &str) -> Value {
    let [.., mut project] = settings::fixed_objects();
    project["metadata"]["name"] = name.into();
    project
}
