//! `stale-crd` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Judgement,
        Severity::{Error, Note, Warning},
        shared::samples::{annotated, assert_one, crd_with, version, with},
    },
    history::fixture::{Fixture, clusterwide, namespaced, template},
    recording::{Actor, Declared, Origin, Role, StepKind},
};

fn old() -> Value {
    crd_with(json!({"size": {"type": "integer"}}))
}

fn wider() -> Value {
    crd_with(json!({"size": {"type": "integer"}, "description": {"type": "string"}}))
}

/// Two upgrades that ship `crd` in crds/, beside `others`, and write nothing.
fn ship(fixture: &mut Fixture, crd: &Value, others: &[&Value]) -> Judgement {
    let mut objects = vec![Declared { role: Role::CrdFolder, ..template(crd) }];
    objects.extend(others.iter().map(|object| template(object)));
    for name in ["upgrade", "upgrade-2"] {
        fixture.begin(StepKind::Upgrade, name).manifest(Origin::Rendered, objects.clone()).end();
    }
    fixture.judge(&CHECK)
}

fn shipped(crd: &Value) -> Judgement {
    ship(Fixture::helm().install(&[&old()]), crd, &[])
}

#[test]
fn what_the_live_crd_lacks_or_keeps_is_named_once() {
    let bounded = crd_with(json!({"size": {"type": "integer", "minimum": 0}}));
    let moved = with(&old(), json!({"spec": {"versions": [version("v2", json!({}))]}}));
    for (crd, piece) in [
        (wider(), "lacks spec.description in v1"),
        (bounded, "differs in `minimum` of spec.size in v1"),
        (moved, "lacks version v2; it still has version v1"),
    ] {
        assert_one(shipped(&crd).findings, Error, "upgrade", &[piece, "`crds/`, which Helm did not apply"]);
    }
}

#[test]
fn a_crd_that_was_never_created_is_an_error() {
    assert_one(ship(Fixture::helm().install(&[]), &old(), &[]).findings, Error, "upgrade", &["not in the cluster"]);
}

#[test]
fn descriptions_and_metadata_are_a_note() {
    let described = crd_with(json!({"size": {"type": "integer", "description": "How big."}}));
    assert_one(shipped(&described).findings, Note, "upgrade", &["descriptions"]);
    assert_one(shipped(&annotated(&old(), "generator", "2")).findings, Note, "upgrade", &["annotations"]);
}

#[test]
fn another_default_or_format_loses_no_field() {
    let crd = crd_with(json!({"size": {"type": "integer", "format": "int32", "default": 2}}));
    assert_one(shipped(&crd).findings, Warning, "upgrade", &["`default` of spec.size"]);
}

#[test]
fn what_the_server_fills_in_or_drops_is_no_difference() {
    let defaults =
        json!({"names": {"singular": "gadget", "listKind": "GadgetList"}, "conversion": {"strategy": "None"}});
    let live = with(&old(), json!({"spec": defaults}));
    let verbose = crd_with(json!({"size": {"type": "integer", "nullable": false, "required": [], "x-order": 1}}));
    let verbose = with(&verbose, json!({"spec": {"preserveUnknownFields": false}}));
    assert_eq!(ship(Fixture::helm().install(&[&live]), &verbose, &[]).findings, []);
}

#[test]
fn the_users_own_edit_is_no_fault() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&old()]).begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", &wider()).end();
    assert_eq!(ship(&mut fixture, &old(), &[]).findings, []);
}

#[test]
fn a_job_that_could_apply_the_crd_and_did_not_run_leaves_it_unchecked() {
    let judged = |verbs: Value| {
        let rbac = "rbac.authorization.k8s.io/v1";
        let rules = json!({"rules": [{"resources": ["customresourcedefinitions"], "verbs": verbs}]});
        let grant = json!({"roleRef": {"name": "crds"}, "subjects": [{"name": "default"}]});
        let role = clusterwide(rbac, "ClusterRole", "crds", rules);
        let binding = clusterwide(rbac, "ClusterRoleBinding", "crds", grant);
        let job = annotated(&namespaced("batch/v1", "Job", "crds", json!({})), "helm.sh/hook", "pre-upgrade");
        ship(Fixture::helm().without_pods().install(&[&old()]), &wider(), &[&role, &binding, &job])
    };
    let applies = judged(json!(["create", "patch"]));
    assert_eq!(applies.findings, []);
    assert!(applies.not_checked[0].contains("Job/crds"));
    assert_one(judged(json!(["patch"])).findings, Error, "upgrade", &["lacks"]);
}
