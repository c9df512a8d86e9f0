//! Whether the user's Argo CD would work on a unit, by what its copy cannot show: its namespace and its cluster.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    is_misspelling,
    object::{Object, ObjectKey, items, text},
};
use serde::Serialize;

use super::{
    clusters::{Destination, LOCAL},
    config,
    patterns::lists,
    projects,
    set_spec::SET_KIND,
};
use crate::{
    argocd::{application::IN_CLUSTER, settings::GROUP},
    repository::{Declarations, bootstrap_key, declared_of_kind, is_unit, key_of},
};

/// Why the user's Argo CD would not, or might not, work on a unit.
#[derive(Debug, PartialEq, Serialize)]
pub(super) enum UnitRefusal {
    /// Argo CD is sure not to work on the unit.
    Fault(String),
    /// The repository does not tell whether Argo CD works on the unit.
    Unknown(String),
}

/// Returns what is wrong with a unit's namespace or its destination, if anything is.
pub(super) fn refusal(unit: &Object, declared: &Declarations) -> Option<UnitRefusal> {
    namespace(unit, declared).or_else(|| destination(unit, declared).filter(|_| unit.kind() != SET_KIND))
}

/// Whether `namespace` is one that Argo CD is installed in. Its settings and projects are, and so is the bootstrap.
pub(super) fn is_home(namespace: &str, unit: &Object, declared: &Declarations) -> bool {
    let is_there = |object: &Object| object.namespace() == Some(namespace);
    let is_set_up = config::installed(declared).next().is_some();
    config::installed(declared).any(is_there)
        || (!is_set_up && declared_of_kind(declared, GROUP, projects::KIND).any(is_there))
        || root(unit, declared).is_some_and(is_there) && is_usual_for_roots(namespace, declared)
}

/// The unit above all others that lead to this one, which may be itself.
fn root<'a>(unit: &Object, declared: &'a Declarations) -> Option<&'a Object> {
    let mut seen = BTreeSet::new();
    let mut entry = declared.get(&key_of(unit))?;
    while let Some(above) = declared.get(&entry.1).filter(|_| seen.insert(&entry.1)) {
        entry = above;
    }
    Some(&entry.0)
}

/// Whether no other namespace has more of the units that are applied by hand.
fn is_usual_for_roots(namespace: &str, declared: &Declarations) -> bool {
    if namespace == "argocd" {
        return true;
    }
    let top = bootstrap_key();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let own = declared.range(ObjectKey::new(GROUP, "", None, "")..).take_while(|(key, _)| key.group == GROUP);
    for (_, (root, _)) in own.filter(|(key, (_, declarer))| is_unit(key) && (*declarer == top || declarer == *key)) {
        *counts.entry(root.namespace().unwrap_or_default()).or_default() += 1;
    }
    let own = counts.get(namespace).copied().unwrap_or_default();
    counts.iter().all(|(other, count)| *count < own || (*count == own && *other != "argocd"))
}

/// Returns why Argo CD does not look at a unit in its namespace, or may not.
fn namespace(unit: &Object, declared: &Declarations) -> Option<UnitRefusal> {
    let namespace = unit.namespace().filter(|namespace| !is_home(namespace, unit, declared))?;
    let is_set = unit.kind() == SET_KIND;
    let setting = if is_set { "applicationsetcontroller.namespaces" } else { "application.namespaces" };
    let is_watched = config::watched(declared, setting).map(|patterns| lists(patterns, namespace));
    let name = projects::name_in(&unit["spec"]);
    let project = declared.get(&projects::key(name)).filter(|_| !is_set).map(|(project, _)| project);
    let is_permitted =
        project.map(|project| lists(items(&project["spec"]["sourceNamespaces"]).iter().map(text), namespace));
    match (is_watched, is_permitted) {
        (Some(false), _) => Some(UnitRefusal::Fault(format!(
            "Argo CD ignores it, because Argo CD is not installed in {namespace} and `{setting}` does not list that"
        ))),
        (_, Some(false)) => Some(UnitRefusal::Fault(format!(
            "it may not use the project {name}, whose `sourceNamespaces` lack {namespace}"
        ))),
        (None, None) => Some(UnitRefusal::Unknown(format!(
            "nothing in the repository shows that Argo CD watches the namespace {namespace}; \
             if it does, add argocd-cmd-params-cm with `{setting}` to the bootstrap"
        ))),
        _ => None,
    }
}

