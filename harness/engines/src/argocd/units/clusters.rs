//! The clusters that Argo CD knows: those that the repository declares, or else one that is stood in for.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{Object, items, picks, text},
    scenario::RegisteredCluster,
};
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::set_spec::each_generator;
use crate::{
    argocd::application::IN_CLUSTER,
    repository::{Declarations, Problem, declared_of_kind, digest},
};

/// The label by which Argo CD tells what a Secret registers.
pub(super) const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";
/// The name of the cluster that Argo CD runs in.
pub(super) const LOCAL: &str = "in-cluster";
/// The label by which a cluster generator finds the stand-in.
pub(super) const STAND_IN: &str = "driftsim/stand-in-cluster";
/// The fields that decide what an ApplicationSet deploys.
const DECIDING: [&str; 8] =
    ["repoURL", "path", "chart", "revision", "targetRevision", "valueFiles", "mergeKeys", "elementsYaml"];

/// A cluster, as far as the repository tells.
pub(super) struct Destination {
    pub name: Option<String>,
    pub server: Option<String>,
}

impl Destination {
    /// Returns the destination of an Application's spec, with its other name if a Secret registers the cluster.
    pub fn of(spec: &Value, declared: &Declarations) -> Self {
        let name = text(&spec["destination"]["name"]).trim_end_matches('/');
        let server = text(&spec["destination"]["server"]).trim_end_matches('/');
        let known = secrets(declared).map(|secret| [field(secret, "name"), field(secret, "server")]);
        let mut known = known.chain([[LOCAL.into(), IN_CLUSTER.into()]]);
        let found = known.find(|[own_name, own_server]| match server {
            "" => own_name == name,
            _ => own_server.trim_end_matches('/') == server,
        });
        let [name, server] = found.unwrap_or_else(|| [name.into(), server.into()]);
        let given = |word: &str| (!word.is_empty()).then(|| word.trim_end_matches('/').into());
        Self { name: given(&name), server: given(&server) }
    }

    pub fn is_local(&self) -> bool {
        self.server.as_deref() == Some(IN_CLUSTER)
    }
}

/// Returns the declared Secrets that register clusters.
pub(super) fn secrets(declared: &Declarations) -> impl Iterator<Item = &Object> {
    declared_of_kind(declared, "", "Secret").filter(|secret| secret.label(SECRET_TYPE) == Some("cluster"))
}

/// Returns the Secret with which a cluster is registered with the Argo CD in `namespace`.
pub fn cluster_secret(name: &str, cluster: &RegisteredCluster, namespace: &str) -> Value {
    let id = &digest(&name)[..12];
    let usual = if name == LOCAL { IN_CLUSTER.into() } else { format!("https://{id}.invalid") };
    let mut labels = json!(cluster.labels);
    labels[SECRET_TYPE] = "cluster".into();
    let secret = format!("cluster-{id}");
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": secret, "namespace": namespace, "labels": labels, "annotations": cluster.annotations},
        "stringData": {"name": name, "server": cluster.server.clone().unwrap_or(usual)},
    })
}

/// Returns an entry of a Secret as text, from `stringData` or `data`.
pub(super) fn field(secret: &Object, name: &str) -> String {
    let decoded = BASE64_STANDARD.decode(text(&secret["data"][name])).unwrap_or_default();
    secret["stringData"][name].as_str().map_or_else(|| String::from_utf8_lossy(&decoded).into(), String::from)
}

/// Returns the problem of a set whose clusters are unknown. In its message, `consequence` follows "and".
pub(super) fn unknown(consequence: &str) -> Problem {
    Problem::Unavailable(format!(
        "the repository declares no cluster, and {consequence}; describe yours in driftsim.yaml, as in \
         `bootstraps: {{PATH: {{clusters: {{{LOCAL}: {{labels: {{KEY: VALUE}}, annotations: {{KEY: VALUE}}}}}}}}}}`"
    ))
}

/// Points the cluster generators of a set's spec at the stand-in, which is taken to have the labels that they select.
/// Returns those labels, or `None` if the set has no cluster generator.
///
/// The labels are written into the templates, since several sets share the one stand-in.
pub(super) fn stand_in(spec: &mut Value) -> Result<Option<Value>, Problem> {
    let mut narrowed = spec.clone();
    select_stand_in(spec).or_else(|_| {
        widen_idle_overrides(&mut narrowed);
        *spec = narrowed;
        select_stand_in(spec)
    })
}

/// A merge makes an Application for each cluster of its first generator. A later one that has nothing but a selector
/// alters none of them, so the stand-in need not have its labels.
fn widen_idle_overrides(spec: &mut Value) {
    let entries = spec.get_mut("generators").and_then(Value::as_array_mut).into_iter().flatten();
    for merged in entries.filter_map(|entry| entry.pointer_mut("/merge/generators")?.as_array_mut()) {
        let overrides = merged.iter_mut().skip(1).filter_map(|entry| entry.get_mut("clusters")?.as_object_mut());
        overrides.filter(|generator| generator.keys().all(|key| key == "selector")).for_each(Map::clear);
    }
}

