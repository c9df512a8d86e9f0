//! `version-mismatch` on small hand-built histories.

use serde_json::json;

use super::CHECK;
use crate::{
    checks::{
        Finding, Judgement,
        Severity::{Error, Warning},
        shared::samples::{assert_one, web},
    },
    history::fixture::{Fixture, key, template},
    recording::{
        ChartInfo, Event, Origin, StepKind,
        probe::{Probe, ShapingValue, Twin, ValueEffects},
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

/// An open step of this kind, which replaces one image with another.
fn replacing(kind: StepKind, old: &str, new: &str) -> Fixture {
    let version = |image: &str| web(json!({"containers": [{"name": "main", "image": image}]}));
    let mut fixture = Fixture::helm();
    fixture.install(&[&version(old)]).deliver(kind, "upgrade", &[&version(new)]);
    fixture
}

fn replaced(old: &str, new: &str) -> Vec<Finding> {
    replacing(StepKind::Upgrade, old, new).end().findings(&CHECK)
}

#[test]
fn only_a_lower_version_of_the_same_image_in_the_same_scheme_is_a_downgrade() {
    for (old, new) in [
        ("4.10.2", "4.8.7"),
        ("7.2.0-debian-11-r3", "7.0.12-debian-11-r34"),
        ("v16", "15.4"),
        ("1.2.0", "1.2.0-rc.1"),
        ("20240201", "20240131"),
        ("alpine-3.20", "alpine-3.9"),
    ] {
        let pieces = [&*format!("goes from {old} down to {new}")];
        assert_one(replaced(&format!("a/web:{old}"), &format!("b/web:{new}")), Warning, "upgrade", &pieces);
    }
    for (old, new) in [
        ("web:4.8.7", "web:4.10.2"),
        ("web:1.2.3", "web:1.2"),
        ("web:1.2.0-rc.2", "web:1.2.0"),
        ("web:1.2.0-r9", "web:1.2.0-r1"),
        ("web:2023.10.1", "web:3.0.0"),
        ("web:9876543", "web:1234567"),
        ("web:9f3c2ab", "web:1a2b3c4"),
        ("web:latest", "web:1.0"),
        ("redis:7.2", "valkey:1.0"),
    ] {
        assert_eq!(replaced(old, new), [], "{old} to {new}");
    }
    assert_eq!(replacing(StepKind::Rollback, "web:2.0", "web:1.0").end().findings(&CHECK), []);
}

#[test]
fn a_new_tag_under_the_old_digest_is_reported_unless_it_names_the_same_version() {
    assert_one(replaced("web:2.0.0@sha256:0a", "web:2.0.6@sha256:0a"), Warning, "upgrade", &["from 2.0.0 to 2.0.6"]);
    for new in [
        "web:2.0.6@sha256:0b",
        "web:v2.0.0@sha256:0a",
        "web:2.0@sha256:0a",
        "web@sha256:0a",
        "mirror/web:2.0.0@sha256:0a",
    ] {
        assert_eq!(replaced("web:2.0.0@sha256:0a", new), [], "{new}");
    }
}

#[test]
fn a_registry_in_front_of_a_whole_name_is_reported_unless_the_user_puts_it_there() {
    let findings = |is_new: bool| {
        let shaped = vec![(key(&web(json!({}))), "spec.template.spec.containers[name=main].image".parse().unwrap())];
        let images = vec![ShapingValue { path: "image.repository".parse().unwrap(), is_new, shaped }];
        let mut fixture = replacing(StepKind::Upgrade, "mirror.test/web:1", "quay.test/mirror.test/web:1");
        fixture.probe(Probe::Values(ValueEffects { images, ..Default::default() })).end().findings(&CHECK)
    };
    assert_one(
        findings(false),
        Warning,
        "upgrade",
        &["`image.repository` names the registry mirror.test too", "puts quay.test"],
    );
    assert_eq!(findings(true), []);
}
