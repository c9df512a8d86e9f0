//! Objects that the user turns on, and that a chart renders only where their API is served.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use anyhow::Result;
use driftsim_core::{object::ObjectKey, recording::Declared, values};
use driftsim_engines::helm::{Renderer, Template};
use regex::Regex;
use serde_json::{Value, json};

/// An API in quotes, such as `"monitoring.coreos.com/v1"`, perhaps with a kind.
static API: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?<api>(?<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)/v[0-9][a-z0-9]*(?:/[A-Z][A-Za-z0-9]*)?)""#)
        .expect("the pattern is valid")
});

/// Returns the objects that `template` would add to `rendered` on a cluster with the APIs that it asks about, as far as
/// the user's values turn them on. Whoever turns on a ServiceMonitor has its API, while an object that comes by itself on
/// some platform says nothing of the user's.
pub(super) fn turned_on(renderer: &Renderer, template: &Template, rendered: &[Declared]) -> Result<Vec<Declared>> {
    if template.values.is_empty() {
        return Ok(Vec::new());
    }
    let mut apis = asked_about(template.chart.texts()?);
    let ships = |group: &str| {
        rendered.iter().any(|own| {
            own.object.key().is_crd() && own.object.name().split_once('.').is_some_and(|(_, own)| own == group)
        })
    };
    apis.retain(|api, group| !renderer.serves(api) && !ships(group));
    let known: BTreeSet<ObjectKey> = rendered.iter().map(|declared| declared.object.key()).collect();
    let render = |apis: &BTreeMap<String, String>, values: Value| {
        let mut widened = Template { lookups: false, values: values.into(), ..template.clone() };
        widened.args.extend(apis.keys().map(|api| format!("--api-versions={api}")));
        anyhow::Ok(renderer.render(&widened)?.ok())
    };
    let values = template.values.tree();
    let all = if apis.is_empty() { None } else { render(&apis, values.clone())? };
    let is_gated = |declared: &&Declared| {
        !known.contains(&declared.object.key()) && apis.values().any(|group| group == declared.object.group())
    };
    let mut gated = Vec::from_iter(all.iter().flatten().filter(is_gated).map(|declared| declared.object.key()));
    for without_user in [switched_off(values), json!({})] {
        if gated.is_empty() {
            return Ok(Vec::new());
        }
        let Some(anyway) = render(&apis, without_user)? else { continue };
        let (unasked, wanted): (Vec<_>, Vec<_>) = gated
            .into_iter()
            .partition(|key| anyway.iter().any(|declared| declared.object.key().is(&key.group, &key.kind)));
        if wanted.is_empty() {
            gated = unasked;
            continue;
        }
        // The other APIs may stand for a whole platform, such as OpenShift, and change much else.
        apis.retain(|_, group| wanted.iter().any(|key| key.group == *group));
        let objects = render(&apis, values.clone())?.unwrap_or_default();
        let replaces_others = known.iter().any(|key| objects.iter().all(|declared| declared.object.key() != *key));
        let added = objects.into_iter().filter(|declared| !replaces_others && !known.contains(&declared.object.key()));
        return Ok(added.collect());
    }
    Ok(Vec::new())
}

/// The APIs of other projects that a chart's templates may ask `.Capabilities` about, each with its group.
fn asked_about(files: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let templates = Vec::from_iter(files.iter().filter(|(path, _)| path.contains("templates/")).map(|(_, text)| text));
    if !templates.iter().any(|text| text.contains(".APIVersions")) {
        return BTreeMap::new();
    }
    // A helper may do the asking, so any API in quotes counts.
    let found = templates.iter().flat_map(|text| API.captures_iter(text));
    let foreign = found.filter(|parts| !ObjectKey::new(&parts["group"], "", None, "").is_built_in());
    foreign.map(|parts| (parts["api"].into(), parts["group"].into())).collect()
}

/// The values with every `true` turned to `false`. What the chart requires stays in them.
fn switched_off(given: &Value) -> Value {
    let mut off = given.clone();
    for (path, _) in values::nodes(given).into_iter().filter(|(_, value)| **value == true) {
        if let Some(switch) = path.entry(&mut off) {
            *switch = false.into();
        }
    }
    off
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_projects_apis_are_asked_about_and_only_in_a_chart_that_asks() {
        let monitor =
            r#"{{ if include "has" "monitoring.coreos.com/v1/ServiceMonitor" }}{{ print "networking.k8s.io/v1" }}"#;
        let mut files = BTreeMap::from([("templates/monitor.yaml".to_string(), monitor.to_string())]);
        assert_eq!(asked_about(&files), BTreeMap::new());
        files.insert("charts/common/templates/_has.tpl".into(), "{{ $.Capabilities.APIVersions.Has . }}".into());
        files.insert("README.md".into(), r#""cert-manager.io/v1""#.into());
        assert_eq!(Vec::from_iter(asked_about(&files).keys()), ["monitoring.coreos.com/v1/ServiceMonitor"]);
    }
}
