//! What a unit's settings say that Flux will do about a manual change.

use driftsim_core::{
    object::{FieldPath, Object, Segment, items},
    recording::{Declared, DriftPromise, Role},
    scenario::engines::{FluxOptions, flux::DriftMode},
};

use super::objects::{KUSTOMIZE_GROUP, says};
use super::policy::{drift_mode, ignored_paths, on, opts_out_of_drift_detection, pointer_token};

/// Returns what a Kustomization promises about an edit of `fields`, or with none about the deletion of `live`.
pub fn kustomization_promise(live: &Object, fields: &[FieldPath]) -> (DriftPromise, String) {
    let switches = [("reconcile", "disabled"), ("ssa", "Ignore"), ("ssa", "IfNotPresent")];
    // An object that is applied only if it is not present comes back after its deletion.
    let mut binding = switches.into_iter().filter(|(_, value)| *value != "IfNotPresent" || !fields.is_empty());
    let is_edited = |name| fields.iter().any(|field| field.last_key() == Some(&format!("{KUSTOMIZE_GROUP}/{name}")));
    match binding.find(|(name, value)| says(live, name, value) || is_edited(*name)) {
        Some((name, value)) => {
            (DriftPromise::Nothing, format!("the object is marked {KUSTOMIZE_GROUP}/{name}: {value}"))
        }
        None => (DriftPromise::Heal, "every pass of a Kustomization applies its objects again".into()),
    }
}

/// Returns what a HelmRelease promises, whose newest revision is `stored`. A promise covers all of `fields`, or none is made.
pub fn release_promise(
    options: &FluxOptions,
    stored: &[Declared],
    live: &Object,
    fields: &[FieldPath],
) -> (DriftPromise, String) {
    let (promise, mode) = match drift_mode(options) {
        DriftMode::Disabled => return (DriftPromise::Nothing, "driftDetection.mode is disabled".into()),
        DriftMode::Warn => (DriftPromise::Notice, "warn"),
        DriftMode::Enabled => (DriftPromise::Heal, "enabled"),
    };
    match exception(options, stored, live, fields) {
        Some(reason) => (DriftPromise::Nothing, reason),
        None => (promise, format!("driftDetection.mode is {mode}")),
    }
}

/// Returns the setting or the rule that hides the edit from drift detection.
fn exception(options: &FluxOptions, stored: &[Declared], live: &Object, fields: &[FieldPath]) -> Option<String> {
    if on(options.suspend) {
        return Some("the HelmRelease is suspended".into());
    }
    let Some(declared) = stored.iter().find(|own| own.role == Role::Resource && own.object.key() == live.key()) else {
        return Some("Flux compares only the stored manifest, which holds no hooks and nothing from crds/".into());
    };
    let desired = &declared.object;
    let edits_opt_out = fields.iter().any(|field| field.last_key() == Some("helm.toolkit.fluxcd.io/driftDetection"));
    // The mark on a live object goes with that object.
    if opts_out_of_drift_detection(desired)
        || edits_opt_out
        || (!fields.is_empty() && opts_out_of_drift_detection(live))
    {
        return Some("the object is marked helm.toolkit.fluxcd.io/driftDetection: disabled".into());
    }
    let ignored = ignored_paths(options, desired);
    if ignored.contains(&"") {
        return Some("a rule in driftDetection.ignore leaves the object out".into());
    }
    fields.iter().find_map(|field| {
        let pointer = pointer(field, live);
        // A rule below the field may be all that the edit touched.
        let overlaps = |path: &&&str| {
            let rule = format!("{path}/");
            let edited = format!("{pointer}/");
            edited.starts_with(&rule) || rule.starts_with(&edited)
        };
        match ignored.iter().find(overlaps) {
            Some(path) => Some(format!("driftDetection.ignore lists {path}")),
            None => {
                (!is_compared(field, desired)).then(|| format!("Flux compares only what the chart sets, not {field}"))
            }
        }
    })
}

