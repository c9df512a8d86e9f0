//! What holds in every format.

use serde_json::{Value, json};

use super::{plain, trial};
use crate::{
    FileLine,
    history::fixture::{Fixture, namespaced},
    judge::Policy,
    recording::{Actor, Event, StepKind},
    report::{NotRun, Report, TextOptions, TrialReport, evidence::MarkKind},
    scenario::EngineKind,
};

const HOSTILE: &str = "<script>x()</script> ]]> a|b `c` ```\n::error::d ##[group]e \u{1b}[2J\u{9b}2J %0A\u{ffff}";

fn hostile() -> Report {
    let mut own = trial(EngineKind::Helm, HOSTILE, Some(HOSTILE));
    own.description = Some(HOSTILE.into());
    own.cell = HOSTILE.into();
    own.remarks = vec![HOSTILE.into()];
    own.judged.not_checked.push(HOSTILE.into());
    let finding = &mut own.judged.findings[0].finding;
    finding.object.name = HOSTILE.into();
    finding.output = Some(HOSTILE.into());
    finding.cause = Some("Code such as `</code><script>x()</script> | ::error::d` is text too.".into());
    let mut report = Report::new(
        vec![own, trial(EngineKind::Helm, "web", None)],
        vec![NotRun { scenario: HOSTILE.into(), reason: HOSTILE.into() }],
    );
    report.remarks = vec![HOSTILE.into()];
    report.inconclusive = vec![HOSTILE.into()];
    report
}

fn markdown(report: &Report) -> String {
    report.markdown(TextOptions::default())
}

#[test]
fn a_users_text_stays_text() {
    let report = hostile();
    let markdown = markdown(&report);
    let junit = report.junit();
    let html = report.html(TextOptions::default());
    let json = report.json();
    for text in [&plain(&report), &markdown, &junit, &html, &json] {
        assert!(!text.contains(['\u{1b}', '\u{9b}']) && !text.contains("##["), "{text}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
    }
    for text in [&markdown, &junit, &html] {
        assert!(text.contains("&lt;script&gt;x()&lt;/script&gt;"), "{text}");
        assert!(!text.contains("<script") && !text.contains("]]>") && !text.contains('\u{ffff}'), "{text}");
    }
    assert!(!markdown.contains("``") && !markdown.contains(" `c`"), "{markdown}");
    let columns =
        markdown.lines().filter(|line| line.starts_with('|')).map(|row| row.replace("\\|", "").matches('|').count());
    assert_eq!(columns.collect::<Vec<_>>(), [3, 3, 3, 3]);
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["trials"][0]["scenario"], HOSTILE);
}

#[test]
fn an_annotation_is_one_command_whatever_it_says() {
    let annotations = hostile().annotations(|_, _| Some(FileLine { file: "a,b::c\n.yaml".into(), line: 7 }));
    let lines: Vec<&str> = annotations.lines().collect();
    assert_eq!(lines.len(), 2, "{annotations}");
    let (properties, message) = lines[1].strip_prefix("::error ").unwrap().split_once("::").unwrap();
    let keys: Vec<_> = properties.split(',').map(|property| property.split_once('=').unwrap().0).collect();
    assert_eq!(keys, ["file", "line", "title"]);
    assert!(message.contains("%250A") && !annotations.contains("##[") && !annotations.contains('\u{1b}'), "{message}");
}

#[test]
fn what_is_inconclusive_is_never_green() {
    let mut doubted = trial(EngineKind::Helm, "web", None);
    doubted.doubt("etcd died".into());
    let doubted = Report::new(vec![doubted], Vec::new());
    assert!(!markdown(&doubted).contains("| ✅") && !doubted.html(TextOptions::default()).contains(" pass\""));
    let mut incomplete = Report::new(vec![trial(EngineKind::Helm, "web", None)], Vec::new());
    incomplete.inconclusive.push("etcd died".into());
    for report in [doubted, incomplete] {
        assert!(plain(&report).starts_with("inconclusive: "));
        assert!(markdown(&report).starts_with("## ⚠️ driftsim: inconclusive"));
        assert!(report.junit().contains("<error message=\"etcd died\" type=\"inconclusive\">"), "{}", report.junit());
        assert!(report.html(TextOptions::default()).contains("<h1>driftsim <span class=\"badge inconclusive\">"));
        assert!(report.annotations(|_, _| None).starts_with("::error title=Inconclusive::"));
    }
    assert!(Report::new(Vec::new(), Vec::new()).junit().contains("errors=\"1\""));
}

