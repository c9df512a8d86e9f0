//! What the repository's own Flux asks of a unit: an API version that it serves, a source that it may read, and an account.

use driftsim_core::object::{Object, ObjectKey, items, text};

use crate::{
    flux::{
        objects::{HELM_GROUP, SOURCE_GROUP, source_key},
        setup::Setup,
        versions,
    },
    repository::{Declarations, Problem, UnitDefinition, declared_of_kind, digest},
};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Gives a described unit the needs, settings and problem that follow from the repository's Flux.
pub(super) fn apply(definition: &mut UnitDefinition, declared: &Declarations) {
    let setup = Setup::of(declared);
    let unit = definition.object.clone();
    let sources =
        definition.needs.iter().filter(|need| need.group == SOURCE_GROUP).filter_map(|need| declared.get(need));
    let mut used = sources.map(|(source, _)| source).chain([&unit]);
    let problem = used
        .find_map(|object| unserved(object, &setup).or_else(|| outdated_field(object)))
        .or_else(|| foreign_source(&unit, &setup))
        .map(Problem::Broken)
        .or_else(|| unreadable(&unit, &setup));
    let account = account_of(&unit, &setup).map(|name| ObjectKey::new("", "ServiceAccount", unit.namespace(), name));
    let rights = account.as_ref().map(|account| rights_of(account, declared)).unwrap_or_default();
    definition.needs.extend(account.clone().filter(|key| declared.contains_key(key)));
    definition.needs.extend(rights.iter().map(|object| object.key()));
    let is_strict = unit["spec"]["postBuild"].is_object() && setup.is_strict();
    // A label of a binding or a role grants nothing, and Flux's own change with every version.
    let grants = Vec::from_iter(rights.iter().map(|object| [&object["roleRef"], &object["rules"]]));
    definition.settings = digest(&(&definition.settings, account, grants, problem.as_ref().map(Problem::to_string)));
    definition.fingerprint = digest(&(&definition.fingerprint, is_strict));
    definition.problem = problem.or(definition.problem.take());
}

