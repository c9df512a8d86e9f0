//! The part that values have in a refusal: one of the user's, or new defaults that were left out.

use super::{Class, StepRefusal, diagnosis::Diagnosis};
use crate::{
    checks::shared::{advice, code_list, source, unused_defaults},
    history::Step,
    object::FieldPath,
    recording::probe::{Probe, RefusedValue, ShapingValue},
    values::is_switch,
};

/// Adds to a diagnosis the value that causes the refusal, where one is known.
pub(super) fn refine(step: &Step, refusal: &StepRefusal, diagnosis: Diagnosis) -> Diagnosis {
    // A new strategy is refused for what Kubernetes has filled in, however right the value is.
    if !matches!(refusal.class, Class::Render | Class::Invalid) || refusal.text.contains("rollingUpdate: Forbidden") {
        return diagnosis;
    }
    let refused = step.probes.iter().find_map(|probe| match probe {
        Probe::RefusedValue(value) if value.object == refusal.object => Some(value),
        _ => None,
    });
    match refused {
        Some(value) => with_value(value, diagnosis),
        None => with_unused_defaults(step, refusal, diagnosis),
    }
}

fn with_value(value: &RefusedValue, diagnosis: Diagnosis) -> Diagnosis {
    let path = &value.path;
    let place = value.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
    let cause = format!("{} The refusal goes away without your value `{path}`{place}.", diagnosis.cause);
    // A switch only brings out a fault that lies elsewhere.
    if path.last_key().is_some_and(is_switch) {
        return Diagnosis { cause, ..diagnosis };
    }
    let remedy = format!("Correct or remove `{path}`{place}.");
    Diagnosis { cause, value_place: value.place.clone(), ..diagnosis.remedies(&remedy, &remedy) }
}

/// Blames the reuse of the previous values if the chart renders with its own defaults, or one of those shapes the refused
/// field.
fn with_unused_defaults(step: &Step, refusal: &StepRefusal, diagnosis: Diagnosis) -> Diagnosis {
    let defaults = unused_defaults(step);
    let is_blamed = |default: &&ShapingValue| match &refusal.object {
        Some(key) => default.shaped.iter().any(|(own, _)| own == key),
        None => default.is_new && is_in_message(&default.path, refusal.text),
    };
    let blamed = Vec::from_iter(defaults.iter().copied().filter(is_blamed).map(|default| &default.path));
    let renders_otherwise = refusal.class == Class::Render && !defaults.is_empty() && step.rendered().is_some();
    if blamed.is_empty() && !renders_otherwise {
        return diagnosis;
    }
    let among = if blamed.is_empty() { String::new() } else { format!(", among them {}", code_list(blamed)) };
    let cause = format!("{} Reusing the values leaves out the defaults of {}{among}.", diagnosis.cause, source(step));
    Diagnosis { cause, for_deployer: advice::take_new_defaults(step).into(), ..diagnosis }
}

/// Whether a template's error names the value, as in `at <.Values.metrics.enabled>: nil pointer`.
fn is_in_message(path: &FieldPath, message: &str) -> bool {
    message.contains(&format!(".{path}>"))
}
