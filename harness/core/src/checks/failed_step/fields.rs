//! The fields behind a refusal.

use crate::{
    checks::shared::last_declared,
    history::{History, Step, edits},
    object::{FieldChange, FieldPath, ObjectKey, missing_from},
};

/// What may change in the kinds for which the API server blames the whole `spec`.
const MUTABLE: [(&str, &[&str]); 2] = [
    (
        "StatefulSet",
        &[
            "replicas",
            "ordinals",
            "template",
            "updateStrategy",
            "revisionHistoryLimit",
            "persistentVolumeClaimRetentionPolicy",
            "minReadySeconds",
        ],
    ),
    ("PersistentVolumeClaim", &["resources", "volumeAttributesClassName"]),
];

/// The field in `Kind "name" is invalid: spec.selector: Invalid value: …`, or in a refusal of a server-side apply.
pub fn blamed(text: &str) -> Option<FieldPath> {
    if let Some((path, _)) = mistyped(text) {
        return path.replace(['"', '\\'], "").parse().ok();
    }
    let (path, _) = text.split_once("is invalid: ")?.1.trim_start_matches('[').split_once(": ")?;
    path.parse().ok().filter(|_| !path.contains(' '))
}

/// The field and the server's words in `failed to create typed patch object (…): .spec.a: expected string, got …`.
fn mistyped(text: &str) -> Option<(&str, &str)> {
    let (_, errors) = text.split_once("typed patch object")?.1.split_once("): ")?;
    errors.trim_start_matches("errors:").trim_start().strip_prefix('.')?.split_once(": ")
}

/// What is wrong with the blamed field, as a clause, if it does not fit the schema of its kind.
pub(super) fn flaw(text: &str) -> Option<String> {
    if text.contains("quantities must match") {
        return Some("it has a quantity that does not parse, such as `512MB` for `512Mi`".into());
    }
    let (_, words) = mistyped(text)?;
    let field = blamed(text)?;
    Some(match words.strip_prefix("expected ").and_then(|rest| rest.split([',', ' ']).next()) {
        Some("string") => format!("`{field}` must be a string, so a number or a boolean needs quotes"),
        Some("numeric") => format!("`{field}` must be a number"),
        Some(kind) => format!("`{field}` must be a {kind}"),
        None if words.starts_with("field not declared") => format!("its kind has no field `{field}`"),
        None => return None,
    })
}

/// A refusal without the whole object that the API server quotes when a patch does not decode.
pub(super) fn without_dump(text: &str) -> String {
    let parts =
        text.split_once("patch: Invalid value: ").and_then(|(head, rest)| Some((head, rest.rsplit_once("}\": ")?.1)));
    parts.map_or(text.into(), |(head, cause)| format!("{head}patch: {cause}"))
}

/// The other manager and the fields in `conflict with "manager" using apps/v1: .spec.replicas`.
pub(super) fn conflict(text: &str) -> (Option<String>, Vec<FieldPath>) {
    let text = text.replace("\\\"", "\"");
    let rest = ["conflict with \"", "conflicts with \""].iter().find_map(|phrase| Some(text.split_once(phrase)?.1));
    let Some((manager, rest)) = rest.and_then(|rest| rest.split_once('"')) else { return (None, Vec::new()) };
    let paths = rest.split_whitespace().filter(|word| word.starts_with('.'));
    (Some(manager.into()), paths.filter_map(|path| path.replace('"', "").parse().ok()).collect())
}

/// What the step tried to change in the part of `key` that the API server will not have changed.
pub(super) fn immutable(history: &History, step: &Step, key: &ObjectKey, text: &str) -> Vec<FieldChange> {
    let Some(wanted) = step.attempted().get(key).map(|declared| &declared.object) else { return Vec::new() };
    let part = blamed(text).unwrap_or_default();
    let mutable = MUTABLE.iter().find(|(kind, _)| *kind == key.kind && part == FieldPath::of(&["spec"]));
    let offends = |change: &FieldChange| {
        (change.path.starts_with(&part) || part.starts_with(&change.path))
            && !change.path.is_under(&["metadata"])
            && !mutable.is_some_and(|(_, names)| names.iter().any(|name| change.path.is_under(&["spec", name])))
    };
    // The previous template is free of the server's defaults, so it also shows what the new one leaves out.
    let previous = last_declared(history, step, key).map(|(_, declared)| edits(&declared.object, wanted));
    let changes: Vec<FieldChange> = previous.into_iter().flatten().filter(offends).collect();
    if !changes.is_empty() {
        return changes;
    }
    let unmet = step.before.get(key).into_iter().flat_map(|live| missing_from(wanted, live));
    unmet.map(|change| FieldChange { old: change.new, new: change.old, ..change }).filter(offends).collect()
}
