//! `drift` on small hand-built histories.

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
    let drift =
        Drift { unit: RELEASE.into(), object: key(&settings("")), fields, promise, because: "selfHeal is on".into() };
    fixture.install(&[&settings("safe")]).begin(StepKind::Drift, "drift");
    fixture.write(Actor::User, "kubectl-edit", &settings("fast")).event(Event::Drift(drift));
    if let Some(value) = repair {
        fixture.write(Actor::Engine, "argocd-controller", &settings(value));
    }
    if let Some(phase) = phase {
        fixture.event(Event::Engine(EngineState {
            unit: RELEASE.into(),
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
        found[0].evidence,
        "`data.mode` of ConfigMap/settings was edited by hand. Argo CD noticed but did not restore it, although selfHeal is on."
    );
    assert_eq!(found[0].output.as_deref(), Some("OutOfSync"));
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
        assert_eq!(drift_reports(&History::new(&fixture.finished()))[0].response, response);
    }
}

#[test]
fn without_the_engines_word_it_is_unknown() {
    let judgement = edited(DriftPromise::Heal, None, None).judge(&CHECK);
    assert_eq!((judgement.findings.len(), judgement.unknown.len()), (0, 1));
}

#[test]
fn the_remedy_names_a_helm_releases_setting_only_where_one_delivered_the_object() {
    for is_repository in [false, true] {
        let mut fixture = Fixture::new(EngineKind::Flux);
        fixture.begin_with(StepKind::Install, "install", |start| start.repository = is_repository).end();
        let object = key(&settings(""));
        let drift =
            Drift { unit: RELEASE.into(), object, fields: Vec::new(), promise: DriftPromise::Heal, because: "".into() };
        let state =
            EngineState { unit: RELEASE.into(), phase: Phase::Settled, summary: "".into(), differing: Vec::new() };
        fixture.begin(StepKind::Drift, "drift").event(Event::Drift(drift)).event(Event::Engine(state)).end();
        let found = format!("{:?}", fixture.findings(&CHECK)[0]);
        assert_eq!(found.contains("driftDetection.ignore"), !is_repository, "{found}");
    }
}
