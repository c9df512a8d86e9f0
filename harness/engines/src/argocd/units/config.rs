//! The repository's own settings for Argo CD.

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

use crate::{
    argocd::settings::{ArgoCdConfig, GROUP},
    repository::{Declarations, declared_of_kind},
};

pub(super) const BUILD_OPTIONS: &str = "kustomize.buildOptions";
/// This option of Kustomize and the next only lift limits, and what they let a kustomization read has been checked.
const HELM: &str = "--enable-helm";
const ANY_FILE: &str = "--load-restrictor=LoadRestrictionsNone";

const VALUES_SCHEMES: &str = "helm.valuesFileSchemes";
const PARAMETERS: &str = "argocd-cmd-params-cm";

fn named<'a>(declared: &'a Declarations, name: &str) -> Option<&'a Object> {
    declared_of_kind(declared, "", "ConfigMap").find(|map| map.name() == name)
}

/// Returns the objects that show where Argo CD is installed: its ConfigMaps, and the resource of its operator.
pub(super) fn installed(declared: &Declarations) -> impl Iterator<Item = &Object> {
    let maps =
        declared_of_kind(declared, "", "ConfigMap").filter(|map| ["argocd-cm", PARAMETERS].contains(&map.name()));
    maps.chain(declared_of_kind(declared, GROUP, "ArgoCD"))
}

/// Returns a key of `argocd-cm`, or empty text.
pub(super) fn setting<'a>(declared: &'a Declarations, key: &str) -> &'a str {
    named(declared, "argocd-cm").map_or("", |map| text(&map["data"][key]))
}

/// Returns a key of `argocd-cmd-params-cm`, or empty text.
fn parameter<'a>(declared: &'a Declarations, key: &str) -> &'a str {
    named(declared, PARAMETERS).map_or("", |map| text(&map["data"][key]))
}

/// Returns the patterns for the further namespaces that a controller watches, by the key of that setting.
/// Returns `None` if the repository does not tell.
pub(super) fn watched<'a>(declared: &'a Declarations, key: &str) -> Option<Vec<&'a str>> {
    let is_for_sets = key.starts_with("applicationset");
    let flag = if is_for_sets { "--applicationset-namespaces" } else { "--application-namespaces" };
    let workloads =
        declared_of_kind(declared, "apps", "StatefulSet").chain(declared_of_kind(declared, "apps", "Deployment"));
    let mut controllers = workloads.filter(|workload| workload.name().contains("application"));
    if controllers.any(|workload| workload["spec"].to_string().contains(flag)) {
        return None;
    }
    let of_object = |object: &'a Object| match object.name() {
        _ if object.kind() == "ArgoCD" => {
            let spec = if is_for_sets { &object["spec"]["applicationSet"] } else { &object["spec"] };
            Some(Vec::from_iter(items(&spec["sourceNamespaces"]).iter().map(text)))
        }
        PARAMETERS => Some(text(&object["data"][key]).split(',').collect()),
        _ => None,
    };
    installed(declared).filter_map(of_object).reduce(|first, second| [first, second].concat())
}

/// What the ApplicationSet controller may do to the Applications of a set with this spec. A set's own policy counts only if
/// the controller has none, or lets sets override it.
pub(super) fn policy_for<'a>(spec: &'a Value, declared: &'a Declarations) -> &'a str {
    let general = parameter(declared, "applicationsetcontroller.policy");
    let overrides = match parameter(declared, "applicationsetcontroller.enable.policy.override") {
        "" => general.is_empty(),
        given => given.eq_ignore_ascii_case("true"),
    };
    let own = spec["syncPolicy"]["applicationsSync"].as_str().filter(|_| overrides);
    own.unwrap_or(if general.is_empty() { "sync" } else { general })
}

/// Returns the settings for a repository without an `argocd-cm`. They allow the most, because its base is known to build.
pub(super) fn lenient() -> ArgoCdConfig {
    [(BUILD_OPTIONS.into(), format!("{HELM} {ANY_FILE}")), (VALUES_SCHEMES.into(), "http,https".into())].into()
}

/// Returns the part of `argocd-cm` that decides how objects are built and delivered. Nothing in it can start a program.
pub(super) fn of(declared: &Declarations) -> ArgoCdConfig {
    let Some(own) = named(declared, "argocd-cm") else { return lenient() };
    let entries =
        own["data"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value).to_string()));
    let decides = |key: &str| {
        key.starts_with("resource.")
            || ["application.instanceLabelKey", "application.resourceTrackingMethod"].contains(&key)
    };
    let is_safe = |text: &str| !text.to_lowercase().contains("useopenlibs");
    // That one key holds YAML, which has other ways to spell a word.
    let is_plain = |key: &str, value: &str| key != "resource.customizations" || !value.contains(['\\', '!']);
    let mut config: ArgoCdConfig =
        entries.filter(|(key, value)| decides(key) && is_safe(key) && is_safe(value) && is_plain(key, value)).collect();
    let given = text(&own["data"][BUILD_OPTIONS]);
    let options =
        [(HELM, HELM), ("LoadRestrictionsNone", ANY_FILE)].into_iter().filter(|(word, _)| given.contains(word));
    config.insert(BUILD_OPTIONS.into(), options.map(|(_, option)| option).collect::<Vec<_>>().join(" "));
    let schemes = own["data"][VALUES_SCHEMES].as_str().unwrap_or("http,https").split(',').map(str::trim);
    let fetched = Vec::from_iter(schemes.filter(|scheme| ["http", "https"].contains(scheme)));
    config.insert(VALUES_SCHEMES.into(), fetched.join(","));
    config
}

/// Whether the controller compares through server-side dry runs.
pub(super) fn diffs_on_the_server(declared: &Declarations) -> bool {
    parameter(declared, "controller.diff.server.side") == "true"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::repository::bootstrap_key;

    #[test]
    fn nothing_that_starts_a_program_or_reaches_a_host_is_taken_over() {
        let data = json!({
            "kustomize.buildOptions": "--enable-alpha-plugins --enable-exec --enable-helm --helm-command=./run",
            "kustomize.path.v4": "./run", "helm.valuesFileSchemes": "secrets", "resource.exclusions": "[]",
            "resource.customizations.useOpenLibs.apps_Deployment": "true",
            "resource.customizations": "apps/Deployment: {\"health.lua.use\\x4fpenLibs\": true}",
        });
        let map = Object::from(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": data}),
        );
        let config = of(&[(map.key(), (map, bootstrap_key()))].into());
        let expected = json!({BUILD_OPTIONS: "--enable-helm", VALUES_SCHEMES: "", "resource.exclusions": "[]"});
        assert_eq!(json!(config), expected);
    }

    #[test]
    fn the_controllers_policy_beats_a_sets_own_unless_it_allows_overrides() {
        let own = json!({"syncPolicy": {"applicationsSync": "create-only"}});
        for (general, overrides, expected) in [
            ("", "", "create-only"),
            ("create-update", "", "create-update"),
            ("sync", "true", "create-only"),
            ("", "false", "sync"),
        ] {
            let data = json!({
                "applicationsetcontroller.policy": general, "applicationsetcontroller.enable.policy.override": overrides,
            });
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PARAMETERS}, "data": data});
            let map = Object::from(map);
            assert_eq!(policy_for(&own, &[(map.key(), (map, bootstrap_key()))].into()), expected);
        }
    }
}
