//! `version-mismatch` on small hand-built histories.

use serde_json::json;

use super::CHECK;
use crate::{
    checks::{
        Finding, Judgement,
        Severity::Error,
        shared::samples::{assert_one, web},
    },
    history::fixture::{Fixture, template},
    recording::{
        ChartInfo, Event, Origin, StepKind,
        probe::{Probe, Twin},
    },
};

/// Chart version 0.3.0 with app version 1.3.2, delivered twice.
fn judged(tag: &str, image: Option<&str>) -> Judgement {
    let name = "app".into();
    let version = "0.3.0".into();
    let app_version = Some("v1.3.2".into());
    let chart = ChartInfo { name, version, app_version, tag: Some(tag.into()), ..ChartInfo::default() };
    let mut fixture = Fixture::helm();
    for (kind, name) in [(StepKind::Install, "install"), (StepKind::Upgrade, "repeat")] {
        fixture.begin_with(kind, name, |start| start.chart = Some(chart.clone()));
        if let Some(image) = image {
            fixture.manifest(Origin::Rendered, vec![template(&web(json!({"containers": [{"image": image}]})))]);
        }
        fixture.end();
    }
    fixture.judge(&CHECK)
}

#[test]
fn a_tag_that_holds_the_previous_release_is_reported_once() {
    let findings = judged("v1.4.0", Some("example.invalid:5000/app:1.3.2@sha256:00")).findings;
    let pieces = ["Tag v1.4.0", "chart version 0.3.0, app version v1.3.2 and images tagged 1.3.2."];
    assert_one(findings, Error, "install", &pieces);
}

#[test]
fn any_one_version_that_fits_is_enough() {
    for tag in ["app-0.3.0", "k8s1.30-chart-0.3.0", "0.3.0_build.7", "v1.3.2-rc.1", "v1.3", "2.0.1", "stable", "v2"] {
        assert_eq!(judged(tag, Some("app:v2.0.1-alpine")).findings, [], "{tag}");
    }
}

#[test]
fn numbers_are_compared_whole() {
    assert_one(judged("v1.3.20", Some("app")).findings, Error, "install", &["v1.3.20"]);
}

#[test]
fn without_a_manifest_the_images_are_unknown() {
    let judged = judged("v1.4.0", None);
    assert_eq!((judged.findings.len(), judged.unknown.len()), (0, 1));
}

/// The findings of an install whose chart has these differences from its `sameAs` copy.
fn comparing(differences: Vec<(String, String)>) -> Vec<Finding> {
    let chart = ChartInfo { reference: "oci://host/app@1.0.0".into(), ..ChartInfo::default() };
    let twin = Twin { reference: "git+.#app@v1.0.0".into(), differences };
    let mut fixture = Fixture::helm();
    fixture.begin_with(StepKind::Install, "install", |start| start.chart = Some(chart));
    fixture.event(Event::Probe(Probe::Twin(twin))).end().findings(&CHECK)
}

#[test]
fn only_copies_that_differ_are_reported() {
    assert_eq!(comparing(Vec::new()), []);
    let found = comparing(vec![("values.yaml".into(), "differs at image.tag".into())]);
    assert_one(found, Error, "install", &["@1.0.0 and git+.#app@v1.0.0", "values.yaml differs at"]);
}
