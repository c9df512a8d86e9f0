//! Refuses what Argo CD would silently pass over, and what would reach beyond the chart.

use serde_json::{Value, json};

use super::{ArgoCdOptions, IgnoreDifferences, SourceHelm, SyncPolicy};
use crate::{InputError, scenario::engines::Mistake, values};

const SWITCH: &[&str] = &["true", "false"];

/// Each sync option, with the values that it takes.
const SYNC_OPTIONS: [(&str, &[&str]); 14] = [
    ("ApplyOutOfSyncOnly", SWITCH),
    ("ClientSideApplyMigration", SWITCH),
    ("CreateNamespace", SWITCH),
    ("Delete", &["true", "false", "confirm"]),
    ("FailOnSharedResource", SWITCH),
    ("Force", SWITCH),
    ("Prune", &["true", "false", "confirm"]),
    ("PruneLast", SWITCH),
    ("PrunePropagationPolicy", &["foreground", "background", "orphan"]),
    ("Replace", SWITCH),
    ("RespectIgnoreDifferences", SWITCH),
    ("ServerSideApply", SWITCH),
    ("SkipDryRunOnMissingResource", SWITCH),
    ("Validate", SWITCH),
];

/// Each compare option, with the values that it takes.
const COMPARE_OPTIONS: [(&str, &[&str]); 2] = [("ServerSideDiff", SWITCH), ("IncludeMutationWebhook", SWITCH)];

/// The annotations under `argocd.argoproj.io/` that an Application may have.
const ANNOTATIONS: [&str; 4] = ["compare-options", "deletion-approved", "sync-options", "sync-wave"];

/// The keys of `argocd-cm` that a scenario may set, each with the values that it takes if those are few.
const SETTINGS: [(&str, &[&str]); 8] = [
    ("application.instanceLabelKey", &[]),
    ("application.resourceTrackingMethod", &["label", "annotation", "annotation+label"]),
    ("installationID", &[]),
    ("resource.compareoptions", &[]),
    ("resource.exclusions", &[]),
    ("resource.ignoreResourceUpdatesEnabled", SWITCH),
    ("resource.inclusions", &[]),
    ("resource.respectRBAC", &["normal", "strict"]),
];

/// The kinds of `resource.customizations` that a scenario may set. `useOpenLibs` is left out, because it would let a
/// scenario's Lua run programs.
const CUSTOMIZATIONS: [&str; 4] = ["health", "ignoreDifferences", "ignoreResourceUpdates", "knownTypeFields"];

impl ArgoCdOptions {
    /// Returns the first mistake in the block, with the path to it.
    pub fn check(&self) -> Result<(), Mistake> {
        let at = |path: String| move |error| (path, error);
        self.sync_policy.iter().try_for_each(check_policy)?;
        for (index, rule) in self.ignore_differences.iter().flatten().enumerate() {
            check_rule(rule).map_err(at(format!("ignoreDifferences.{index}")))?;
        }
        let further = self.sources.iter().flatten().enumerate();
        let further = further.map(|(index, source)| (format!("sources.{index}"), source.helm.as_ref()));
        for (source, helm) in std::iter::once(("source".into(), self.own_helm())).chain(further) {
            helm.map_or(Ok(()), check_helm).map_err(|(path, error)| (format!("{source}.helm.{path}"), error))?;
        }
        for (name, value) in self.annotations.iter().flatten() {
            check_annotation(name, value).map_err(at("annotations".into()))?;
        }
        for (key, value) in self.argocd_cm.iter().flatten() {
            check_setting(key, value).map_err(at("argocdCm".into()))?;
        }
        Ok(())
    }
}

/// Checks the sync options, and that namespace metadata comes with `CreateNamespace=true`.
fn check_policy(policy: &SyncPolicy) -> Result<(), Mistake> {
    let options = policy.sync_options.as_deref().unwrap_or_default();
    for (index, option) in options.iter().enumerate() {
        check_option("sync option", option, &SYNC_OPTIONS)
            .map_err(|error| (format!("syncPolicy.syncOptions.{index}"), error))?;
    }
    if policy.managed_namespace_metadata.is_some() && !options.iter().any(|option| option == "CreateNamespace=true") {
        let error = InputError::new("Argo CD ignores `managedNamespaceMetadata` without `CreateNamespace=true`");
        return Err(("syncPolicy.managedNamespaceMetadata".into(), error.help("add that to `syncOptions`")));
    }
    Ok(())
}

