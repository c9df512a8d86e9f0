//! The check `drift`: manual changes that the engine does not treat as its settings promise, or that an upgrade undoes.

mod manual;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::manual::{Fate, ManualChange, manual_changes};
use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{advice, sentence},
};
use crate::{
    history::{History, Step},
    object::{FieldPath, Object, ObjectKey},
    recording::{Drift, DriftPromise, Phase, Verb},
};

pub(super) const CHECK: Check = Check {
    summary: "A manual change that the engine fails to notice or to heal as its settings promise, or that an upgrade undoes",
    explanation: include_str!("explanation.md"),
    run,
};

/// What the engine did about a manual change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Response {
    Missed,
    Noticed,
    Healed,
}

/// What became of one manual change.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DriftReport {
    pub step: String,
    pub object: ObjectKey,
    /// The edited fields; none if the object was deleted.
    pub fields: Vec<FieldPath>,
    pub promise: DriftPromise,
    pub response: Response,
}

/// What became of each manual change in a history, whatever the engine promised.
pub fn drift_reports(history: &History) -> Vec<DriftReport> {
    let react = |(step, drift): (&Step, &Drift)| DriftReport {
        step: step.name.clone(),
        object: drift.object.clone(),
        fields: drift.fields.clone(),
        promise: drift.promise,
        response: response(step, drift),
    };
    drifts(history).map(react).collect()
}

/// The manual changes of the steps that succeeded.
fn drifts<'a, 'r>(history: &'a History<'r>) -> impl Iterator<Item = (&'a Step<'r>, &'r Drift)> {
    history.ran().filter(|step| step.succeeded()).flat_map(|step| step.drifts.iter().map(move |drift| (step, *drift)))
}

fn response(step: &Step, drift: &Drift) -> Response {
    let value = |object: Option<&Object>, field: &FieldPath| object.and_then(|object| field.get(object).cloned());
    let before = step.before.get(&drift.object).copied();
    let after = step.after.get(&drift.object).copied();
    let healed = match (&drift.fields[..], after) {
        (_, None) => false,
        ([], Some(after)) => before.is_none_or(|before| before.uid() != after.uid()),
        // A generated value is healed by any other value than the one that the user wrote.
        (fields, Some(_)) => fields.iter().all(|field| {
            let mut values = step.changes_to(&drift.object).map(|change| value(Some(change.object), field));
            values.find(|written| *written != value(before, field)).is_none_or(|written| written != value(after, field))
        }),
    };
    // A Job that was created again may have expired again by the end of the step.
    let recreated = drift.fields.is_empty() && step.changes_to(&drift.object).any(|change| change.verb == Verb::Added);
    let noticed = step.engine_states.iter().any(|(_, state)| {
        let names_no_object = state.differing.is_empty() && !matches!(state.phase, Phase::Settled | Phase::Acted);
        state.unit == drift.unit && (state.differing.contains(&drift.object) || names_no_object)
    });
    match (healed || recreated, noticed) {
        (true, _) => Response::Healed,
        (false, true) => Response::Noticed,
        (false, false) => Response::Missed,
    }
}

fn run(history: &History, judgement: &mut Judgement) {
    judgement.findings.extend(manual::findings(history));
    for (step, drift) in drifts(history).filter(|(_, drift)| drift.promise != DriftPromise::Nothing) {
        let key = &drift.object;
        let engine = step.engine_name();
        let Some((_, said)) = step.engine_states.iter().rfind(|(_, state)| state.unit == drift.unit) else {
            judgement.unknown.push(format!("{engine} was not asked about the change to {key} in step {}", step.name));
            continue;
        };
        // A finalizer that holds the deleted object is the `stuck-deletion` check's to report.
        let held = step.after.get(key).is_some_and(|object| object.is_terminating());
        let (headline, failure) = match (drift.promise, response(step, drift)) {
            _ if held => continue,
            (_, Response::Missed) => ("A manual change goes unnoticed", "did not notice"),
            (DriftPromise::Heal, Response::Noticed) => {
                ("A manual change is noticed but not undone", "noticed but did not restore it")
            }
            _ => continue,
        };
        let change = match drift.fields.first() {
            Some(field) => format!("`{field}` of {key} was edited by hand"),
            None => format!("{key} was deleted by hand"),
        };
        let refusal = step.requests_to(key).filter_map(|request| request.message.as_deref()).next_back();
        let template =
            step.declared(&drift.unit).and_then(|objects| objects.get(key)).map(|declared| &*declared.template);
        let cause = refusal.map(|_| format!("The API server refused the repair of {key}."));
        // Only the delivery tells which of the engine's settings govern the object.
        let delivery = history.previous_delivery(step).filter(|delivery| delivery.engine.kind == step.engine.kind);
        let finding = Finding::new(CheckId::Drift, Severity::Error, step, key, headline)
            .evidence(format!("{change}. {engine} {failure}, although {}.", drift.because))
            .evidence(refusal.map(|_| format!("It last said: {}", sentence(&said.summary))).unwrap_or_default())
            .cause(cause.unwrap_or_default())
            .output(refusal.unwrap_or(&said.summary))
            .for_author("Remove what blocks the repair, such as an immutable field or a webhook that refuses it.")
            .for_deployer(advice::heal(delivery.unwrap_or(step)))
            .template(template);
        judgement.findings.push(match drift.fields.first() {
            Some(field) => finding.field(field).about(Topic::Field(field.clone())),
            None => finding.about(Topic::Removed),
        });
    }
}
