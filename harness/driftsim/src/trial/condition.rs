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

use super::session::Session;

impl Session<'_> {
    pub fn expect(&self, condition: &Condition, within: Duration) -> Result<Outcome> {
        let mut last = None;
        self.context.cluster.mirror().wait_for(within, || {
            last = self.unmet(condition);
            Ok(last.is_none().then_some(()))
        })?;
        Ok(match last {
            None => Outcome::Succeeded,
            Some(message) if within.is_zero() => Outcome::Failed { message },
            Some(state) => {
                Outcome::Stalled { message: format!("after {}, {state}", humantime::format_duration(within)) }
            }
        })
    }

    /// Says that no object fits, and what the user may have meant.
    pub fn nothing_matches(&self, pattern: &ObjectPattern) -> String {
        if let Some(unknown) = self.unknown_kind(pattern) {
            return unknown;
        }
        let same_kind = self.matching(&ObjectPattern { name: "*".into(), namespace: None, ..pattern.clone() });
        let hint = nearest(&pattern.name, same_kind.iter().map(Object::name))
            .map(|name| format!(" (there is one named {name})"));
        format!("no object matches {pattern}{}", hint.unwrap_or_default())
    }

    fn unknown_kind(&self, pattern: &ObjectPattern) -> Option<String> {
        let mut kinds = self.recorder.kinds();
        kinds.all(|resource| !pattern.matches_kind(&resource.group, &resource.kind)).then(|| {
            let hint = nearest(&pattern.kind, self.recorder.kinds().map(|resource| resource.kind.as_str()));
            let hint = hint.map(|kind| format!(" (did you mean {kind}?)")).unwrap_or_default();
            format!("the cluster has never served the kind in {pattern}{hint}")
        })
    }

    fn unmet(&self, condition: &Condition) -> Option<String> {
        let pattern = &condition.object;
        let objects = self.matching(pattern);
        let names = || objects.iter().map(|object| object.key().to_string()).collect::<Vec<_>>().join(", ");
        match (condition.count, objects.len()) {
            // A misspelt kind is always absent, which would prove nothing.
            (Some(0), 0) => self.unknown_kind(pattern),
            (_, 0) => Some(self.nothing_matches(pattern)),
            (Some(0), _) => Some(format!("{} should be absent, but exists", names())),
            (Some(wanted), found) if wanted != found => {
                Some(format!("{pattern} should match {wanted}, but matches {found}: {}", names()))
            }
            _ => objects.iter().find_map(|object| unmet_by(condition, object)),
        }
    }
}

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
