//! What an Application's settings say Argo CD will do about a manual change.

use driftsim_core::{
    object::{FieldPath, Object, ObjectKey, ObjectPattern, Segment, items, text},
    recording::DriftPromise,
    scenario::engines::argocd::IgnoreDifferences,
    yaml,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    application::is_manual,
    settings::{ArgoCdConfig, customization},
    status::App,
};

/// Returns what `app` promises about an edit of `fields`, and the setting that says so. With no `fields`, `object` is deleted.
pub(super) fn promise(
    app: &App,
    config: &ArgoCdConfig,
    object: &Object,
    fields: &[FieldPath],
) -> (DriftPromise, String) {
    match why_not_compared(app, config, object, fields) {
        Some(reason) => (DriftPromise::Nothing, reason),
        None if app.self_heals() => (DriftPromise::Heal, "selfHeal is on".into()),
        None if is_manual(&app.0["spec"]) => (DriftPromise::Notice, "syncs are manual".into()),
        None => (DriftPromise::Notice, "selfHeal is off".into()),
    }
}

/// Returns the setting or the rule that hides the edit from Argo CD's comparison.
fn why_not_compared(app: &App, config: &ArgoCdConfig, object: &Object, fields: &[FieldPath]) -> Option<String> {
    let key = object.key();
    let helm_hook = object.annotation("helm.sh/hook").is_some_and(|hook| hook != "crd-install");
    if helm_hook || object.annotation("argocd.argoproj.io/hook").is_some() {
        return Some("Argo CD does not compare hooks".into());
    }
    let lists = |setting: &str| {
        let filters = config.get(setting).and_then(|text| yaml::parse::<Vec<Value>>(setting, text).ok()?);
        filters.filter(|filters| !filters.is_empty()).map(|filters| filters.iter().any(|filter| selects(filter, &key)))
    };
    if lists("resource.exclusions") == Some(true) || lists("resource.inclusions") == Some(false) {
        return Some(format!("argocd-cm excludes the kind {}", key.kind));
    }
    if let Some(field) = fields.iter().find(|field| field.is_under(&["status"])) {
        return Some(format!("Argo CD does not compare {field}"));
    }
    let rules =
        items(&app.0["spec"]["ignoreDifferences"]).iter().filter_map(|rule| IgnoreDifferences::deserialize(rule).ok());
    let own = rules.filter(|rule| applies(rule, &key));
    let shared = ["resource.customizations.ignoreDifferences.all".into(), customization("ignoreDifferences", &key)];
    let shared = shared.iter().filter_map(|setting| yaml::parse(setting, config.get(setting)?).ok()?);
    own.chain(shared).find_map(|rule| fields.iter().find_map(|field| ignored(&rule, object, field)))
}

/// Whether `word` matches a pattern in which `*` stands for any text.
fn fits(pattern: &str, word: &str) -> bool {
    let pattern = ObjectPattern { kind: pattern.into(), group: None, namespace: None, name: String::new() };
    pattern.matches_kind("", word)
}

/// Whether an entry of `resource.exclusions` or `resource.inclusions` covers the object.
fn selects(filter: &Value, key: &ObjectKey) -> bool {
    let lists = |list: &Value, word| items(list).is_empty() || items(list).iter().any(|item| fits(text(item), word));
    lists(&filter["apiGroups"], &key.group) && lists(&filter["kinds"], &key.kind)
}

/// Whether an Application's `ignoreDifferences` rule is about the object.
fn applies(rule: &IgnoreDifferences, key: &ObjectKey) -> bool {
    fits(rule.group.as_deref().unwrap_or_default(), &key.group)
        && fits(rule.kind.as_deref().unwrap_or_default(), &key.kind)
        && rule.name.as_ref().is_none_or(|name| *name == key.name)
        && (rule.namespace.is_none() || rule.namespace == key.namespace)
}

/// Returns the words for the part of `rule` that covers `field`, if one does or may.
fn ignored(rule: &IgnoreDifferences, object: &Object, field: &FieldPath) -> Option<String> {
    // The edit itself is made as kubectl, which then owns the field.
    let owns =
        |manager: &&String| manager.starts_with("kubectl") || object.managers_of(field).contains(&manager.as_str());
    if let Some(pointer) = rule.json_pointers.iter().find(|pointer| overlaps(pointer, object, field)) {
        Some(format!("ignoreDifferences lists {pointer}"))
    } else if let Some(manager) = rule.managed_fields_managers.iter().find(owns) {
        Some(format!("ignoreDifferences lists the field manager {manager}"))
    } else {
        let expression = rule.jq_path_expressions.first()?;
        Some(format!("ignoreDifferences has the jq expression `{expression}`, which may cover {field}"))
    }
}

