use serde::Serialize;

use super::{Check, CheckId, Finding, Judgement, Severity, Topic};
use crate::{
    history::{History, Step},
    object::{FieldPath, Object, ObjectKey},
    recording::{Drift, DriftPromise, Phase, Verb},
};

pub(super) const CHECK: Check = Check {
    summary: "A manual change that the engine fails to notice or to heal, against what its settings promise",
    explanation: "\
After a `drift` step the engine is made to look at the release again, up to three times. It is an error if its
settings promise to heal the change and the change is still there, or promise to report it and the engine says
nothing.

### Why it hurts

Teams rely on self-healing to undo a hurried `kubectl edit`. Where it silently does not, git no longer says what runs.

### Bad

A ConfigMap is immutable. Someone replaces it with other data, and the engine's patch is refused on every pass.

### Good

The engine restores the field, or its settings exclude the field on purpose.

### Limits

Helm promises nothing, so it never fails this check; the report still says what became of each change. No engine
promises anything about a field that the chart does not set.
",
    run,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Response {
    Missed,
    Noticed,
    Healed,
}

/// What became of one manual change.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reaction {
    pub step: String,
    pub object: ObjectKey,
    /// The edited fields; none if the object was deleted.
    pub fields: Vec<FieldPath>,
    pub promise: DriftPromise,
    pub response: Response,
}

pub fn reactions(history: &History) -> Vec<Reaction> {
    let react = |(step, drift): (&Step, &Drift)| Reaction {
        step: step.name.clone(),
        object: drift.object.clone(),
        fields: drift.fields.clone(),
        promise: drift.promise,
        response: response(step, drift),
    };
    drifts(history).map(react).collect()
}

fn drifts<'a, 'r>(history: &'a History<'r>) -> impl Iterator<Item = (&'a Step<'r>, &'r Drift)> {
    history.ran().filter(|step| step.succeeded()).flat_map(|step| step.drifts.iter().map(move |drift| (step, *drift)))
}

fn response(step: &Step, drift: &Drift) -> Response {
    let value = |object: Option<&Object>, field: &FieldPath| object.and_then(|object| field.get(object).cloned());
    let (before, after) = (step.before.get(&drift.object).copied(), step.after.get(&drift.object).copied());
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
    let noticed = step.engine.iter().any(|(_, state)| {
        let names_no_object = state.differing.is_empty() && !matches!(state.phase, Phase::Settled | Phase::Acted);
        state.release == drift.release && (state.differing.contains(&drift.object) || names_no_object)
    });
    match (healed || recreated, noticed) {
        (true, _) => Response::Healed,
        (false, true) => Response::Noticed,
        (false, false) => Response::Missed,
    }
}

fn run(history: &History, judgement: &mut Judgement) {
    let engine = history.header.engine.title();
    for (step, drift) in drifts(history).filter(|(_, drift)| drift.promise != DriftPromise::Nothing) {
        let key = &drift.object;
        let Some((_, said)) = step.engine.iter().rfind(|(_, state)| state.release == drift.release) else {
            judgement.unknown.push(format!("{engine} was not asked about the change to {key} in step {}", step.name));
            continue;
        };
        // A finalizer that holds the deleted object is the `stuck-deletion` check's story.
        let held = step.after.get(key).is_some_and(|object| object.is_terminating());
        let failure = match (drift.promise, response(step, drift)) {
            _ if held => continue,
            (_, Response::Missed) => "did not notice",
            (DriftPromise::Heal, Response::Noticed) => "noticed but did not restore it",
            _ => continue,
        };
        let change = match drift.fields.first() {
            Some(field) => format!("{field} of {key} was edited by hand"),
            None => format!("{key} was deleted by hand"),
        };
        let refusal = step.requests_to(key).filter_map(|request| request.message.as_deref()).next_back();
        let refusal =
            refusal.map(|message| format!(" The API server refused the repair: {message}.")).unwrap_or_default();
        let message = format!(
            "{change}. {engine} {failure}, although {}.{refusal} It last said: {}",
            drift.because, said.summary
        );
        let template =
            step.declared(&drift.release).and_then(|objects| objects.get(key)).map(|declared| &*declared.template);
        let finding = Finding::new(CheckId::Drift, Severity::Error, step, key, message)
            .remedy("Remove what blocks the repair, or exclude the field in the engine's settings so that nobody relies on it.")
            .template(template);
        judgement.findings.push(match drift.fields.first() {
            Some(field) => finding.field(field).about(Topic::Field(field.clone())),
            None => finding.about(Topic::Removed),
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        history::fixture::{Fixture, RELEASE, key, namespaced},
        recording::{Actor, EngineState, Event, StepKind},
        scenario::EngineKind,
    };

    fn settings(value: &str) -> Value {
        namespaced("v1", "ConfigMap", "settings", json!({"data": {"mode": value}}))
    }

    /// The user edits a value; the engine then writes `repair`, if any, and reports `phase`, if any.
    fn edited(promise: DriftPromise, repair: Option<&str>, phase: Option<Phase>) -> Fixture {
        let mut fixture = Fixture::new(EngineKind::ArgoCd);
        let fields = vec![FieldPath::of(&["data", "mode"])];
        let drift = Drift {
            release: RELEASE.into(),
            object: key(&settings("")),
            fields,
            promise,
            because: "selfHeal is on".into(),
        };
        fixture.install(&[&settings("safe")]).begin(StepKind::Drift, "drift");
        fixture.write(Actor::User, "kubectl-edit", &settings("fast")).event(Event::Drift(drift));
        if let Some(value) = repair {
            fixture.write(Actor::Engine, "argocd-controller", &settings(value));
        }
        if let Some(phase) = phase {
            fixture.event(Event::Engine(EngineState {
                release: RELEASE.into(),
                phase,
                summary: "OutOfSync".into(),
                differing: Vec::new(),
            }));
        }
        fixture.end();
        fixture
    }

    #[test]
    fn a_change_that_stays_against_a_promise_to_heal_is_an_error() {
        let found = edited(DriftPromise::Heal, None, Some(Phase::Differs)).findings(&CHECK);
        assert_eq!(
            found[0].message,
            "data.mode of ConfigMap/settings was edited by hand. Argo CD noticed but did not restore it, although selfHeal is on. It last said: OutOfSync"
        );
    }

    #[test]
    fn silence_against_a_promise_to_notice_is_an_error() {
        let found = edited(DriftPromise::Notice, None, Some(Phase::Settled)).findings(&CHECK);
        assert!(found[0].message.contains("did not notice"));
    }

    #[test]
    fn a_kept_promise_or_none_is_quiet() {
        for (promise, repair, phase, response) in [
            (DriftPromise::Heal, Some("safe"), Phase::Acted, Response::Healed),
            (DriftPromise::Heal, Some("generated anew"), Phase::Acted, Response::Healed),
            (DriftPromise::Notice, None, Phase::Differs, Response::Noticed),
            (DriftPromise::Nothing, None, Phase::Settled, Response::Missed),
        ] {
            let fixture = edited(promise, repair, Some(phase));
            assert_eq!(fixture.findings(&CHECK), []);
            assert_eq!(reactions(&History::new(&fixture.finished()))[0].response, response);
        }
    }

    #[test]
    fn without_the_engines_word_it_is_unknown() {
        let judgement = edited(DriftPromise::Heal, None, None).judge(&CHECK);
        assert_eq!((judgement.findings.len(), judgement.unknown.len()), (0, 1));
    }
}
