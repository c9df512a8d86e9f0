//! `upgrade-residue` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::{Error, Warning},
        shared::samples::{annotated, assert_one, config_map, deployment, with},
    },
    history::fixture::{Fixture, namespaced, template},
    recording::{
        Actor, Origin, StepKind,
        probe::{Fresh, Probe},
    },
    scenario::EngineKind,
};

/// The probe that says that a fresh cluster would store these objects.
fn admitting(objects: &[&Value]) -> Probe {
    Probe::Fresh(Fresh {
        admitted: objects.iter().map(|object| (*object).clone().into()).collect(),
        ..Fresh::default()
    })
}

/// An upgrade from `old` to `new` that leaves `live`, where the server would make `admitted` of `new` alone.
fn findings(old: &Value, new: &Value, admitted: &Value, live: &Value) -> Vec<Finding> {
    let mut fixture = Fixture::helm();
    fixture.install(&[old]).attempt(StepKind::Upgrade, "upgrade", &[new]).write(Actor::Engine, "helm", live);
    fixture.probe(admitting(&[admitted])).end().findings(&CHECK)
}

#[test]
fn a_rendered_field_that_did_not_arrive_is_an_error() {
    let old = deployment(json!({"replicas": 1}));
    let new = deployment(json!({"replicas": 2}));
    assert_one(findings(&old, &new, &new, &old), Error, "upgrade", &["spec.replicas holds 1 instead of 2"]);
}

#[test]
fn a_field_that_only_the_old_version_rendered_is_a_warning() {
    let old = deployment(json!({"account": "admin"}));
    let new = deployment(json!({}));
    assert_one(
        findings(&old, &new, &new, &old),
        Warning,
        "upgrade",
        &["spec.account holds \"admin\" instead of nothing"],
    );
}

#[test]
fn canonical_forms_dropped_zeros_and_others_fields_are_no_residue() {
    let old = deployment(json!({"replicas": 3}));
    let new = deployment(json!({"cpu": "1000m", "paused": false, "replicas": 1}));
    let admitted = deployment(json!({"cpu": "1", "replicas": 1}));
    let owners = json!([{"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
    let live = with(&admitted, json!({"metadata": {"managedFields": owners}, "spec": {"replicas": 3, "defaulted": 1}}));
    assert_eq!(findings(&old, &new, &admitted, &live), []);
}

#[test]
fn a_missing_object_is_an_error_unless_it_expired() {
    let job = namespaced("batch/v1", "Job", "seed", json!({}));
    let mut fixture = Fixture::helm();
    fixture.install(&[&job]).attempt(StepKind::Upgrade, "upgrade", &[&job, &config_map("new")]);
    fixture.delete(Actor::Kubernetes, "ttl-after-finished-controller", &job).probe(admitting(&[])).end();
    assert_one(fixture.findings(&CHECK), Error, "upgrade", &["renders ConfigMap/new, but the cluster lacks it"]);
}

#[test]
fn an_engine_that_wrote_nothing_is_one_finding() {
    let mut fixture = Fixture::helm();
    fixture.install(&[]).attempt(StepKind::Upgrade, "upgrade", &[&config_map("a"), &config_map("b")]);
    assert_one(fixture.probe(admitting(&[])).end().findings(&CHECK), Error, "upgrade", &["wrote nothing"]);
}

#[test]
fn an_object_that_only_an_install_gets_is_a_warning() {
    let fresh = Fresh { on_install: vec![template(&config_map("seed"))], ..Fresh::default() };
    let findings = Fixture::helm().install(&[]).upgrading(&[]).probe(Probe::Fresh(fresh)).end().findings(&CHECK);
    assert_one(findings, Warning, "upgrade", &["a fresh install of app 2.0.0 would have ConfigMap/seed"]);
}

#[test]
fn a_missing_probe_is_unknown_but_a_failed_step_needs_none() {
    assert_eq!(Fixture::helm().install(&[]).upgrading(&[]).end().judge(&CHECK).unknown.len(), 1);
    let failed = Fixture::helm()
        .install(&[])
        .attempt(StepKind::Upgrade, "upgrade", &[&config_map("a")])
        .fail("no")
        .judge(&CHECK);
    assert_eq!((failed.findings.len(), failed.unknown.len()), (0, 0));
}

#[test]
fn a_field_that_copies_what_the_cluster_filled_in_is_as_in_a_fresh_install() {
    let claim = |spec: Value| namespaced("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}));
    let plain = claim(json!({}));
    let bound = claim(json!({"volumeName": "pv-1"}));
    let findings = |installed: &Value, upgraded: &Value| {
        let fresh = Fresh { on_install: vec![template(&plain)], ..Fresh::default() };
        let mut fixture = Fixture::helm();
        fixture.deliver(StepKind::Install, "install", &[installed]).write(Actor::Kubernetes, "binder", &bound).end();
        fixture.upgrading(&[upgraded]).probe(Probe::Fresh(fresh)).end().findings(&CHECK)
    };
    assert_eq!(findings(&plain, &bound), []);
    assert_one(findings(&bound, &bound), Warning, "upgrade", &["differ in spec.volumeName"]);
    assert_one(findings(&plain, &claim(json!({"volumeName": "pv-2"}))), Warning, "upgrade", &["spec.volumeName"]);
}

#[test]
fn only_kustomize_controller_leaves_an_object_alone_for_its_annotation() {
    let ignored = |replicas: u64| {
        annotated(&deployment(json!({"replicas": replicas})), "kustomize.toolkit.fluxcd.io/ssa", "Ignore")
    };
    let findings = |engine| {
        let mut fixture = Fixture::new(engine);
        fixture.install(&[&ignored(1)]).begin_with(StepKind::Upgrade, "upgrade", |start| start.repository = true);
        fixture.manifest(Origin::Rendered, vec![template(&ignored(2))]);
        fixture.probe(admitting(&[&ignored(2)])).end().findings(&CHECK)
    };
    assert_eq!(findings(EngineKind::Flux), []);
    assert_one(findings(EngineKind::ArgoCd), Error, "upgrade", &["spec.replicas holds 1 instead of 2"]);
}