/// Returns why Argo CD refuses an Application's destination.
fn destination(app: &Object, declared: &Declarations) -> Option<UnitRefusal> {
    let spec = &app["spec"];
    let cluster = Destination::of(spec, declared);
    let fault = match ["name", "server"].map(|field| text(&spec["destination"][field])) {
        ["", ""] => "its destination has neither a `name` nor a `server`".into(),
        ["", given] | [given, ""] => {
            let project = projects::name_in(spec);
            let is_declared = cluster.name.is_some() && cluster.server.is_some();
            if !is_declared && [LOCAL, IN_CLUSTER].iter().any(|local| is_misspelling(given, local)) {
                format!("there is no cluster {given}")
            } else if projects::namespaces_on(&projects::rules(project, declared)?, &cluster).is_empty() {
                format!("the cluster {given} is not among the destinations of the project {project}")
            } else {
                return None;
            }
        }
        _ => "its destination has both a `name` and a `server`".into(),
    };
    Some(UnitRefusal::Fault(fault))
}

#[cfg(test)]
mod tests {
    use driftsim_core::values::merge;
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, namespace: &str, name: &str, rest: Value) -> Object {
        let version = if kind.starts_with("App") { "argoproj.io/v1alpha1" } else { "v1" };
        let mut object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
        merge(&mut object, &rest);
        object.into()
    }

    fn app(namespace: &str, project: &str, destination: Value) -> Object {
        object("Application", namespace, "shop", json!({"spec": {"project": project, "destination": destination}}))
    }

    fn local() -> Value {
        json!({"server": IN_CLUSTER, "namespace": "shop"})
    }

    fn team(spec: Value) -> Object {
        object("AppProject", "argocd", "payments", json!({"metadata": {"labels": {"a": "b"}}, "spec": spec}))
    }

    fn anywhere() -> Value {
        json!([{"server": "*", "namespace": "*"}])
    }

    /// The refusal of `app`, which a root delivers together with `others`.
    fn verdict(app: &Object, others: &[Object]) -> String {
        let root = object("Application", "argocd", "root", json!({}));
        let inside = others.iter().chain([app]).map(|object| (key_of(object), (object.clone(), key_of(&root))));
        let declared = inside.chain([(key_of(&root), (root.clone(), bootstrap_key()))]).collect();
        refusal(app, &declared).map_or("none".into(), |refusal| format!("{refusal:?}"))
    }

    #[test]
    fn another_namespace_needs_the_controllers_setting_and_the_projects() {
        let watching = |list| {
            object("ConfigMap", "argocd", "argocd-cmd-params-cm", json!({"data": {"application.namespaces": list}}))
        };
        let open = || team(json!({"sourceNamespaces": ["team-*"], "destinations": anywhere()}));
        let app = app("team-a", "payments", local());
        assert_eq!(verdict(&app, &[open(), watching("other, team-*")]), "none");
        assert_eq!(verdict(&app, &[open()]), "none");
        assert!(verdict(&app, &[open(), watching("other")]).contains("ignores it"));
        assert!(verdict(&app, &[team(json!({})), watching("*")]).contains("sourceNamespaces"));
        assert!(verdict(&app, &[]).starts_with("Unknown"));
    }

    #[test]
    fn the_cluster_must_be_one_of_the_projects() {
        let far = json!({"name": "far"});
        for (allowed, destination, is_refused) in [
            (json!([{"name": LOCAL, "namespace": "*"}]), local(), false),
            (json!([{"server": "https://far.example.test", "namespace": "*"}]), local(), true),
            (json!([{"server": "https://far.example.test", "namespace": "*"}]), far.clone(), false),
            (json!([{"name": "near", "namespace": "*"}]), far.clone(), true),
            (json!([{"name": "*", "namespace": "*"}, {"name": "!far", "namespace": "*"}]), far, true),
            (anywhere(), json!({"name": LOCAL, "server": IN_CLUSTER}), true),
            (anywhere(), json!({"server": "https://kubernetes.defualt.svc"}), true),
        ] {
            let found = verdict(&app("argocd", "payments", destination), &[team(json!({"destinations": allowed}))]);
            assert_eq!(found != "none", is_refused, "{allowed}: {found}");
        }
    }

    #[test]
    fn a_project_inherits_from_the_global_ones_that_select_it() {
        let global = object("AppProject", "argocd", "all", json!({"spec": {"destinations": anywhere()}}));
        for (label, is_refused) in [("b", false), ("c", true)] {
            let setting = format!("[{{projectName: all, labelSelector: {{matchLabels: {{a: {label}}}}}}}]");
            let map = object("ConfigMap", "argocd", "argocd-cm", json!({"data": {"globalProjects": setting}}));
            let found = verdict(&app("argocd", "payments", local()), &[team(json!({})), global.clone(), map]);
            assert_eq!(found != "none", is_refused, "{found}");
        }
    }
}
