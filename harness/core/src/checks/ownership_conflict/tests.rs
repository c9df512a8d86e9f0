//! `ownership-conflict` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

use serde_json::Value;

fn sized(replicas: u64) -> Value {
    deployment(json!({"replicas": replicas}))
}

/// An install of one replica that `rival` scales up, and an upgrade, not yet ended, that scales down again.
fn reset_after(other_writer: Actor) -> Fixture {
    let target = json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}});
    let autoscaler = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "web", target);
    let mut fixture = Fixture::helm();
    fixture
        .deliver(StepKind::Install, "install", &[&sized(1), &autoscaler])
        .write(other_writer, "hpa", &sized(3))
        .end();
    fixture.deliver(StepKind::Upgrade, "upgrade", &[&sized(1), &autoscaler]);
    fixture
}

#[test]
fn a_fight_names_both_writers_and_the_field() {
    let findings = reset_after(Actor::Kubernetes).write(Actor::Kubernetes, "hpa", &sized(3)).end().findings(&CHECK);
    let pieces = ["Helm and HorizontalPodAutoscaler/web (hpa)", "spec.replicas", "sets it to 1", "writer to 3"];
    assert_one(findings, Severity::Error, "upgrade", &pieces);
}

#[test]
fn one_reset_that_stands_and_the_users_own_edits_are_no_fight() {
    assert_eq!(reset_after(Actor::Kubernetes).end().findings(&CHECK), []);
    assert_eq!(reset_after(Actor::User).write(Actor::User, "kubectl", &sized(3)).end().findings(&CHECK), []);
}

#[test]
fn a_field_that_the_chart_leaves_out_and_aggregated_rules_are_the_controllers() {
    let role = |rules| {
        clusterwide("rbac.authorization.k8s.io/v1", "ClusterRole", "a", json!({"aggregationRule": {}, "rules": rules}))
    };
    for (declared, live) in [(deployment(json!({})), sized(3)), (role(json!([])), role(json!([{"verbs": ["get"]}])))] {
        let mut fixture = Fixture::helm();
        for (kind, name) in [(StepKind::Install, "install"), (StepKind::Upgrade, "upgrade")] {
            fixture.deliver(kind, name, &[&declared]).write(Actor::Kubernetes, "controller", &live).end();
        }
        assert_eq!(fixture.findings(&CHECK), []);
    }
}

#[test]
fn the_simulated_ca_injector_is_no_rival() {
    let trusting =
        |bundle: &str| with(&webhook(), json!({"webhooks": [{"name": "a", "clientConfig": {"caBundle": bundle}}]}));
    for (client, findings) in [("driftsim-ca-injector", 0), ("cainjector", 1)] {
        let mut fixture = Fixture::helm();
        for (kind, name) in [(StepKind::Install, "install"), (StepKind::Upgrade, "upgrade")] {
            fixture.deliver(kind, name, &[&trusting("Cg==")]).write(Actor::Kubernetes, client, &trusting("ca")).end();
        }
        assert_eq!(fixture.findings(&CHECK).len(), findings);
    }
}

#[test]
fn without_a_record_of_another_writer_nobody_is_accused() {
    let findings = reset_after(Actor::Engine).write(Actor::Engine, "helm", &sized(3)).end().findings(&CHECK);
    assert_eq!(findings, []);
}

/// A history in which a second release, `other`, declares the first one's ConfigMap with this label.
fn taken_over(label: &str) -> Fixture {
    let labelled = |release: &str| with(&config_map("a"), json!({"metadata": {"labels": {"release": release}}}));
    let mut fixture = Fixture::new(EngineKind::Flux);
    fixture.recording.header.units.insert("other".into(), RELEASE.into());
    fixture
        .install(&[&labelled("app")])
        .begin_with(StepKind::Install, "other", |start| start.unit = Some("other".into()));
    let objects = vec![template(&labelled(label))];
    fixture.event(Event::Manifest(Manifest { unit: "other".into(), origin: Origin::Rendered, objects }));
    fixture.write(Actor::Engine, "helm", &labelled(label)).end();
    fixture
}

#[test]
fn two_releases_conflict_unless_they_agree_or_one_lets_go() {
    let pieces = ["app and other", "metadata.labels.release"];
    assert_one(taken_over("other").findings(&CHECK), Severity::Error, "other", &pieces);
    assert_eq!(taken_over("app").findings(&CHECK), []);
    assert_eq!(taken_over("other").deliver(StepKind::Upgrade, "upgrade", &[]).end().findings(&CHECK), []);
}

#[test]
fn two_sources_conflict_once_their_copies_differ() {
    for (second, severity) in [(crd(), Severity::Warning), (converting_crd(), Severity::Error)] {
        let objects =
            vec![template(&crd()), Declared { template: "crds/templates/a.yaml".into(), ..template(&second) }];
        let mut fixture = Fixture::new(EngineKind::ArgoCd);
        fixture.begin(StepKind::Install, "install").manifest(Origin::Rendered, objects).end();
        assert_one(fixture.findings(&CHECK), severity, "install", &["crds/templates/a.yaml"]);
    }
}