/// The ServiceAccount, in the unit's namespace, that its controller acts as.
pub(super) fn account_of<'a>(unit: &'a Object, setup: &'a Setup) -> Option<&'a str> {
    let own = unit["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty());
    // The rights in another cluster are unknown.
    own.or_else(|| setup.default_account(unit.group()).filter(|_| !unit["spec"]["kubeConfig"].is_object()))
}

/// Why the repository's Flux refuses an object's API version, if it does.
fn unserved(object: &Object, setup: &Setup) -> Option<String> {
    (!setup.serves(object.group(), object.kind(), version_of(object))).then(|| {
        format!("the Flux that the repository installs does not serve {} as {}", object.key(), object.api_version())
    })
}

/// The error for a field that only a beta version has. A trial's CRDs may take such a field in every version, for the
/// sake of those that have it.
fn outdated_field(object: &Object) -> Option<String> {
    let field = versions::beta_fields(object).pop().filter(|_| !version_of(object).contains("beta"))?;
    Some(format!("{} is invalid: {} has no field `{field}`", object.key(), object.api_version()))
}

fn version_of(object: &Object) -> &str {
    object.api_version().rsplit('/').next().unwrap_or_default()
}

/// Why the repository's Flux refuses a unit's source in another namespace, if it does.
fn foreign_source(unit: &Object, setup: &Setup) -> Option<String> {
    let spec = &unit["spec"];
    let references = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let source = source_key(references.into_iter().find(|reference| reference.is_object())?, unit.namespace());
    let namespace = source.namespace.as_deref().filter(|name| !name.is_empty() && Some(*name) != unit.namespace())?;
    setup.refuses_other_namespaces(unit.group()).then(|| {
        format!(
            "its source {source} is in the namespace {namespace}, and the repository's Flux runs with \
             --no-cross-namespace-refs"
        )
    })
}

/// The problem of a unit whose spec the trial's Flux does not take.
fn unreadable(unit: &Object, setup: &Setup) -> Option<Problem> {
    if let Some(field) = versions::unfollowed_field(unit, setup) {
        return Some(Problem::Unavailable(format!(
            "it sets `{field}`, which Flux 2.8 lacks, and a trial runs that version"
        )));
    }
    let error = (unit.group() == HELM_GROUP).then(|| versions::options_of(unit))?.err()?;
    Some(match setup.spec_schema(unit.group(), unit.kind(), version_of(unit)) {
        // The API server holds it to the repository's own CRD, and refuses it if it is wrong.
        Some(_) => Problem::Unavailable(format!(
            "its spec is not one that Flux 2.8 takes, and a trial runs that version: {error}"
        )),
        None => Problem::Broken(format!("its spec is not one that Flux takes: {error}")),
    })
}

/// The declared bindings of an account, and their declared roles.
fn rights_of<'a>(account: &ObjectKey, declared: &'a Declarations) -> Vec<&'a Object> {
    let namespace = account.namespace.as_deref().unwrap_or_default();
    let binds = |binding: &&Object| {
        items(&binding["subjects"]).iter().any(|subject| {
            let name = text(&subject["name"]);
            match text(&subject["kind"]) {
                "ServiceAccount" => {
                    name == account.name && subject["namespace"].as_str().or(binding.namespace()) == Some(namespace)
                }
                "User" => name == format!("system:serviceaccount:{namespace}:{}", account.name),
                _ => name == format!("system:serviceaccounts:{namespace}") || name == "system:serviceaccounts",
            }
        })
    };
    let role = |binding: &Object| {
        let kind = text(&binding["roleRef"]["kind"]);
        let home = binding.namespace().filter(|_| kind == "Role");
        declared.get(&ObjectKey::new(RBAC, kind, home, text(&binding["roleRef"]["name"]))).map(|(role, _)| role)
    };
    let bindings =
        ["ClusterRoleBinding", "RoleBinding"].into_iter().flat_map(|kind| declared_of_kind(declared, RBAC, kind));
    bindings.filter(binds).flat_map(|binding| std::iter::once(binding).chain(role(binding))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::flux::setup::tests::{controller, declarations, release_crd};

    fn described(version: &str, source_namespace: &str, repository: &[Value]) -> UnitDefinition {
        let source = json!({"kind": "OCIRepository", "name": "web", "namespace": source_namespace});
        let release = json!({
            "apiVersion": format!("{HELM_GROUP}/{version}"), "kind": "HelmRelease",
            "metadata": {"name": "web", "namespace": "team"}, "spec": {"chartRef": source},
        });
        let mut unit = UnitDefinition::new(&release.into());
        apply(&mut unit, &declarations(repository));
        unit
    }

    #[test]
    fn a_source_in_another_namespace_is_a_fault_only_under_the_flag() {
        let locked = [controller("helm-controller", "v1.5.5", &["--no-cross-namespace-refs=true"])];
        assert!(matches!(described("v2", "flux-system", &locked).problem, Some(Problem::Broken(_))));
        assert_eq!(described("v2", "team", &locked).problem, None);
        assert_eq!(described("v2", "flux-system", &[]).problem, None);
    }

    #[test]
    fn an_upgrade_of_flux_changes_only_the_units_whose_version_it_removes() {
        let new_flux = [release_crd(json!([{"name": "v2", "served": true}]))];
        let stale = described("v2beta2", "team", &new_flux);
        assert!(matches!(stale.problem, Some(Problem::Broken(_))));
        assert_ne!(stale.settings, described("v2beta2", "team", &[]).settings);
        assert_eq!(described("v2", "team", &new_flux).settings, described("v2", "team", &[]).settings);
    }

    #[test]
    fn a_field_of_a_beta_version_is_a_fault_in_the_stable_one() {
        let source = |version: &str| {
            let api_version = format!("{SOURCE_GROUP}/{version}");
            Object::from(
                json!({"apiVersion": api_version, "kind": "GitRepository", "spec": {"gitImplementation": "go-git"}}),
            )
        };
        assert!(outdated_field(&source("v1")).unwrap().ends_with("has no field `gitImplementation`"));
        assert_eq!(outdated_field(&source("v1beta2")), None);
    }

    #[test]
    fn a_unit_needs_the_bindings_of_the_default_account() {
        let binding = |name: &str, account: &str| {
            json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "metadata": {"name": name, "namespace": "team"},
                "roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": [{"kind": "ServiceAccount", "name": account}],
            })
        };
        let flux = controller("helm-controller", "v1.5.5", &["--default-service-account=deployer"]);
        let bound = described("v2", "team", &[flux.clone(), binding("own", "deployer"), binding("other", "web")]);
        assert_eq!(bound.needs, [ObjectKey::new(RBAC, "RoleBinding", Some("team"), "own")]);
        assert_ne!(bound.settings, described("v2", "team", &[flux]).settings);
    }
}