fn is_compared(field: &FieldPath, desired: &Object) -> bool {
    let is_set = |path: &FieldPath| path.get(desired).is_some_and(|value| !value.is_null());
    if field.is_under(&["metadata"]) {
        return ["labels", "annotations"].iter().any(|map| field.is_under(&["metadata", map])) && is_set(field);
    }
    let as_string_data = || FieldPath([&FieldPath::of(&["stringData"]).0, &field.0[1..]].concat());
    !field.is_under(&["status"]) && (is_set(field) || (field.is_under(&["data"]) && is_set(&as_string_data())))
}

fn pointer(field: &FieldPath, object: &Object) -> String {
    let mut pointer = String::new();
    for segment in &field.0 {
        let token = match segment {
            Segment::Key(key) => pointer_token(key),
            Segment::Index(index) => index.to_string(),
            Segment::Named(name) => {
                let list = object.pointer(&pointer).map(items).unwrap_or_default();
                list.iter().position(|item| item["name"] == **name).unwrap_or(list.len()).to_string()
            }
        };
        pointer = format!("{pointer}/{token}");
    }
    pointer
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn promised(detection: Value, role: Role, annotations: Value, field: Option<&str>) -> DriftPromise {
        let object = Object::from(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "annotations": annotations},
            "spec": {"replicas": 2, "containers": [{"name": "a", "image": "a"}, {"name": "b", "image": "b"}]},
        }));
        let stored =
            [Declared { object: object.clone(), template: String::new(), role, unstable: Vec::new(), member: None }];
        let options = serde_json::from_value(json!({"driftDetection": detection})).unwrap();
        let fields: Vec<FieldPath> = field.iter().map(|field| field.parse().unwrap()).collect();
        release_promise(&options, &stored, &object, &fields).0
    }

    #[test]
    fn the_mode_sets_the_promise() {
        let promises = ["disabled", "warn", "enabled"]
            .map(|mode| promised(json!({"mode": mode}), Role::Resource, json!({}), None));
        assert_eq!(promises, [DriftPromise::Nothing, DriftPromise::Notice, DriftPromise::Heal]);
    }

    #[test]
    fn ignored_and_foreign_fields_have_no_promise() {
        let detection = json!({"mode": "enabled", "ignore": [
            {"paths": ["/spec/containers/1"]}, {"paths": ["/spec/replicas"], "target": {"kind": "StatefulSet"}},
        ]});
        for (field, expected) in [
            ("spec.replicas", DriftPromise::Heal),
            ("spec.containers[name=a].image", DriftPromise::Heal),
            ("spec.containers[name=b].image", DriftPromise::Nothing),
            ("spec.paused", DriftPromise::Nothing),
        ] {
            assert_eq!(promised(detection.clone(), Role::Resource, json!({}), Some(field)), expected, "{field}");
        }
    }

    #[test]
    fn hooks_and_marked_objects_have_no_promise() {
        let enabled = json!({"mode": "enabled"});
        let mark = json!({"helm.toolkit.fluxcd.io/driftDetection": "disabled"});
        assert_eq!(promised(enabled.clone(), Role::Hook, json!({}), None), DriftPromise::Nothing);
        assert_eq!(promised(enabled, Role::Resource, mark, None), DriftPromise::Nothing);
    }

    #[test]
    fn a_kustomization_heals_all_but_what_is_marked() {
        let marked = |name: &str, value: &str| {
            Object::from(json!({"metadata": {"annotations": {format!("{KUSTOMIZE_GROUP}/{name}"): value}}}))
        };
        let edit = [FieldPath::of(&["data", "a"])];
        for (object, fields, expected) in [
            (marked("prune", "disabled"), &edit[..], DriftPromise::Heal),
            (marked("reconcile", "disabled"), &edit[..], DriftPromise::Nothing),
            (marked("ssa", "ignore"), &[], DriftPromise::Nothing),
            (marked("ssa", "IfNotPresent"), &edit[..], DriftPromise::Nothing),
            (marked("ssa", "IfNotPresent"), &[], DriftPromise::Heal),
        ] {
            assert_eq!(kustomization_promise(&object, fields).0, expected, "{object:?} {fields:?}");
        }
    }
}
