//! How the APIs of other versions of Flux differ from those of 2.8, whose controllers a trial runs.

use std::{sync::LazyLock, time::Duration};

use driftsim_core::{
    object::{Object, items, text},
    scenario::{Span, engines::FluxOptions},
};
use regex::Regex;
use serde_json::{Value, json};

use super::{objects::without_nulls, setup::Setup};

/// The fields of a HelmRelease's `spec` that only other versions have. A `*` stands for each item of a list.
const FOREIGN_FIELDS: [&str; 5] = [
    "postRenderStrategy",
    "upgrade.chartNameChangeStrategy",
    "valuesFrom.*.literal",
    "postRenderers.*.kustomize.patchesStrategicMerge",
    "postRenderers.*.kustomize.patchesJson6902",
];
/// Longer times are cut to this. No trial lasts as long, so they have the same effect.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// One of Flux 2.8's CRDs with the versions and rules that the user's cluster has. Where the repository does not tell,
/// it takes what any version of Flux would. The stored version is always served, because the controllers need it.
pub fn adapted(crd: &Object, setup: &Setup) -> Object {
    let group = text(&crd["spec"]["group"]);
    let kind = text(&crd["spec"]["names"]["kind"]);
    let stored = items(&crd["spec"]["versions"]).iter().find(|own| own["storage"] == true).unwrap_or(&Value::Null);
    let in_version = |ending: &str| {
        let name = format!("{}{ending}", text(&stored["name"]));
        let mut version = stored.clone();
        let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        if let Some(own) = setup.spec_schema(group, kind, &name) {
            *spec = own.clone();
        } else {
            // The API server converts an applied object to each version that has written to it, the stored one included.
            if !ending.is_empty() || may_store_a_beta(setup, group, kind) {
                json_patch::merge(spec, &only_in_betas(kind));
            }
            if ending.is_empty() && setup.minor().is_none_or(|minor| minor > 8) {
                json_patch::merge(spec, &added_in_2_9(kind));
            }
        }
        version["served"] = (ending.is_empty() || setup.serves(group, kind, &name)).into();
        version["storage"] = ending.is_empty().into();
        version["name"] = name.into();
        version
    };
    let mut adapted = crd.to_value();
    adapted["spec"]["versions"] = json!(["", "beta1", "beta2"].map(in_version));
    adapted.into()
}

/// Whether the user's Flux may be so old that it has a kind only in beta versions, and acts on the fields of those.
fn may_store_a_beta(setup: &Setup, group: &str, kind: &str) -> bool {
    let stable_since = match kind {
        "Kustomization" | "GitRepository" => 0,
        "Bucket" => 4,
        _ => 3,
    };
    match setup.crd(group, kind) {
        Some(crd) => items(&crd["spec"]["versions"]).iter().all(|own| text(&own["name"]).contains("beta")),
        None => setup.minor().is_none_or(|minor| minor < stable_since),
    }
}

/// Returns the fields that Flux 2.9 added to a kind, as a merge patch for the schema of its `spec`.
fn added_in_2_9(kind: &str) -> Value {
    let word = json!({"type": "string"});
    let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
    let list = |item: Value| json!({"type": "array", "items": item});
    let health_checks = json!({"items": {"required": ["apiVersion", "current"]}});
    let selector = ["annotationSelector", "group", "kind", "labelSelector", "name", "namespace", "version"];
    let target = json!({"type": "object", "properties": Value::from_iter(selector.map(|field| (field, word.clone())))});
    match kind {
        "Kustomization" => json!({"properties": {
            "buildMetadata": list(one_of(&["originAnnotations", "transformerAnnotations"])),
            "healthCheckExprs": health_checks,
            "ignore": list(json!({
                "type": "object", "required": ["paths"], "properties": {"paths": list(word), "target": target},
            })),
            "postBuild": {"properties": {"substituteStrategy": one_of(&["WithVariables", "Always"])}},
        }}),
        "HelmRelease" => json!({"properties": {
            "healthCheckExprs": health_checks,
            "postRenderStrategy": one_of(&["nohooks", "combined", "separate"]),
            "upgrade": {"properties": {"chartNameChangeStrategy": one_of(&["InPlaceUpdate", "Reinstall"])}},
            "valuesFrom": {"items": {"properties": {"literal": {"type": "boolean"}}}},
        }}),
        "GitRepository" => json!({
            "properties": {"provider": one_of(&["generic", "aws", "azure", "github"])},
            "x-kubernetes-validations": [{
                "rule": "!has(self.serviceAccountName) || (has(self.provider) && self.provider in ['aws', 'azure'])",
                "message": "serviceAccountName needs the provider aws or azure",
            }],
        }),
        "OCIRepository" => json!({"properties": {"verify": {"properties": {
            "trustedRootSecretRef": {"type": "object", "required": ["name"], "properties": {"name": word}},
        }}}}),
        _ => json!({}),
    }
}

