//! The HelmRelease that stands for a HelmChart of k3s.

use driftsim_core::{
    InputError,
    object::{Object, ObjectKey, items, text},
    recording::unit_name,
    values::Values,
};
use serde_json::{Value, json};

use super::{Expansion, flux_object};
use crate::repository::{Declarations, HELM_GROUP, NOT_EXPANDED, SOURCE_GROUP};

/// Expands a HelmChart, together with the HelmChartConfig of the same name.
pub(super) fn expand(chart: &Object, declared: &Declarations) -> Expansion {
    let config = ObjectKey { kind: "HelmChartConfig".into(), ..chart.key() };
    let overrides = declared.get(&config).map_or(&Value::Null, |(config, _)| &config["spec"]);
    let mut metadata = json!({"name": format!("k3s-{}", chart.name()), "namespace": chart.namespace()});
    let spec = &chart["spec"];
    let (source, name) = source_of(spec).unzip();
    let values = values_of(spec, overrides).map_err(|error| error.to_string());
    let takes_secrets = [spec, overrides].iter().any(|own| !items(&own["valuesSecrets"]).is_empty());
    let obstacle = match (&source, &values) {
        (None, _) => Some("has its chart in no repository or registry".into()),
        (_, Err(error)) => Some(format!("has values that cannot be read: {error}")),
        _ => takes_secrets.then(|| "takes values from a Secret".into()),
    };
    let source = source.map(|source| flux_object(SOURCE_GROUP, "HelmRepository", &metadata, source));
    let namespace = spec["targetNamespace"].as_str().or(chart.namespace());
    // k3s waits for nothing, and adopts an object only if it is told to.
    let action = json!({"disableWait": true, "disableTakeOwnership": spec["takeOwnership"] != true});
    let mut release = json!({
        "interval": "1h", "releaseName": chart.name(), "targetNamespace": namespace, "storageNamespace": namespace,
        "chart": {"spec": {
            "chart": name.unwrap_or("unknown"), "version": spec["version"].as_str().unwrap_or("*"),
            "sourceRef": {"kind": "HelmRepository", "name": metadata["name"]},
        }},
        "install": action, "upgrade": action, "values": values.unwrap_or(json!({})),
    });
    release["install"]["createNamespace"] = (spec["createNamespace"] == true).into();
    if let Some(obstacle) = obstacle {
        metadata["annotations"] = json!({NOT_EXPANDED: format!("{} {obstacle}", unit_name(&chart.key()))});
    }
    Expansion { unit: flux_object(HELM_GROUP, "HelmRelease", &metadata, release), source, inputs: vec![config] }
}

/// The spec of a HelmRepository that has the chart, and the chart's name in it.
fn source_of(spec: &Value) -> Option<(Value, &str)> {
    let chart = spec["chart"].as_str().filter(|_| text(&spec["chartContent"]).is_empty())?;
    match chart.rsplit_once('/') {
        Some((url, name)) if url.starts_with("oci://") => Some((json!({"type": "oci", "url": url}), name)),
        Some(_) => None,
        None => Some((json!({"interval": "1h", "url": spec["repo"].as_str()?}), chart)),
    }
}

/// The values in k3s's order: the chart's own, then the HelmChartConfig's, and `set` over both.
fn values_of(spec: &Value, overrides: &Value) -> Result<Value, InputError> {
    let mut values = Values::default();
    for own in [spec, overrides] {
        values.push_text("valuesContent", text(&own["valuesContent"]))?;
        values.push_tree(own["values"].as_object().cloned().unwrap_or_default().into());
    }
    for (path, value) in spec["set"].as_object().into_iter().flatten() {
        match value.as_str() {
            Some(words) if !["true", "false", "null"].contains(&&*words.to_lowercase()) => {
                values.push_strings_as_file(&format!("{path}={}", words.replace(r"\,", ",").replace(',', r"\,")))?
            }
            Some(word) => values.push_set(&format!("{path}={word}"))?,
            None => values.push_set(&format!("{path}={value}"))?,
        }
    }
    Ok(values.tree().clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_beats_the_config_which_beats_the_charts_own_values() {
        let set = json!({"c": "x,y", "d": "true", "e": 3, "f": "3"});
        let spec = json!({"valuesContent": "{a: 1, b: 1, c: 1}", "values": {"a": 2}, "set": set});
        let values = values_of(&spec, &json!({"valuesContent": "{b: 3, c: 3}"})).unwrap();
        assert_eq!(values, json!({"a": 2, "b": 3, "c": "x,y", "d": true, "e": 3, "f": "3"}));
    }

    #[test]
    fn a_chart_is_found_only_in_a_repository_or_a_registry() {
        let name = |spec: Value| source_of(&spec).map(|(_, name)| name.to_string());
        assert_eq!(name(json!({"chart": "shop", "repo": "https://charts.example.test"})).unwrap(), "shop");
        assert_eq!(name(json!({"chart": "oci://registry.example.test/charts/shop"})).unwrap(), "shop");
        assert_eq!(name(json!({"chart": "https://%{KUBERNETES_API}%/static/charts/shop.tgz"})), None);
    }
}