/// Whether one of the two places lies within the other.
fn overlaps(pointer: &str, object: &Value, field: &FieldPath) -> bool {
    let mut value = object;
    pointer.split('/').skip(1).zip(&field.0).all(|(token, segment)| {
        let token = token.replace("~1", "/").replace("~0", "~");
        value = token.parse().ok().and_then(|index: usize| value.get(index)).unwrap_or(&value[&token]);
        match segment {
            Segment::Key(key) => *key == token,
            Segment::Index(index) => index.to_string() == token,
            Segment::Named(name) => value["name"] == *name,
        }
    })
}

#[cfg(test)]
mod tests {
    use DriftPromise::{Heal, Nothing, Notice};
    use serde_json::json;

    use driftsim_core::scenario::engines::ArgoCdOptions;

    use super::{super::settings, *};

    fn promised(block: &str, object: &Value, field: &str) -> DriftPromise {
        let options: ArgoCdOptions = yaml::parse("block", block).unwrap().unwrap();
        let mut config = settings::default_config("3.4.3");
        config.extend(settings::config_of(&options));
        let fields: Vec<FieldPath> = field.split_terminator(' ').map(|field| field.parse().unwrap()).collect();
        let spec =
            json!({"syncPolicy": {"automated": options.automated()}, "ignoreDifferences": options.ignore_differences});
        promise(&App(json!({"spec": spec}).into()), &config, &object.clone().into(), &fields).0
    }

    #[test]
    fn the_promise_follows_self_heal_and_ignored_differences() {
        let web = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": "web", "managedFields": [{"manager": "hpa", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]},
            "spec": {"replicas": 1, "containers": [{"name": "a"}, {"name": "b"}]},
        });
        let rule = |rest: &str| format!("ignoreDifferences: [{{group: '*', kind: Deploy*, {rest}}}]");
        let shared = "argocdCm: {resource.customizations.ignoreDifferences.apps_Deployment: {jsonPointers: [/spec]}}";
        for (block, field, expected) in [
            ("annotations: {}".into(), "spec.replicas", Heal),
            ("syncPolicy: {automated: {}}".into(), "spec.replicas", Notice),
            ("syncPolicy: {}".into(), "", Notice),
            (rule("jsonPointers: [/spec/replicas]"), "spec.replicas", Nothing),
            (rule("jsonPointers: [/spec/replicas]"), "", Heal),
            (rule("jsonPointers: [/spec/replicas], name: other"), "spec.replicas", Heal),
            (rule("jsonPointers: [/spec/containers/1]"), "spec.containers[name=b].image", Nothing),
            (rule("jsonPointers: [/spec/containers/1]"), "spec.containers[name=a].image", Heal),
            (rule("jsonPointers: [/metadata/labels/a~1b]"), r#"metadata.labels["a/b"]"#, Nothing),
            (rule("jqPathExpressions: [.spec.paused]"), "spec.replicas", Nothing),
            (rule("managedFieldsManagers: [hpa]"), "spec.replicas", Nothing),
            (rule("managedFieldsManagers: [hpa]"), "spec.paused", Heal),
            ("ignoreDifferences: [{kind: Deployment, jsonPointers: [/spec]}]".into(), "spec.replicas", Heal),
            (shared.into(), "spec.replicas", Nothing),
        ] {
            assert_eq!(promised(&block, &web, field), expected, "{block} {field}");
        }
    }

    #[test]
    fn hooks_and_excluded_kinds_get_no_promise() {
        let hook = json!({"kind": "ConfigMap", "metadata": {"annotations": {"helm.sh/hook": "pre-install"}}});
        let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints"});
        assert_eq!([&hook, &endpoints].map(|object| promised("annotations: {}", object, "")), [Nothing; 2]);
        assert_eq!(promised("argocdCm: {resource.exclusions: ''}", &endpoints, ""), Heal);
    }
}
