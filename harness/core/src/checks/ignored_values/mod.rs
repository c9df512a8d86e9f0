//! The check `ignored-values`: values that the old chart read and the new one does not.

#[cfg(test)]
mod tests;

use super::{
    Check, CheckId, Finding, Judgement, Severity,
    shared::{code_list, deliveries, list, release_key, source},
};
use crate::{
    history::History,
    recording::probe::{IgnoredValue, Probe},
};

pub(super) const CHECK: Check = Check {
    summary: "A value that shaped the old chart's output and has no effect on the new one's",
    explanation: include_str!("explanation.md"),
    run,
};

/// How many values a finding describes. More would bury the report, and its count says that there are others.
const MOST_LISTED: usize = 12;

fn run(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history) {
        let mut ignored = Vec::new();
        for probe in &step.probes {
            let Probe::Values(effects) = probe else { continue };
            ignored.extend(&effects.ignored);
            if !effects.undecided.is_empty() {
                let paths = list(&effects.undecided);
                judgement.not_checked.push(format!("whether {} still reads the values {paths}", source(step)));
            }
        }
        let Some(first) = ignored.first() else { continue };
        let previous = history.previous_delivery(step).map_or("the previous chart".into(), source);
        let count = if ignored.len() == 1 { "a value".into() } else { format!("{} values", ignored.len()) };
        let descriptions: Vec<String> = ignored.iter().take(MOST_LISTED).map(|value| describe(value)).collect();
        let (severity, ending) = match step.succeeded() {
            true => (Severity::Error, format!("and step {} gave no warning", step.name)),
            false => (Severity::Warning, format!("which may be why step {} failed", step.name)),
        };
        let evidence = format!("{} ignores {count} that {previous} used, {ending}.", source(step));
        let whole = release_key(history, step);
        let shaped = first.shaped.first().and_then(|(key, _)| step.declared(release)?.get(key));
        judgement.findings.push(
            Finding::new(
                CheckId::IgnoredValues,
                severity,
                step,
                &whole,
                "Values that you set no longer have any effect",
            )
            .evidence(evidence)
            .evidence(descriptions.join(" "))
            .cause(format!("The new chart does not read {}.", code_list(ignored.iter().map(|value| &value.path))))
            .for_author("Keep reading an old key, or `fail` when it is set.")
            .for_deployer("Move the values to their new keys.")
            .field(&first.path)
            .faults(ignored.iter().map(|value| (&whole, &value.path)))
            .template(shaped.map(|declared| declared.template.as_str())),
        );
    }
}

/// What one value decided in the old chart, as a sentence.
fn describe(value: &IgnoredValue) -> String {
    let places = value.shaped.iter().map(|(key, field)| {
        if field.0.is_empty() { format!("whether {key} exists") } else { format!("{field} of {key}") }
    });
    let successor = value.successor.as_ref().map(|path| format!("; its new name is probably {path}"));
    format!("{} decided {}{}.", value.path, list(places), successor.unwrap_or_default())
}
