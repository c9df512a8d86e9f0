//! The check `ignored-values`: values that do not have the effect that they are set for.

mod lost;
mod reused;
#[cfg(test)]
mod tests;
mod unread;

use super::{
    Check, Judgement,
    shared::{deliveries, list, source, value_effects},
};
use crate::{
    history::History,
    object::{FieldPath, ObjectKey},
};

pub(super) const CHECK: Check = Check {
    summary: "A value that has lost its effect or never had one, or a new default that is left out",
    explanation: include_str!("explanation.md"),
    run,
};

/// How many values a finding describes. More would bury the report, and its count says that there are others.
const MOST_LISTED: usize = 12;

fn run(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history) {
        for effects in value_effects(step) {
            if !effects.undecided.is_empty() {
                let paths = list(&effects.undecided);
                judgement.not_checked.push(format!("whether {} still reads the values {paths}", source(step)));
            }
            judgement.not_checked.extend(unread::never_read(effects));
            judgement.findings.extend(unread::findings(history, step, effects));
        }
        judgement.findings.extend(lost::finding(history, step, release));
        judgement.findings.extend(reused::findings(history, step));
    }
}

/// The fields that a value shaped, in words.
fn places(shaped: &[(ObjectKey, FieldPath)]) -> String {
    list(shaped.iter().map(|(key, field)| match field.0.is_empty() {
        true => format!("whether {key} exists"),
        false => format!("{field} of {key}"),
    }))
}

/// The words that follow a value's name if it is not the user's who sets it.
fn whose(is_charts_own: bool) -> &'static str {
    if is_charts_own { " in the chart's own values.yaml" } else { "" }
}
