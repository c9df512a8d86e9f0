//! How findings are told.

use serde_json::{Value, json};

use super::{plain, trial, without_colours};
use crate::{
    checks::{
        Severity,
        shared::samples::{crd_with, hook, with},
    },
    history::fixture::{Fixture, key, namespaced, template},
    judge::Policy,
    recording::{Actor, Declared, Origin, Phase, Role, StepKind, probe::Probe},
    report::{Report, TextOptions, TrialReport},
    scenario::EngineKind,
};

const VERBOSE: TextOptions = TextOptions { verbose: true };

fn begin(engine: EngineKind, scenario: &str) -> Fixture {
    let mut fixture = Fixture::new(engine);
    fixture.recording.header.scenario = scenario.into();
    fixture.without_pods();
    fixture
}

fn judged(fixture: &Fixture) -> TrialReport {
    let mut report = TrialReport::of(&fixture.finished(), Policy::default());
    report.judged.not_checked.clear();
    report
}

/// An upgrade that ships twelve CRDs in crds/ with the `size` given, and applies none.
fn stale_crds(engine: EngineKind, scenario: &str, size: Value) -> TrialReport {
    let crds = |size: Value| -> Vec<Value> {
        let crd = crd_with(json!({"size": size}));
        (1..=12)
            .map(|number| with(&crd, json!({"metadata": {"name": format!("kind{number:02}.example.com")}})))
            .collect()
    };
    let shipped = crds(size).iter().map(|crd| Declared { role: Role::CrdFolder, ..template(crd) }).collect();
    let mut fixture = begin(engine, scenario);
    fixture.deliver(StepKind::Install, "install", &Vec::from_iter(&crds(json!({"type": "integer"}))));
    fixture.engine_is(Phase::Settled).end();
    fixture.begin(StepKind::Upgrade, "upgrade").manifest(Origin::Rendered, shipped);
    fixture.probe(Probe::Fresh(Default::default())).engine_is(Phase::Settled).end();
    judged(&fixture)
}

/// An upgrade that is refused because it changes a Deployment's selector.
fn refused(scenario: &str, name: &str) -> TrialReport {
    let labelled = |app: &str| {
        namespaced("apps/v1", "Deployment", name, json!({"spec": {"selector": {"matchLabels": {"app": app}}}}))
    };
    let answer =
        format!("Deployment.apps \"{name}\" is invalid: spec.selector: Invalid value: `new`: field is immutable");
    let mut fixture = begin(EngineKind::Helm, scenario);
    fixture.install(&[&labelled(&scenario[..1])]).attempt(StepKind::Upgrade, "upgrade", &[&labelled("new")]);
    fixture.request(Actor::Engine, "helm", "patch", key(&labelled("new")), 422, Some(&answer)).fail(&answer);
    judged(&fixture)
}

fn gate(trials: impl IntoIterator<Item = TrialReport>) -> Report {
    let gated = |trial| TrialReport { gated_chart: Some("app".into()), ..trial };
    Report::new(trials.into_iter().map(gated).collect(), Vec::new())
}

#[test]
fn one_cause_is_one_finding_across_objects_engines_and_old_versions() {
    let cells = ["app 1.0.0 to 3.0.0", "app 2.0.0 to 3.0.0"]
        .map(|scenario| [EngineKind::Helm, EngineKind::Flux].map(|engine| (engine, scenario)));
    let stale = |(engine, scenario)| stale_crds(engine, scenario, json!({"type": "string"}));
    let report = gate(cells.concat().into_iter().map(stale));
    let text = plain(&report);
    assert_eq!(text.matches("[stale-crd]").count(), 1, "{text}");
    assert!(!text.contains("kind12") && without_colours(&report.text(VERBOSE)).contains("kind12"));
    assert_eq!(report.json().matches("\"check\": \"stale-crd\"").count(), 48);
    insta::assert_snapshot!(text);
}

