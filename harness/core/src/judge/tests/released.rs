//! Faults of a past release, which nobody can change.

use super::*;
use crate::{
    checks::{
        Finding,
        Severity::{self, Error, Warning},
        shared::samples::{deployment, webhook},
    },
    history::fixture::template,
    recording::{Actor, ChartInfo, Declared, Origin},
};

/// Begins a step that delivers `objects` as version 1.0.0, which is a past release.
fn past(fixture: &mut Fixture, kind: StepKind, name: &str, objects: &[Declared]) {
    let chart = ChartInfo { name: "app".into(), version: "1.0.0".into(), ..ChartInfo::default() };
    fixture.begin_with(kind, name, |start| {
        start.released = kind == StepKind::Install;
        start.chart = Some(chart);
    });
    write(fixture, objects);
}

fn write(fixture: &mut Fixture, objects: &[Declared]) {
    fixture.manifest(Origin::Rendered, objects.to_vec()).probe(fresh());
    objects.iter().fold(fixture, |fixture, declared| fixture.write(Actor::Engine, "helm", &declared.object));
}

/// The steps of a gate, each followed by `after`.
fn gate(old: &[Declared], new: &[Declared], after: impl Fn(&mut Fixture, bool)) -> Fixture {
    let mut fixture = Fixture::helm();
    past(&mut fixture, StepKind::Install, "install", old);
    after(&mut fixture, true);
    write(fixture.end().begin(StepKind::Upgrade, "upgrade"), new);
    after(&mut fixture, false);
    past(fixture.end(), StepKind::Rollback, "rollback", old);
    after(&mut fixture, true);
    fixture.end();
    fixture
}

fn release_of(finding: &Finding) -> Option<&str> {
    match finding.inherited.as_ref()? {
        Inherited::Release(version) => Some(version),
        Inherited::Base => panic!("a chart's trial without a control has no base"),
    }
}

/// The verdict under `--deny warnings`, and each finding's severity, step and past release.
#[track_caller]
fn assert_judged(fixture: &Fixture, verdict: Verdict, expected: &[(Severity, &str, Option<&str>)]) {
    let judged = judge(&History::new(&fixture.finished()), Policy { deny_warnings: true });
    let findings = judged.findings.iter().map(|found| &found.finding);
    let found: Vec<_> = findings.clone().map(|own| (own.severity, &*own.step, release_of(own))).collect();
    assert_eq!((judged.verdict, &found[..]), (verdict, expected), "{judged:#?}");
    assert!(findings.clone().all(|own| own.message.contains("released version app 1.0.0") == own.inherited.is_some()));
}

#[test]
fn a_past_releases_error_is_a_warning_that_fails_nothing_unless_the_new_version_has_it_too() {
    let dead = [template(&webhook())];
    let fixed = gate(&dead, &[], |fixture, old| {
        if !old {
            fixture.delete(Actor::Engine, "helm", &webhook());
        }
    });
    assert_judged(&fixed, Verdict::Pass, &[(Warning, "install", Some("app 1.0.0"))]);
    assert_judged(&gate(&dead, &dead, |_, _| {}), Verdict::Fail, &[(Error, "upgrade", None)]);
}

#[test]
fn a_warning_that_persists_is_the_new_versions() {
    let stable = [template(&config_map("a"))];
    let random = [Declared { unstable: vec!["data.token".parse().unwrap()], ..stable[0].clone() }];
    assert_judged(&gate(&random, &stable, |_, _| {}), Verdict::Pass, &[(Warning, "install", Some("app 1.0.0"))]);
    assert_judged(&gate(&random, &random, |_, _| {}), Verdict::Fail, &[(Warning, "upgrade", None)]);
}

#[test]
fn a_fight_that_only_the_rollback_shows_is_the_past_releases() {
    let sized = |replicas: u32| deployment(json!({"replicas": replicas}));
    let scale = |fixture: &mut Fixture, _| {
        fixture.write(Actor::Kubernetes, "hpa", &sized(3));
    };
    let fighting = [template(&sized(1))];
    let yielding = [template(&deployment(json!({})))];
    assert_judged(&gate(&fighting, &yielding, scale), Verdict::Pass, &[(Warning, "rollback", Some("app 1.0.0"))]);
    assert_judged(&gate(&fighting, &fighting, scale), Verdict::Fail, &[(Error, "upgrade", None)]);
}

#[test]
fn a_rollback_that_fails_stays_an_error_and_an_install_that_fails_proves_nothing() {
    let objects = [template(&config_map("a"))];
    let mut fixture = Fixture::helm();
    past(&mut fixture, StepKind::Install, "install", &objects);
    write(fixture.end().begin(StepKind::Upgrade, "upgrade"), &objects);
    past(fixture.end(), StepKind::Rollback, "rollback", &objects);
    assert_judged(fixture.fail("no"), Verdict::Fail, &[(Error, "rollback", None)]);
    let mut fixture = Fixture::helm();
    past(&mut fixture, StepKind::Install, "install", &objects);
    fixture.fail("no").begin(StepKind::Upgrade, "upgrade").end_with(Outcome::Skipped);
    assert_judged(&fixture, Verdict::Inconclusive, &[(Warning, "install", Some("app 1.0.0"))]);
}