#[test]
fn every_format_ends_with_what_was_simulated_and_not_checked() {
    let report = Report::new(vec![trial(EngineKind::Helm, "web", Some("gone"))], Vec::new());
    for text in [plain(&report), markdown(&report), report.junit(), report.html(TextOptions::default())] {
        let ending = &text[text.rfind("Simulated").unwrap()..];
        assert!(ending.len() < 300 && ending.contains("kubelet") && ending.contains("Not checked"), "{ending}");
    }
}

#[test]
fn markdown_has_a_row_for_each_scenario_and_a_column_for_each_engine() {
    let cell =
        |engine, scenario, cell: &str, failure| TrialReport { cell: cell.into(), ..trial(engine, scenario, failure) };
    let trials = vec![
        cell(EngineKind::Helm, "good", "helm-3", None),
        cell(EngineKind::Helm, "good", "helm-4", None),
        cell(EngineKind::Helm, "mixed", "helm-3,k8s-1.30", Some("no object matches Service/web")),
        cell(EngineKind::Helm, "mixed", "helm-4,k8s-1.30", None),
        cell(EngineKind::Flux, "mixed", "flux", None),
    ];
    insta::assert_snapshot!(markdown(&Report::new(trials, Vec::new())));
}

#[test]
fn markdown_fits_a_comment_and_says_what_it_cut() {
    let long = "<ü|>".repeat(2_000);
    for (count, name, message) in [(170, "web", "gone"), (3_000, "web", "gone"), (60, &*long, &*long)] {
        let mut one = trial(EngineKind::Helm, "web", Some(message));
        one.judged.not_checked.push(message.into());
        let trials = (0..count).map(|number| TrialReport { scenario: format!("{number}-{name}"), ..one.clone() });
        let text = markdown(&Report::new(trials.collect(), Vec::new()));
        assert!(text.len() <= 65_536, "{count}: {}", text.len());
        assert!(text.contains("### Matrix") && text.contains("`failed-assertion`") && text.contains("### Not checked"));
        let shown = text.matches("**error `failed-assertion`**").count();
        assert_eq!(text.contains(&format!("{} failures", count - shown)), count != 170, "{count}");
        assert_eq!(text.contains("Cut to fit"), count != 170);
    }
}

#[test]
fn the_timeline_shows_a_recreate_and_a_loop_with_their_fields() {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let noisy = |value: u32| namespaced("v1", "ConfigMap", "noisy", json!({"data": {"nonce": value.to_string()}}));
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.install(&[&claim, &noisy(0)]).deliver(StepKind::Upgrade, "upgrade", &[&claim, &noisy(0)]);
    fixture.delete(Actor::Engine, "argocd", &claim).write(Actor::Engine, "argocd", &claim);
    for number in 1..=3 {
        fixture.event(Event::Round { number, new_commit: false }).write(Actor::Engine, "argocd", &noisy(number));
    }
    let own = TrialReport::illustrated(&fixture.end().finished(), Policy::default());
    let lanes = &own.evidence.as_ref().unwrap().timeline.lanes;
    let events = |label: &str| {
        let lane = lanes.iter().find(|lane| lane.label == label).unwrap();
        assert!(lane.marks.is_sorted_by(|a, b| a.column < b.column));
        lane.marks.iter().map(|mark| mark.kind).collect::<Vec<_>>()
    };
    assert_eq!(events("PersistentVolumeClaim/data"), [MarkKind::Created, MarkKind::Deleted, MarkKind::Recreated]);
    assert_eq!(events("ConfigMap/noisy"), [MarkKind::Created, MarkKind::Changed, MarkKind::Changed, MarkKind::Changed]);
    let html = Report::new(vec![own], Vec::new()).html(TextOptions::default());
    for shown in [">recreated</text>", "changes again ×3", "<td>metadata.uid</td>"] {
        assert!(html.contains(shown), "{shown}");
    }
}