/// As [`stand_in`], with a stand-in that every cluster generator selects.
fn select_stand_in(spec: &mut Value) -> Result<Option<Value>, Problem> {
    let mut selectors = Vec::new();
    each_generator(spec, &mut |kind, generator| {
        if kind == "clusters" {
            let own = std::mem::replace(&mut generator["selector"], json!({"matchLabels": {STAND_IN: "true"}}));
            selectors.push(if own.is_object() { own } else { json!({}) });
        }
        Ok(())
    })?;
    if selectors.is_empty() {
        return Ok(None);
    }
    let mut certain = BTreeMap::new();
    let mut labels = json!({});
    for selector in &selectors {
        for requirement in items(&selector["matchExpressions"]) {
            let name = text(&requirement["key"]);
            match (text(&requirement["operator"]), items(&requirement["values"])) {
                ("In", [only]) => drop(certain.insert(name, text(only))),
                ("In", [first, ..]) => labels[name] = first.clone(),
                ("Exists", _) if labels[name].is_null() => labels[name] = "true".into(),
                _ => {}
            }
        }
        let wanted = selector["matchLabels"].as_object().into_iter().flatten();
        certain.extend(wanted.map(|(name, value)| (name.as_str(), text(value))));
    }
    certain.iter().for_each(|(name, value)| labels[name] = (*value).into());
    if !selectors.iter().all(|selector| picks(selector, &labels)) {
        return Err(unknown("no single stand-in can have all the labels that its generators select"));
    }
    write_labels(spec, &certain);
    match deciding_fact(spec, false) {
        Some(template) => Err(unknown(&format!("what it deploys depends on a cluster's `{template}`"))),
        None => Ok(Some(labels)),
    }
}

/// Writes the values of `labels` into every template that asks for a cluster's label.
fn write_labels(value: &mut Value, labels: &BTreeMap<&str, &str>) {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r"\{\{\s*metadata\.labels\.([^\s}]+)\s*\}\}";
        Regex::new(&format!(r#"{plain}|\$?\.metadata\.labels\.(\w+)|index\s+\$?\.metadata\.labels\s+"([^"]+)""#))
            .unwrap()
    });
    let written = |found: &Captures| {
        let name = (1..=3).find_map(|group| found.get(group)).map_or("", |name| name.as_str());
        match labels.get(name) {
            Some(label) if found.get(1).is_some() => (*label).to_string(),
            Some(label) => format!("{label:?}"),
            None => found[0].to_string(),
        }
    };
    match value {
        Value::String(words) if words.contains("{{") => *words = LABEL.replace_all(words, written).into(),
        Value::Array(list) => list.iter_mut().for_each(|item| write_labels(item, labels)),
        Value::Object(map) => map.values_mut().for_each(|item| write_labels(item, labels)),
        _ => {}
    }
}

/// Returns the first use of a cluster's labels or annotations in a field that decides what is deployed.
fn deciding_fact(value: &Value, decides: bool) -> Option<&str> {
    static FACT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"metadata\.(labels|annotations)[\w./-]*").unwrap());
    match value {
        Value::String(words) => FACT.find(words).filter(|_| decides).map(|fact| fact.as_str()),
        Value::Array(list) => list.iter().find_map(|item| deciding_fact(item, decides)),
        Value::Object(map) => map.iter().find_map(|(key, item)| deciding_fact(item, DECIDING.contains(&key.as_str()))),
        _ => None,
    }
}

/// Whether a generated Application's sources have a gap where a fact of the cluster belongs.
pub(super) fn has_gap(spec: &Value) -> bool {
    let sources = json!([spec["source"], spec["sources"], spec["destination"]]).to_string();
    ["<no value>", "{{metadata.", "{{ metadata."].iter().any(|gap| sources.contains(gap))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(selectors: &[Value], path: &str) -> Value {
        let generators = Vec::from_iter(selectors.iter().map(|selector| json!({"clusters": {"selector": selector}})));
        json!({"generators": [{"merge": {"generators": generators}}], "template": {"spec": {"source": {"path": path}}}})
    }

    fn path(selectors: &[Value], path: &str) -> Option<String> {
        let mut spec = set(selectors, path);
        stand_in(&mut spec).ok().map(|_| text(&spec["template"]["spec"]["source"]["path"]).into())
    }

    fn one_of(values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": "stage", "operator": "In", "values": values}]})
    }

    #[test]
    fn a_label_that_a_selector_fixes_is_written_into_the_template() {
        let live = [one_of(&["live"]), json!({"matchLabels": {"tier": "a"}})];
        assert_eq!(path(&live, "{{metadata.labels.stage}}/{{ metadata.labels.tier }}").unwrap(), "live/a");
        assert_eq!(path(&live, "{{ .metadata.labels.stage }}").unwrap(), r#"{{ "live" }}"#);
        assert_eq!(path(&live, r#"{{ index .metadata.labels "tier" | upper }}"#).unwrap(), r#"{{ "a" | upper }}"#);
    }

    #[test]
    fn a_merge_needs_the_labels_of_a_later_generator_only_if_that_gives_values() {
        let stages = [one_of(&["test"]), one_of(&["live"])];
        assert_eq!(path(&stages, "shop").unwrap(), "shop");
        let mut spec = set(&stages, "shop");
        spec["generators"][0]["merge"]["generators"][1]["clusters"]["values"] = json!({"version": "2"});
        assert!(stand_in(&mut spec).is_err());
    }

    #[test]
    fn a_set_that_depends_on_what_no_selector_tells_cannot_be_loaded() {
        assert_eq!(path(&[Value::Null], "{{metadata.annotations.folder}}"), None);
        assert_eq!(path(&[one_of(&["test", "live"])], "{{metadata.labels.stage}}"), None);
        assert_eq!(path(&[one_of(&["test", "live"])], "shop").unwrap(), "shop");
    }
}