/// Returns the fields that only the beta versions of a kind have, as a merge patch for the schema of its `spec`.
fn only_in_betas(kind: &str) -> Value {
    let word = json!({"type": "string"});
    let map = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let maps = json!({"type": "array", "items": map});
    let fields = match kind {
        "Kustomization" => json!({"patchesJson6902": maps, "patchesStrategicMerge": maps, "validation": word}),
        "HelmRelease" => json!({
            "chart": {"properties": {"spec": {"properties": {"valuesFile": word}}}},
            "postRenderers": {"items": {"properties": {"kustomize": {
                "properties": {"patchesJson6902": maps, "patchesStrategicMerge": maps},
            }}}},
        }),
        "GitRepository" => json!({"accessFrom": map, "gitImplementation": word}),
        "HelmChart" => json!({"accessFrom": map, "valuesFile": word}),
        "Bucket" => json!({"accessFrom": map}),
        _ => json!({}),
    };
    json!({"properties": fields})
}

/// The fields of an object's `spec` that only the beta versions of its kind have.
pub fn beta_fields(object: &Object) -> Vec<String> {
    fn find(schema: &Value, value: &Value) -> Vec<String> {
        let in_items = items(value).iter().flat_map(|item| find(&schema["items"], item));
        let fields = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| !value[name].is_null());
        // The patch gives a type only for the fields that it adds.
        let in_fields = fields
            .flat_map(|(name, own)| if own["type"].is_string() { vec![name.clone()] } else { find(own, &value[name]) });
        in_items.chain(in_fields).collect()
    }
    find(&only_in_betas(object.kind()), &object["spec"])
}

/// A HelmRelease's `spec` as helm-controller 1.5 sees it.
pub fn options_of(release: &Object) -> serde_json::Result<FluxOptions> {
    let mut spec = release["spec"].clone();
    let values = spec.as_object_mut().and_then(|fields| fields.remove("values"));
    let mut spec = without_nulls(spec);
    for field in FOREIGN_FIELDS {
        remove(&mut spec, field);
    }
    // driftsim follows no health expression, and only 2.8 insists on the kind.
    spec.as_object_mut().map(|fields| fields.remove("healthCheckExprs"));
    shorten_times(&mut spec);
    Ok(FluxOptions { values: values.filter(|values| !values.is_null()), ..serde_json::from_value(spec)? })
}

/// Removes the field at a dotted path, in which `*` stands for each item of a list.
fn remove(value: &mut Value, path: &str) {
    match path.split_once('.') {
        None => drop(value.as_object_mut().map(|fields| fields.remove(path))),
        Some(("*", rest)) => value.as_array_mut().into_iter().flatten().for_each(|item| remove(item, rest)),
        Some((field, rest)) => value.get_mut(field).into_iter().for_each(|inner| remove(inner, rest)),
    }
}

/// Rewrites each time in the form of a scenario's `flux` block, which takes no fractions and no times of any length.
fn shorten_times(settings: &mut Value) {
    for (field, value) in settings.as_object_mut().into_iter().flatten() {
        match field.as_str() {
            "install" | "upgrade" | "test" | "rollback" | "uninstall" | "strategy" => shorten_times(value),
            "interval" | "timeout" | "retryInterval" => {
                if let Some(time) = go_duration(text(value)) {
                    *value = json!(Span(time));
                }
            }
            _ => {}
        }
    }
}

/// A time in the form that Flux's CRDs allow, up to [`LONGEST`].
fn go_duration(written: &str) -> Option<Duration> {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)").unwrap());
    let seconds = |part: regex::Captures| {
        let unit = match &part[2] {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            _ => 3600.0,
        };
        part[1].parse::<f64>().unwrap_or_default() * unit
    };
    let is_valid = !written.is_empty() && PART.replace_all(written, "").is_empty();
    let total: f64 = PART.captures_iter(written).map(seconds).sum();
    is_valid.then(|| Duration::from_secs_f64(total.min(LONGEST.as_secs_f64())))
}

