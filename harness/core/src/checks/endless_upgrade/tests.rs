//! `endless-upgrade` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

use crate::checks::Severity;
use serde_json::Value;

fn token(value: u32) -> Value {
    with(&config_map("a"), json!({"data": {"token": value.to_string()}}))
}

/// An install, not yet ended, of a token that differs in every rendering.
fn random(engine: EngineKind) -> Fixture {
    let declared = Declared { unstable: vec!["data.token".parse().unwrap()], ..template(&token(0)) };
    let mut fixture = Fixture::new(engine);
    fixture.begin(StepKind::Install, "install").manifest(Origin::Rendered, vec![declared]);
    fixture.write(Actor::Engine, "helm", &token(1));
    fixture
}

/// Adds a forced pass in which the engine stores a new revision with `object`.
fn upgrade_in_round(fixture: &mut Fixture, round: u32, object: &Value) {
    let number = u64::from(round) + 1;
    fixture.plain_round(round).event(Event::Revision(Revision {
        release: RELEASE.into(),
        number,
        status: "deployed".into(),
    }));
    fixture.manifest(Origin::Stored { revision: number }, vec![template(object)]).engine_is(Phase::Acted);
}

#[test]
fn under_helm_an_unstable_rendering_is_a_warning() {
    let finding = assert_one(random(EngineKind::Helm).end().findings(&CHECK), Severity::Warning, "install", &[]);
    assert_eq!(finding.field.unwrap().to_string(), "data.token");
}

#[test]
fn a_value_that_helm_stores_twice_alike_is_stable() {
    let mut fixture = random(EngineKind::Helm);
    fixture.manifest(Origin::Stored { revision: 1 }, vec![template(&token(1))]).end();
    fixture.repeating().manifest(Origin::Stored { revision: 2 }, vec![template(&token(1))]).end();
    assert_eq!(fixture.findings(&CHECK), []);
}

#[test]
fn a_revision_on_every_pass_is_a_loop_even_if_the_revisions_are_alike() {
    for (step, piece) in [(1, "revisions differ in data.token"), (0, "`lookup`")] {
        let mut fixture = random(EngineKind::HelmOperator);
        (1..=3).for_each(|round| upgrade_in_round(&mut fixture, round, &token(round * step)));
        assert_one(fixture.end().findings(&CHECK), Severity::Error, "install", &["for ever", "data.token", piece]);
    }
}

#[test]
fn one_late_revision_is_no_loop() {
    let mut fixture = Fixture::new(EngineKind::HelmOperator);
    upgrade_in_round(fixture.deliver(StepKind::Install, "install", &[&token(1)]), 1, &token(2));
    assert_eq!(fixture.plain_round(2).engine_is(Phase::Settled).end().findings(&CHECK), []);
}

#[test]
fn rewrites_that_only_a_forced_rendering_brings_are_a_warning() {
    let mut fixture = random(EngineKind::ArgoCd);
    for round in 1..=3 {
        fixture.plain_round(round).write(Actor::Engine, "argocd", &token(round + 1)).engine_is(Phase::Acted);
    }
    assert_one(fixture.end().findings(&CHECK), Severity::Warning, "install", &["every commit"]);
}

#[test]
fn a_field_that_the_server_drops_is_applied_for_ever() {
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.attempt(StepKind::Install, "install", &[&token(1)]);
    for round in 1..=3 {
        fixture.plain_round(round).write(Actor::Engine, "argocd", &config_map("a")).engine_is(Phase::Acted);
    }
    assert_one(fixture.end().findings(&CHECK), Severity::Error, "install", &["keeps applying", "data.token"]);
}

#[test]
fn a_lasting_difference_is_a_warning_unless_the_user_made_it() {
    for (actor, findings) in [(Actor::Controller, 1), (Actor::User, 0)] {
        let release = RELEASE.into();
        let differing = vec![key(&token(1))];
        let state =
            Event::Engine(EngineState { unit: release, phase: Phase::Differs, summary: String::new(), differing });
        let mut fixture = Fixture::new(EngineKind::Flux);
        fixture.install(&[&token(1)]).begin(StepKind::Drift, "drift").write(actor, "x", &token(2)).end();
        fixture.repeating().plain_round(1).event(state.clone()).plain_round(2).event(state).end();
        assert_eq!(fixture.findings(&CHECK).len(), findings);
    }
}

#[test]
fn a_plan_that_is_never_empty_is_an_error() {
    let mut fixture = random(EngineKind::Terraform);
    fixture.plain_round(1).engine_is(Phase::Differs).plain_round(2).engine_is(Phase::Differs).end();
    assert_one(fixture.findings(&CHECK), Severity::Error, "install", &["never empty", "data.token"]);
}

#[test]
fn a_failure_is_endless_only_while_the_engine_retries() {
    let failing = |phase| {
        let mut fixture = Fixture::new(EngineKind::Flux);
        fixture.begin(StepKind::Install, "install").engine_is(phase).fail("parse error").findings(&CHECK)
    };
    assert_one(failing(Phase::Retrying), Severity::Error, "install", &["without limit", "render error"]);
    assert_eq!(failing(Phase::Failed), []);
}

#[test]
fn a_reconciling_engine_that_said_nothing_leaves_the_question_open() {
    assert_eq!(Fixture::new(EngineKind::Flux).install(&[]).judge(&CHECK).unknown.len(), 1);
    assert!(Fixture::helm().install(&[]).judge(&CHECK).unknown.is_empty());
}