/// Checks `NAME=VALUE` against a table of `known` options. `what` names the kind of option in the error.
fn check_option(what: &str, option: &str, known: &[(&str, &[&str])]) -> Result<(), InputError> {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    match known.iter().find(|(known, _)| *known == name) {
        None => Err(InputError::unknown(what, name, known.iter().map(|(name, _)| *name))),
        Some((_, choices)) if value.is_empty() => {
            Err(InputError::new(format!("`{name}` has no value")).help(format!("write `{name}={}`", choices[0])))
        }
        Some((_, choices)) => one_of(&format!("value of {name}"), value, choices),
    }
}

/// Refuses a word that is not among the `known` ones, and suggests the nearest.
fn one_of(what: &str, word: &str, known: &[&str]) -> Result<(), InputError> {
    if known.contains(&word) { Ok(()) } else { Err(InputError::unknown(what, word, known.iter().copied())) }
}

/// Checks that an `ignoreDifferences` rule names a kind and has valid JSON pointers.
fn check_rule(rule: &IgnoreDifferences) -> Result<(), InputError> {
    if rule.kind.is_none() {
        return Err(InputError::new("this rule names no `kind`").help("use `kind: '*'` for every kind"));
    }
    match rule.json_pointers.iter().find(|pointer| !pointer.starts_with('/')) {
        Some(pointer) => {
            Err(InputError::new(format!("`{pointer}` is not a JSON pointer")).help("write it like /spec/replicas"))
        }
        None => Ok(()),
    }
}

/// Checks a source's inline values, the paths of its files and its parameters.
fn check_helm(helm: &SourceHelm) -> Result<(), Mistake> {
    let not_a_map = |_| ("values".to_string(), InputError::new("`values` is not the YAML text of one map"));
    helm.inline_values().map_err(not_a_map)?;
    for (index, file) in helm.value_files.iter().flatten().enumerate() {
        check_path(file).map_err(|error| (format!("valueFiles.{index}"), error))?;
    }
    for (index, parameter) in helm.file_parameters.iter().flatten().enumerate() {
        check_path(&parameter.path).map_err(|error| (format!("fileParameters.{index}.path"), error))?;
    }
    for (index, parameter) in helm.parameters.iter().flatten().enumerate() {
        let path = format!("parameters.{index}");
        if parameter.value.replace("$$", "").contains('$') {
            let error = InputError::new("Argo CD's build variables are not supported");
            return Err((path, error.help("write the value itself, or `$$` for a dollar sign")));
        }
        values::set(&mut json!({}), &parameter.expression(), false).map_err(|error| (path, error))?;
    }
    Ok(())
}

/// Refuses a path that could lead out of the chart, or that Argo CD would expand.
fn check_path(path: &str) -> Result<(), InputError> {
    if path.split('/').any(|part| part.is_empty() || part == "..") || path.contains(['$', '*', ':', ',']) {
        let error = InputError::new(format!("`{path}` is not a plain path inside the chart"));
        return Err(error.help("give other values files in the step's `valuesFiles`"));
    }
    Ok(())
}

/// Checks an annotation under `argocd.argoproj.io/`. Any other is accepted.
fn check_annotation(name: &str, value: &str) -> Result<(), InputError> {
    match name.strip_prefix("argocd.argoproj.io/") {
        Some("compare-options") => {
            value.split(',').try_for_each(|option| check_option("compare option", option.trim(), &COMPARE_OPTIONS))
        }
        Some(name) => one_of("argocd.argoproj.io annotation", name, &ANNOTATIONS),
        None => Ok(()),
    }
}