#[test]
fn one_field_is_one_finding_whatever_its_old_value_but_two_objects_are_two() {
    let count = |other| plain(&gate([refused("a", "web"), refused("b", other)])).matches("[failed-step]").count();
    assert_eq!([count("web"), count("db")], [1, 2]);
}

#[test]
fn a_finding_has_its_parts_and_the_lines_of_the_manifest() {
    let report = Report::new(vec![refused("app 1.0.0 to 2.0.0", "web")], Vec::new());
    insta::assert_snapshot!("finding_as_text", plain(&report));
    insta::assert_snapshot!("finding_as_markdown", report.markdown(TextOptions::default()));
}

#[test]
fn the_readers_own_remedy_comes_first() {
    let author_is_first = |report: Report| {
        let text = plain(&report);
        text.find("If you write it").unwrap() < text.find("If you deploy it").unwrap()
    };
    assert!(author_is_first(gate([refused("a", "web")])));
    assert!(!author_is_first(Report::new(vec![refused("a", "web")], Vec::new())));
}

#[test]
fn each_kind_of_object_keeps_the_remedy_that_says_what_its_deletion_costs() {
    let kinds = ["PersistentVolumeClaim", "Service"].map(|kind| hook(&namespaced("v1", kind, "a", json!({}))));
    let mut fixture = begin(EngineKind::Helm, "app");
    fixture.install(&Vec::from_iter(&kinds)).uninstall_deleting(&[]);
    let trial = judged(&fixture);
    let text = plain(&Report::new(vec![trial.clone()], Vec::new())).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!((trial.judged.findings.len(), text.matches("[leaked-object]").count()), (2, 1), "{text}");
    for found in &trial.judged.findings {
        assert!(text.contains(found.finding.remedies.deployer.as_ref().unwrap()), "{text}");
    }
}

#[test]
fn a_warning_beside_an_error_keeps_its_evidence_and_drops_its_remedies() {
    let mut trial = refused("app", "web");
    let mut warning = trial.judged.findings[0].clone();
    warning.finding.severity = Severity::Warning;
    trial.judged.findings.push(warning);
    let report = Report::new(vec![trial], Vec::new());
    let counts = |text: String| ["Evidence:", "If you deploy it:"].map(|label| text.matches(label).count());
    assert_eq!([counts(plain(&report)), counts(report.text(VERBOSE))], [[2, 1], [2, 2]]);
}

#[test]
fn notes_are_a_count_and_give_no_advice() {
    let trial = stale_crds(EngineKind::Helm, "app 1.0.0 to 1.0.1", json!({"type": "integer", "description": "New."}));
    assert!(trial.judged.findings.iter().all(|found| found.finding.remedy.is_none()));
    let report = Report::new(vec![trial], Vec::new());
    assert!(without_colours(&report.text(VERBOSE)).contains("note [stale-crd]"));
    assert!(!report.markdown(TextOptions::default()).contains("**note"));
    insta::assert_snapshot!(plain(&report));
}

#[test]
fn a_failed_trial_is_never_called_inconclusive() {
    let mut failed = trial(EngineKind::Helm, "web", Some("gone"));
    failed.doubt("these steps were not run: uninstall".into());
    let report = Report::new(vec![failed], Vec::new());
    let options = TextOptions::default();
    for text in [plain(&report), report.markdown(options), report.html(options), report.annotations(|_, _| None)] {
        assert!(!text.contains("Inconclusive") && text.contains("Left untested"), "{text}");
    }
}

#[test]
fn code_is_marked_up_but_not_in_another_programs_words() {
    let mut report = Report::new(vec![refused("app", "web")], Vec::new());
    report.next.push("Run `driftsim fix a_b c`.".into());
    let html = report.html(TextOptions::default());
    let markdown = report.markdown(TextOptions::default());
    assert!(html.contains("Run <code>driftsim fix a_b c</code>.") && html.contains("value: `new`"), "{html}");
    assert!(markdown.contains("Run `driftsim fix a_b c`.") && markdown.contains(r"value: \`new\`"), "{markdown}");
}
