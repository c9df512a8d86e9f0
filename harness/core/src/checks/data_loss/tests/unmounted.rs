//! `data-loss` for workloads that come back without their data.

use serde_json::{Value, json};

use crate::{
    checks::{
        CheckId, Finding,
        Severity::{Error, Warning},
        data_loss::CHECK,
        shared::samples::{assert_one, hook, service_for, with},
    },
    history::fixture::{Fixture, key, namespaced},
    recording::{Actor, StepKind},
};

fn claim(name: &str) -> Value {
    namespaced("v1", "PersistentVolumeClaim", name, json!({}))
}

/// A workload whose pods have the label `app: NAME`, and mount the volume `data`.
fn workload(kind: &str, name: &str, volume: Value) -> Value {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let container = json!({"name": "main", "image": "example.test/store:1", "volumeMounts": mounts});
    let spec = json!({"containers": [container], "volumes": [with(&volume, json!({"name": "data"}))]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    namespaced(if kind == "Job" { "batch/v1" } else { "apps/v1" }, kind, name, json!({"spec": {"template": template}}))
}

fn on_claim(name: &str, claim: &str) -> Value {
    workload("Deployment", name, json!({"persistentVolumeClaim": {"claimName": claim}}))
}

/// A StatefulSet that mounts its claim template `volume` at /data.
fn set(name: &str, volume: &str) -> Value {
    let templates = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": volume}}]}});
    let set = with(&workload("StatefulSet", name, json!({})), templates);
    container(&set, json!({"volumeMounts": [{"name": volume, "mountPath": "/data"}]}))
}

/// The workload with `changes` merged over its first container.
fn container(workload: &Value, changes: Value) -> Value {
    let mut workload = workload.clone();
    let own = &mut workload["spec"]["template"]["spec"]["containers"][0];
    *own = with(own, changes);
    workload
}

/// An install beside claims that no chart declares, and an upgrade that prunes.
fn upgraded(old: &[&Value], new: &[&Value]) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", old);
    for name in ["data-db-0", "data-db-1", "old", "other"] {
        fixture.write(Actor::Kubernetes, "controller", &claim(name));
    }
    fixture.end().upgrading(new);
    for gone in old.iter().filter(|one| !new.iter().any(|other| key(other) == key(one))) {
        fixture.delete(Actor::Engine, "helm", gone);
    }
    fixture.end();
    fixture
}

fn findings(old: &[&Value], new: &[&Value]) -> Vec<Finding> {
    upgraded(old, new).repeating().end().findings(&CHECK)
}

#[test]
fn a_renamed_statefulset_is_one_error_that_covers_its_leftover_claims_and_the_way_back() {
    let old = set("db", "data");
    let new = set("store", "data");
    let mut fixture = upgraded(&[&old], &[&new]);
    fixture.begin(StepKind::Wait, "wait").write(Actor::Kubernetes, "controller", &claim("data-store-0")).end();
    fixture.deliver(StepKind::Rollback, "rollback", &[&old]).end();
    let pieces = ["PersistentVolumeClaim/data-db-0 and", "StatefulSet/store, which takes its place", "data-store-0"];
    let finding = assert_one(fixture.findings(&CHECK), Error, "upgrade", &pieces);
    assert!(finding.remedy.unwrap().starts_with("Keep the old claim: it may hold the only copy"));
    let leaks = fixture.findings(CheckId::LeakedObject.check());
    let on_claims: Vec<_> = leaks.iter().filter(|leak| leak.object.kind == "PersistentVolumeClaim").collect();
    assert_eq!(on_claims.len(), 2);
    assert!(on_claims.iter().all(|leak| leak.causes.is_subset(&finding.causes)));
}

#[test]
fn other_claims_or_none_are_an_error() {
    let db = set("db", "data");
    let web = on_claim("web", "old");
    let unmounted = json!({"volumeMounts": []});
    let unlike = container(&set("store", "data"), json!({"name": "store", "image": "other"}));
    for (old, new, piece) in [
        (&db, set("db", "files"), "it has PersistentVolumeClaim/files-db-0 there"),
        (&db, with(&db, json!({"spec": {"ordinals": {"start": 5}}})), "data-db-5"),
        (&db, container(&set("store", "data"), json!({"name": "store", "image": "mirror.test/a/store:2"})), "store"),
        (&db, workload("Deployment", "db", json!({"emptyDir": {}})), "Deployment/db, which takes its place"),
        (&db, container(&set("store", "data"), unmounted.clone()), "has no volume there"),
        (&container(&db, unmounted.clone()), container(&set("store", "data"), unmounted.clone()), "its data on"),
        (&web, on_claim("web", "other"), "it has PersistentVolumeClaim/other there"),
        (&web, workload("Deployment", "web", json!({"emptyDir": {}})), "a volume of type emptyDir"),
        (&web, container(&web, unmounted), "has no volume there"),
    ] {
        assert_one(findings(&[old], &[&new]), Error, "upgrade", &[piece, "starts without its data"]);
    }
    let behind_service = with(&unlike, json!({"spec": {"template": {"metadata": {"labels": {"app": "db"}}}}}));
    assert_one(findings(&[&db, &service_for("db")], &[&behind_service]), Error, "upgrade", &["StatefulSet/store"]);
    assert_eq!(findings(&[&db], &[&unlike]), [], "nothing says that it is the same workload");
}

#[test]
fn data_that_may_still_arrive_is_a_warning() {
    let old = on_claim("web", "old");
    let new = on_claim("web", "new");
    let job = hook(&workload("Job", "copy", json!({"persistentVolumeClaim": {"claimName": "old"}})));
    let restored = with(&claim("new"), json!({"spec": {"dataSource": {"kind": "VolumeSnapshot", "name": "old"}}}));
    let deeper = container(&old, json!({"volumeMounts": [{"name": "data", "mountPath": "/data/", "subPath": "v2"}]}));
    for (new, piece) in [
        (vec![&new, &claim("new"), &job], "Job/copy mounts the old claim too"),
        (vec![&new, &restored], "a source of its own"),
        (vec![&deeper], "the subPath v2 of the volume there, instead of the root"),
        (vec![&workload("Deployment", "web", json!({"nfs": {}}))], "type nfs"),
    ] {
        assert_one(findings(&[&old], &new), Warning, "upgrade", &[piece]);
    }
}

#[test]
fn a_workload_that_shrinks_goes_or_keeps_its_claims_loses_nothing() {
    let db = set("db", "data");
    let web = on_claim("web", "old");
    let moved = container(&web, json!({"volumeMounts": [{"name": "data", "mountPath": "/srv"}]}));
    let stateless = container(&web, json!({"volumeMounts": []}));
    let reader = container(&web, json!({"volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": true}]}));
    let clone = with(&claim("new"), json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}}}));
    let renamed = on_claim("site", "old");
    let worker = on_claim("worker", "old");
    for (case, old, new) in [
        ("scaled down", vec![&db], vec![&with(&db, json!({"spec": {"replicas": 0}}))]),
        ("removed", vec![&db, &web], vec![&web]),
        ("removed beside a new one", vec![&db], vec![&stateless]),
        ("renamed on its claim", vec![&web], vec![&renamed]),
        ("another kind on its claim", vec![&db], vec![&on_claim("db", "data-db-0")]),
        ("mounted elsewhere", vec![&web], vec![&moved]),
        ("handed over", vec![&web], vec![&stateless, &worker]),
        ("no longer shared", vec![&web, &worker], vec![&stateless, &worker]),
        ("only read", vec![&reader], vec![&on_claim("web", "other")]),
        ("cloned", vec![&web], vec![&on_claim("web", "new"), &clone]),
        ("a broken reference", vec![&web], vec![&on_claim("web", "misspelt")]),
    ] {
        assert_eq!(findings(&old, &new), [], "{case}");
    }
}

#[test]
fn a_claim_that_is_deleted_too_is_one_finding() {
    let found = findings(&[&on_claim("web", "a"), &claim("a")], &[&on_claim("web", "b"), &claim("b")]);
    assert_one(found, Error, "upgrade", &["Helm deleted PersistentVolumeClaim/a"]);
}

#[test]
fn the_loss_is_seen_after_the_user_has_deleted_the_old_statefulset() {
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&set("db", "data")]);
    fixture.write(Actor::Kubernetes, "controller", &claim("data-db-0")).end();
    fixture.begin(StepKind::Delete, "orphan").delete(Actor::User, "kubectl", &set("db", "data")).end();
    assert_one(fixture.upgrading(&[&set("db", "files")]).end().findings(&CHECK), Error, "upgrade", &["files-db-0"]);
}
