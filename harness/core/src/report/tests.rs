//! Reports of small hand-built trials.

mod accounting;
mod findings;
mod formats;
mod runs;

use serde_json::{Value, json};

use super::*;
use crate::{
    history::fixture::{Fixture, namespaced},
    judge::{Policy, Verdict},
    object::ObjectKey,
    recording::{Event, Phase, StepKind, probe::Probe},
    scenario::EngineKind,
};

/// An upgrade that adds an object, then an assertion that fails with `failure` if there is one.
fn trial(engine: EngineKind, scenario: &str, failure: Option<&str>) -> TrialReport {
    let mut fixture = Fixture::helm();
    fixture.recording.header.engine = engine;
    fixture.recording.header.cell = engine.to_string();
    fixture.recording.header.scenario = scenario.into();
    fixture.without_pods();
    fixture.deliver(StepKind::Install, "install", &[]).engine_is(Phase::Settled).end();
    fixture.deliver(StepKind::Upgrade, "upgrade", &[&namespaced("v1", "ConfigMap", "new", json!({}))]);
    fixture.event(Event::Probe(Probe::Fresh(Default::default()))).engine_is(Phase::Settled).end();
    fixture.begin_with(StepKind::Assert, "assert", |start| {
        start.targets.push(ObjectKey::new("", "Service", Some("app"), "web"))
    });
    match failure {
        Some(message) => fixture.fail(message),
        None => fixture.end(),
    };
    let mut report = TrialReport::of(&fixture.finished(), Policy::default());
    report.judged.not_checked.clear();
    report
}

fn plain(report: &Report) -> String {
    without_colours(&report.text(TextOptions::default()))
}

fn without_colours(text: &str) -> String {
    text.split('\u{1b}')
        .enumerate()
        .map(|(index, piece)| if index == 0 { piece } else { piece.split_once('m').unwrap().1 })
        .collect()
}

#[test]
fn one_scenario_under_several_engines_tells_a_cause_once() {
    let failure = Some("no object matches Service/web");
    let trials = [(EngineKind::Helm, failure), (EngineKind::ArgoCd, None), (EngineKind::Flux, failure)];
    insta::assert_snapshot!(plain(&Report::new(
        trials.map(|(engine, failure)| trial(engine, "web", failure)).into(),
        Vec::new()
    )));
}

#[test]
fn many_scenarios_get_a_row_each_and_only_failures_a_story() {
    let trials =
        vec![trial(EngineKind::Helm, "good", None), trial(EngineKind::Helm, "bad\u{1b}[2J", Some("x\n::error::y"))];
    let not_run = vec![NotRun { scenario: "remote".into(), reason: "needs --network".into() }];
    insta::assert_snapshot!(plain(&Report::new(trials, not_run)));
}

#[test]
fn the_json_report_keeps_its_promised_fields() {
    let report: Value =
        serde_json::from_str(&Report::new(vec![trial(EngineKind::ArgoCd, "web", Some("gone"))], Vec::new()).json())
            .unwrap();
    let promised = json!({"version": 1, "trials": [{
        "name": "web [argocd]", "engine": "argocd", "verdict": "fail", "seconds": 0.0, "simulated": ["kubelet"],
        "findings": [{
            "check": "failed-assertion", "severity": "error", "step": "assert",
            "object": {"kind": "Service", "namespace": "app", "name": "web"},
        }],
    }]});
    assert_eq!(crate::object::missing_from(&promised, &report), []);
    let finding = &report["trials"][0]["findings"][0];
    assert_eq!(finding.get("accepted"), Some(&Value::Null));
    assert!(finding["message"].as_str().unwrap().contains("Step assert failed: gone."), "{finding}");
    for part in ["remedy", "headline", "evidence", "cause", "output", "remedies"] {
        assert!(finding.get(part).is_some(), "{part}");
    }
}

#[test]
fn a_run_without_trials_does_not_pass() {
    assert_eq!(Report::new(Vec::new(), Vec::new()).verdict(), Verdict::Inconclusive);
}

#[test]
fn a_comment_shows_the_error_that_a_change_allows_and_counts_its_entry_as_used() {
    let gated = |chart: &str, scenario, failure| TrialReport {
        gated_chart: Some(chart.into()),
        ..trial(EngineKind::Helm, scenario, failure)
    };
    let mut upgrade = gated("web", "web upgrade", Some("gone"));
    upgrade.judged.verdict = Verdict::Pass;
    upgrade.judged.findings[0].accepted = Some(crate::judge::Accepted::Allowed);
    upgrade.judged.findings[0].reason = Some("it has moved".into());
    let mut fresh = gated("web", "web fresh install", None);
    fresh.judged.unused = vec!["failed-assertion".into(), "drift".into()];
    let report = Report::new(vec![upgrade, fresh, gated("db", "db upgrade", None)], Vec::new());
    let page = report.markdown(TextOptions::default());
    assert!(page.contains("it has moved") && page.contains("Read the error below that `allow` accepts."), "{page}");
    let unused = Vec::from_iter(page.lines().filter(|line| line.contains("Unused")));
    assert!(matches!(unused[..], [only] if only.ends_with("drift")), "{page}");
    assert!(plain(&report).contains("it has moved"));
}