/// A field of `unit` that may change what the user's Flux delivers, and that Flux 2.8 would pass over.
pub fn unfollowed_field(unit: &Object, setup: &Setup) -> Option<String> {
    let spec = &unit["spec"];
    let is_literal = |entry: &Value| entry["literal"] == true && entry["targetPath"].is_string();
    if ["combined", "separate"].contains(&text(&spec["postRenderStrategy"]))
        && !items(&spec["postRenderers"]).is_empty()
    {
        Some("postRenderStrategy".into())
    } else if items(&spec["valuesFrom"]).iter().any(is_literal) {
        Some("valuesFrom[].literal".into())
    } else {
        // `validation` has had no effect since Flux applies on the server.
        let field = beta_fields(unit).into_iter().find(|field| field != "validation");
        field.filter(|_| may_store_a_beta(setup, unit.group(), unit.kind()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::{
        objects::HELM_GROUP,
        setup::tests::{controller, declarations, release_crd},
    };

    fn release(spec: Value) -> Object {
        json!({"apiVersion": format!("{HELM_GROUP}/v2"), "kind": "HelmRelease", "metadata": {"name": "a"}, "spec": spec})
            .into()
    }

    fn version(name: &str, field: &str) -> Value {
        let spec = json!({"properties": {field: {"type": "string"}}});
        json!({"name": name, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}})
    }

    /// Each served version, with whether it has the field.
    fn offering(field: &str, repository: &[Value]) -> Vec<(String, bool)> {
        let shipped = release_crd(json!([version("v2", "interval")])).into();
        let crd = adapted(&shipped, &Setup::of(&declarations(repository)));
        let has_field =
            |own: &Value| own["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"][field].is_object();
        let served = items(&crd["spec"]["versions"]).iter().filter(|own| own["served"] == true);
        served.map(|own| (text(&own["name"]).into(), has_field(own))).collect()
    }

    #[test]
    fn the_rules_are_those_of_the_repositorys_flux_or_else_of_any() {
        let unknown = [("v2".into(), true), ("v2beta1".into(), false), ("v2beta2".into(), false)];
        assert_eq!(offering("postRenderStrategy", &[]), unknown);
        let flux = |tag| [controller("kustomize-controller", tag, &[])];
        assert_eq!(offering("postRenderStrategy", &flux("v1.8.5")), [("v2".into(), false)]);
        assert_eq!(offering("postRenderStrategy", &flux("v1.9.0")), [("v2".into(), true)]);
        let own = [release_crd(json!([version("v2", "future")]))];
        assert_eq!(offering("future", &own), [("v2".into(), true)]);
        assert_eq!(offering("interval", &own), [("v2".into(), false)]);
    }

    #[test]
    fn what_some_flux_takes_is_read_and_a_typo_is_not() {
        let spec = json!({
            "interval": "168h", "upgrade": {"timeout": "1.5m", "chartNameChangeStrategy": "Reinstall"},
            "postRenderStrategy": "nohooks", "values": {"timeout": "48h", "probe": null},
            "postRenderers": [{"kustomize": {"patchesStrategicMerge": [{}], "images": null}}],
        });
        let options = options_of(&release(spec)).unwrap();
        assert_eq!(options.interval, Some(Span(LONGEST)));
        assert_eq!(options.upgrade.unwrap().timeout, Some(Span(Duration::from_secs(90))));
        assert_eq!(options.values, Some(json!({"timeout": "48h", "probe": null})));
        assert!(options_of(&release(json!({"intervall": "1h"}))).is_err());
        assert!(options_of(&release(json!({"interval": "1 fortnight"}))).is_err());
    }

    #[test]
    fn a_field_is_unfollowed_only_where_it_has_an_effect() {
        let old_patch = release(json!({"postRenderers": [{"kustomize": {"patchesStrategicMerge": [{}]}}]}));
        let flux_2_2 = Setup::of(&declarations(&[release_crd(json!([version("v2beta2", "interval")]))]));
        assert_eq!(unfollowed_field(&old_patch, &flux_2_2), Some("patchesStrategicMerge".into()));
        let flux_2_6 = Setup::of(&declarations(&[controller("kustomize-controller", "v1.6.1", &[])]));
        assert_eq!(unfollowed_field(&old_patch, &flux_2_6), None);
        let hooks = |renderers| release(json!({"postRenderStrategy": "combined", "postRenderers": renderers}));
        assert_eq!(unfollowed_field(&hooks(json!([{}])), &Setup::default()), Some("postRenderStrategy".into()));
        assert_eq!(unfollowed_field(&hooks(json!([])), &Setup::default()), None);
    }
}
