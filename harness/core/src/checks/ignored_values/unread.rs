//! Values that nothing reads.

use super::{MOST_LISTED, places, whose};
use crate::{
    checks::{
        CheckId, Finding, Severity,
        shared::{code_list, release_key},
    },
    history::{History, Step},
    recording::{
        probe::{UnreadValue, ValueEffects},
        unit_name,
    },
};

/// The findings for the values that a step adds, edits or moves in vain: one for those that lose a setting, and one for
/// the rest.
pub(super) fn findings(history: &History, step: &Step, effects: &ValueEffects) -> Vec<Finding> {
    let brought = effects.unread.iter().filter(|value| value.is_new);
    let (moved, added): (Vec<_>, Vec<_>) = brought.partition(|value| value.replaces.is_some());
    let finding = |values: Vec<&UnreadValue>| {
        let first = values.first()?;
        let (severity, headline) = match first.replaces {
            Some(_) if step.succeeded() => (Severity::Error, "A setting is lost, because nothing reads its new key"),
            Some(_) => (Severity::Warning, "A setting is lost, because nothing reads its new key"),
            None => (Severity::Warning, "A value that the change sets has no effect"),
        };
        let remedy = match &values[..] {
            [UnreadValue { path, meant: Some(meant), .. }] => format!("Move `{path}` to `{meant}`."),
            _ => "Move each value to the key that the chart's `values.yaml` has for it, or remove it.".into(),
        };
        let object = effects.unit.clone().unwrap_or_else(|| release_key(history, step));
        let descriptions = Vec::from_iter(values.iter().take(MOST_LISTED).map(|value| describe(step, value)));
        let finding = Finding::new(CheckId::IgnoredValues, severity, step, &object, headline)
            .evidence(descriptions.join(" "))
            .cause(format!("The chart does not read {}.", code_list(values.iter().map(|value| &value.path))))
            .for_author(&remedy)
            .for_deployer(&remedy)
            .field(&first.path);
        Some(finding.faults(values.iter().map(|value| (&object, &value.path))))
    };
    [moved, added].into_iter().filter_map(finding).collect()
}

/// What a step has done with one value, in sentences.
fn describe(step: &Step, value: &UnreadValue) -> String {
    let mut text = format!("Step {} sets {}{}, which has no effect", step.name, value.path, whose(value.is_charts_own));
    if let Some(old) = &value.replaces {
        text += &format!(", and drops {}, which decided {}", old.path, places(&old.shaped));
    }
    match &value.meant {
        Some(meant) => format!("{text}. The key that was meant is probably {meant}."),
        None => format!("{text}."),
    }
}

/// The line for the values that were unread before the step too, so that nobody takes them for tested.
pub(super) fn never_read(effects: &ValueEffects) -> Option<String> {
    let name = |value: &UnreadValue| {
        let meant = value.meant.as_ref().map(|meant| format!(" (did you mean `{meant}`?)"));
        format!("`{}`{}{}", value.path, whose(value.is_charts_own), meant.unwrap_or_default())
    };
    let names = Vec::from_iter(effects.unread.iter().filter(|value| !value.is_new).map(name));
    let unit = effects.unit.as_ref().map(|unit| format!(" of {}", unit_name(unit))).unwrap_or_default();
    (!names.is_empty()).then(|| format!("the values{unit} that neither version reads: {}", names.join(", ")))
}
