//! The `drift` step: a change made behind the engine's back, recorded with what the engine promises to do about it.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{FieldPath, Object, ObjectPattern, Segment, diff, text},
    plan::{Edit, Unit},
    recording::{Declared, Drift, DriftPromise, Event, Outcome, Role},
};
use serde_json::{Value, json};

use super::{
    condition::nothing_matches,
    passes::Passes,
    releases::Releases,
    testbed::Testbed,
    user::{AS_A_PERSON, edit_one},
};

/// The text that a nudge writes.
const DRIFTED: &str = "drifted";

/// The objects that a `drift` step changes. A wildcard matches only what the release's units declare, and deletes no
/// object that would take others of those along.
pub(super) fn targets(
    testbed: &Testbed,
    releases: &Releases,
    unit: &Unit,
    pattern: &ObjectPattern,
    edit: Option<&Edit>,
) -> Vec<Object> {
    let mut objects = testbed.matching(pattern);
    if !pattern.has_wildcard() {
        return objects;
    }
    let declared = releases.declared(&unit.name);
    let holds_others = |object: &Object| {
        let spec = &object["spec"];
        let is_of_its_kind =
            |other: &&Declared| other.object.key().is(text(&spec["group"]), text(&spec["names"]["kind"]));
        object.kind() == "Namespace" || (object.key().is_crd() && declared.iter().any(is_of_its_kind))
    };
    let deletes = matches!(edit, Some(Edit::Delete(_)));
    objects.retain(|object| {
        declared.iter().any(|own| own.role != Role::Hook && own.object.key() == object.key())
            && !(deletes && holds_others(object))
    });
    // A webhook goes before its server does, or it would refuse the other changes.
    objects.sort_by_key(|object| !(object.key().is_webhook_configuration() || object.key().is_api_service()));
    objects
}

/// Changes each target as the user, and then lets the engine react. Without an `edit`, each target gets a nudge.
pub(super) fn run(
    testbed: &mut Testbed,
    releases: &mut Releases,
    unit: &Unit,
    pattern: &ObjectPattern,
    edit: Option<&Edit>,
) -> Result<Outcome> {
    let objects = targets(testbed, releases, unit, pattern, edit);
    if objects.is_empty() {
        return Ok(Outcome::Failed { message: nothing_matches(testbed, pattern) });
    }
    let declared = releases.declared(&unit.name);
    for object in objects {
        let key = object.key();
        let declared = declared.iter().copied().find(|own| own.object.key() == key);
        let edits = edit.map_or_else(|| nudges(declared), |edit| vec![edit.clone()]);
        let mut reply = Ok(None);
        for edit in &edits {
            reply = edit_one(testbed, &object, edit, AS_A_PERSON)?;
            if reply.is_ok() {
                break;
            }
        }
        let changed: Vec<FieldPath> = match reply {
            Err(refusal) => return Ok(Outcome::Failed { message: format!("{key}: {refusal}") }),
            Ok(None) => Vec::new(),
            Ok(Some(edited)) => {
                let paths = diff(&object, &edited).into_iter().map(|change| change.path);
                let changed = Vec::from_iter(paths.filter(is_content));
                if changed.is_empty() {
                    return Ok(Outcome::Failed { message: format!("the edit changes nothing in {key}") });
                }
                changed
            }
        };
        let drift = with_promise(testbed, unit, &object, declared, changed);
        testbed.recorder.record(Event::Drift(drift));
    }
    testbed.settle()?;
    Passes { testbed, releases, unit }.after_drift()?;
    Ok(Outcome::Succeeded)
}

/// A manual change to `object`, with what the engine promises to do about it. `changed` is empty for a deletion.
fn with_promise(
    testbed: &Testbed,
    unit: &Unit,
    object: &Object,
    declared: Option<&Declared>,
    changed: Vec<FieldPath>,
) -> Drift {
    let drift =
        |fields, promise, because| Drift { unit: unit.name.clone(), object: object.key(), fields, promise, because };
    let Some(declared) = declared else {
        return drift(changed, DriftPromise::Nothing, "the object is not the release's".into());
    };
    let set: Vec<FieldPath> = changed.iter().filter(|path| sets(&declared.object, path)).cloned().collect();
    if set.is_empty() && !changed.is_empty() {
        return drift(changed, DriftPromise::Nothing, "the chart does not set the field".into());
    }
    let (promise, because) = testbed.engine.drift_promise(unit, object, &set);
    drift(set, promise, because)
}

/// Whether a field is one that people write, and not one that the API server or a controller keeps.
fn is_content(path: &FieldPath) -> bool {
    let metadata = ["labels", "annotations", "finalizers"].iter().any(|name| path.is_under(&["metadata", name]));
    metadata || !(path.is_under(&["metadata"]) || path.is_under(&["status"]) || path.is_under(&["apiVersion"]))
}

/// Whether the declared object gives the field a value. A Secret may do that through `stringData`.
fn sets(declared: &Object, path: &FieldPath) -> bool {
    let in_string_data =
        || path.is_under(&["data"]) && path.last_key().is_some_and(|key| declared["stringData"].get(key).is_some());
    path.get(declared).is_some_and(|value| !value.is_null()) || in_string_data()
}

/// Harmless edits to fields that the chart sets, to try in turn. The last one adds a label, which any object takes.
fn nudges(declared: Option<&Declared>) -> Vec<Edit> {
    let object = declared.map_or(&Value::Null, |declared| &declared.object);
    let mut fields: Vec<(FieldPath, Value)> = Vec::new();
    if let Some(count) = object["spec"]["replicas"].as_u64() {
        fields.push((FieldPath::of(&["spec", "replicas"]), json!(count + 1)));
    }
    if let Some(key) = harmless_key(&object["data"]).or_else(|| harmless_key(&object["stringData"])) {
        let value = if object["kind"] == "Secret" { BASE64_STANDARD.encode(DRIFTED) } else { DRIFTED.into() };
        fields.push((FieldPath::of(&["data", &key]), value.into()));
    }
    for map in ["labels", "annotations"] {
        if let Some(key) = harmless_key(&object["metadata"][map]) {
            fields.push((FieldPath::of(&["metadata", map]).child(Segment::Key(key)), DRIFTED.into()));
        }
    }
    fields.push((FieldPath::of(&["metadata", "labels", DRIFTED]), "true".into()));
    let as_patch = |(path, value): (FieldPath, Value)| {
        let mut patch = Value::Null;
        *path.entry(&mut patch)? = value;
        Some(Edit::Merge(patch))
    };
    fields.into_iter().filter_map(as_patch).collect()
}

/// The last key of a map that holds text and by which no engine recognises its objects.
fn harmless_key(map: &Value) -> Option<String> {
    let identifies = |key: &str| {
        key.contains("helm.sh/") || key.ends_with("/managed-by") || key.ends_with("/instance") || key.contains("argo")
    };
    let (key, _) = map.as_object()?.iter().rev().find(|(key, value)| value.is_string() && !identifies(key))?;
    Some(key.clone())
}
