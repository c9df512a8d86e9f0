//! Values that the old chart read and the new one does not.

use super::{MOST_LISTED, places, whose};
use crate::{
    checks::{
        CheckId, Finding, Severity,
        shared::{code_list, release_key, source, value_effects},
    },
    history::{History, Step},
    recording::probe::IgnoredValue,
};

/// One finding for all the values that a delivery to `release` ignores.
pub(super) fn finding(history: &History, step: &Step, release: &str) -> Option<Finding> {
    let ignored = Vec::from_iter(value_effects(step).flat_map(|effects| &effects.ignored));
    let first = ignored.first()?;
    let previous = history.previous_delivery(step).map_or("the previous chart".into(), source);
    let count = if ignored.len() == 1 { "a value".into() } else { format!("{} values", ignored.len()) };
    let descriptions: Vec<String> = ignored.iter().take(MOST_LISTED).map(|value| describe(value)).collect();
    let (severity, ending) = match step.succeeded() {
        true => (Severity::Error, format!("and step {} gave no warning", step.name)),
        false => (Severity::Warning, format!("which may be why step {} failed", step.name)),
    };
    let (headline, reader, for_author, for_deployer) = match ignored.iter().all(|value| value.is_charts_own) {
        true => (
            "Values for a subchart no longer have any effect",
            "subchart",
            "Move the values to the subchart's new keys.",
            "Set the subchart's new keys in your own values.",
        ),
        false => (
            "Values that you set no longer have any effect",
            "chart",
            "Keep reading an old key, or `fail` when it is set.",
            "Move the values to their new keys.",
        ),
    };
    let whole = release_key(history, step);
    let shaped = first.shaped.first().and_then(|(key, _)| step.declared(release)?.get(key));
    let finding = Finding::new(CheckId::IgnoredValues, severity, step, &whole, headline)
        .evidence(format!("{} ignores {count} that {previous} used, {ending}.", source(step)))
        .evidence(descriptions.join(" "))
        .cause(format!("The new {reader} does not read {}.", code_list(ignored.iter().map(|value| &value.path))))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .field(&first.path)
        .faults(ignored.iter().map(|value| (&whole, &value.path)));
    Some(finding.template(shaped.map(|declared| declared.template.as_str())))
}

/// What one value decided in the old chart, as a sentence.
fn describe(value: &IgnoredValue) -> String {
    let successor = value.successor.as_ref().map(|path| format!("; its new name is probably {path}"));
    let successor = successor.or(value.superseded_by.as_ref().map(|path| format!("; that is now up to {path}")));
    format!(
        "{}{} decided {}{}.",
        value.path,
        whose(value.is_charts_own),
        places(&value.shaped),
        successor.unwrap_or_default()
    )
}