/// Checks one key of `argocd-cm` and its value.
fn check_setting(key: &str, value: &Value) -> Result<(), InputError> {
    if let Some(rest) = key.strip_prefix("resource.customizations.") {
        let (customization, kind) = rest.split_once('.').unwrap_or((rest, ""));
        one_of("resource customization", customization, &CUSTOMIZATIONS)?;
        if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err(InputError::new(format!("`{key}` names no kind")).help("end it with `.GROUP_Kind` or `.all`"));
        }
        return Ok(());
    }
    match SETTINGS.iter().find(|(known, _)| *known == key) {
        None => Err(InputError::unknown("argocd-cm key", key, SETTINGS.map(|(known, _)| known))),
        Some((_, [])) => Ok(()),
        Some((_, choices)) => one_of(&format!("value of {key}"), value.to_string().trim_matches('"'), choices),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    fn read(block: &str) -> Result<ArgoCdOptions, String> {
        let options: ArgoCdOptions = yaml::parse("block", block).map_err(|error| error.to_string())?.unwrap();
        options.check().map(|()| options).map_err(|(path, error)| format!("{path}: {error}"))
    }

    #[test]
    fn mistakes_are_refused_with_their_place_and_a_way_out() {
        for (block, place, help) in [
            ("syncPolicy: {automated: {selfheal: true}}", "block:1:", "did you mean `selfHeal`?"),
            ("source: {helm: {skipCRDs: true}}", "block:1:", "did you mean `skipCrds`?"),
            ("syncPolicy: {syncOptions: [ServersideApply=true]}", "syncPolicy.syncOptions.0", "`ServerSideApply`?"),
            ("syncPolicy: {syncOptions: [Replace=True]}", "syncPolicy.syncOptions.0", "did you mean `true`?"),
            ("syncPolicy: {syncOptions: [PruneLast]}", "syncPolicy.syncOptions.0", "`PruneLast=true`"),
            ("syncPolicy: {managedNamespaceMetadata: {}}", "syncPolicy.managed", "CreateNamespace=true"),
            ("ignoreDifferences: [{jsonPointers: [/a]}]", "ignoreDifferences.0", "names no `kind`"),
            ("ignoreDifferences: [{kind: A, jsonPointers: [a.b]}]", "ignoreDifferences.0", "/spec/replicas"),
            ("source: {helm: {valueFiles: [../up.yaml]}}", "source.helm.valueFiles.0", "inside the chart"),
            ("source: {helm: {valueFiles: ['https://example.invalid/v']}}", "source.helm.valueFiles.0", "inside"),
            ("source: {helm: {values: '[1]'}}", "source.helm.values", "one map"),
            ("sources: [{chart: c, helm: {parameters: [{name: a, value: $B}]}}]", "sources.0.helm.param", "`$$`"),
            ("annotations: {argocd.argoproj.io/compare-option: x}", "annotations", "`compare-options`?"),
            ("annotations: {argocd.argoproj.io/compare-options: ServerDiff=true}", "annotations", "`ServerSideDiff`?"),
            ("argocdCm: {application.resourceTrackingMethod: labels}", "argocdCm", "did you mean `label`?"),
            ("argocdCm: {resource.exclusion: ''}", "argocdCm", "did you mean `resource.exclusions`?"),
            ("argocdCm: {resource.customizations.useOpenLibs.a_B: true}", "argocdCm", "`useOpenLibs`"),
        ] {
            let error = read(block).unwrap_err();
            assert!(error.starts_with(place) && error.contains(help), "{block}\n{error}");
        }
    }

    #[test]
    fn only_a_block_without_a_sync_policy_gets_the_default_one() {
        for (block, automated, heals) in [
            ("annotations: {team: a}", true, true),
            ("syncPolicy: {automated: {}}", true, false),
            ("syncPolicy: {automated: {enabled: false, selfHeal: true}}", false, false),
            ("syncPolicy: {retry: {limit: 2, backoff: {duration: 5s, factor: 2}}}", false, false),
        ] {
            let options = read(block).unwrap();
            let self_heals = options.automated().is_some_and(|automated| automated.self_heal == Some(true));
            assert_eq!((options.automated().is_some(), self_heals), (automated, heals), "{block}");
        }
    }
}
