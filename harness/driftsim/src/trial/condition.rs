//! The `wait` and `assert` steps.

use std::time::Duration;

use anyhow::Result;
use driftsim_core::{
    nearest,
    object::{Object, ObjectPattern, diff, text},
    plan::Condition,
    recording::Outcome,
};
use serde_json::Value;

use super::testbed::Testbed;

/// Waits up to `within` for the condition to hold. With no time, it looks once.
pub(super) fn expect(testbed: &Testbed, condition: &Condition, within: Duration) -> Result<Outcome> {
    let mut last = None;
    testbed.cluster().mirror().wait_for(within, || {
        last = unmet(testbed, condition);
        Ok(last.is_none().then_some(()))
    })?;
    Ok(match last {
        None => Outcome::Succeeded,
        Some(message) if within.is_zero() => Outcome::Failed { message },
        Some(state) => Outcome::Stalled { message: format!("after {}, {state}", humantime::format_duration(within)) },
    })
}

/// Says that no object fits, and what the user may have meant.
pub(super) fn nothing_matches(testbed: &Testbed, pattern: &ObjectPattern) -> String {
    if let Some(unknown) = unknown_kind(testbed, pattern) {
        return unknown;
    }
    let same_kind = testbed.matching(&ObjectPattern { name: "*".into(), namespace: None, ..pattern.clone() });
    let hint =
        nearest(&pattern.name, same_kind.iter().map(Object::name)).map(|name| format!(" (there is one named {name})"));
    format!("no object matches {pattern}{}", hint.unwrap_or_default())
}

/// Says that the cluster has never served the pattern's kind, if that is so.
fn unknown_kind(testbed: &Testbed, pattern: &ObjectPattern) -> Option<String> {
    if testbed.recorder.kinds().any(|resource| pattern.matches_kind(&resource.group, &resource.kind)) {
        return None;
    }
    let hint = nearest(&pattern.kind, testbed.recorder.kinds().map(|resource| resource.kind.as_str()));
    let hint = hint.map(|kind| format!(" (did you mean {kind}?)")).unwrap_or_default();
    Some(format!("the cluster has never served the kind in {pattern}{hint}"))
}

/// Why the condition does not hold now, or `None` if it does.
fn unmet(testbed: &Testbed, condition: &Condition) -> Option<String> {
    let pattern = &condition.object;
    let objects = testbed.matching(pattern);
    let names = || objects.iter().map(|object| object.key().to_string()).collect::<Vec<_>>().join(", ");
    match (condition.count, objects.len()) {
        // A misspelt kind is always absent, which would prove nothing.
        (Some(0), 0) => unknown_kind(testbed, pattern),
        (_, 0) => Some(nothing_matches(testbed, pattern)),
        (Some(0), _) => Some(format!("{} should be absent, but exists", names())),
        (Some(wanted), found) if wanted != found => {
            Some(format!("{pattern} should match {wanted}, but matches {found}: {}", names()))
        }
        _ => objects.iter().find_map(|object| unmet_by(condition, object)),
    }
}

/// Why one object lacks the status or a field that the condition asks for. A Secret's content is never quoted.
fn unmet_by(condition: &Condition, object: &Object) -> Option<String> {
    let key = object.key();
    if let Some(kind) = condition.status.as_deref().filter(|kind| !object.condition_is_true(kind)) {
        return Some(match object.condition(kind) {
            Some(found) => format!(
                "{key} has {kind}={}: {} {}",
                text(&found["status"]),
                text(&found["reason"]),
                text(&found["message"])
            )
            .trim_end_matches([':', ' '])
            .into(),
            None => format!("{key} has no condition {kind}"),
        });
    }
    condition.fields.iter().find_map(|(path, wanted)| {
        let found = path.get(object).unwrap_or(&Value::Null);
        let show = |value: &Value| if value.is_null() { "absent".into() } else { value.to_string() };
        let presence_differs = wanted.is_null() != found.is_null();
        (presence_differs || !diff(wanted, found).is_empty()).then(|| match object.kind() {
            "Secret" if !path.is_under(&["metadata"]) => format!("{path} of {key} is not the expected value"),
            _ => format!("{path} of {key} should be {}, but is {}", show(wanted), show(found)),
        })
    })
}
