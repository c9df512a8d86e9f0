//! `data-loss` on small hand-built histories.

mod files;
mod swapped;
mod unmounted;

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::{Error, Warning},
        shared::samples::{assert_one, config_map, crd, crd_with, kept, running, users_gadget, web, webhook, with},
    },
    history::fixture::{Fixture, clusterwide, key, namespaced, template},
    object::FieldPath,
    recording::{
        Actor, Declared, Origin, StepKind,
        probe::{Probe, SecretOrigins},
    },
};

fn claim(name: &str) -> Value {
    namespaced("v1", "PersistentVolumeClaim", name, json!({}))
}

fn secret(digest: &str) -> Value {
    namespaced("v1", "Secret", "auth", json!({"data": {"value": format!("<secret:{digest}>")}}))
}

fn value() -> FieldPath {
    FieldPath::of(&["data", "value"])
}

/// An open upgrade in which the Secret's generated value changes.
fn regenerating(installed: &[&Value], new: &Value) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(installed).begin(StepKind::Upgrade, "upgrade");
    fixture.manifest(Origin::Rendered, vec![Declared { unstable: vec![value()], ..template(new) }]);
    fixture.write(Actor::Engine, "helm", new);
    fixture
}

#[test]
fn a_renamed_claim_is_lost_but_an_uninstalled_one_is_not() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&claim("old")]).upgrading(&[&claim("new")]).delete(Actor::Engine, "helm", &claim("old")).end();
    let pieces =
        ["Helm deleted PersistentVolumeClaim/old", "no longer renders it", "PersistentVolumeClaim/new starts empty"];
    assert_one(fixture.uninstall_deleting(&[&claim("new")]).findings(&CHECK), Error, "upgrade", &pieces);
}

#[test]
fn a_rollback_that_removes_the_upgrades_claim_is_a_warning() {
    let mut fixture = Fixture::helm();
    fixture.install(&[]).upgrading(&[&claim("new")]).end().deliver(StepKind::Rollback, "rollback", &[]);
    assert_one(fixture.delete(Actor::Engine, "helm", &claim("new")).end().findings(&CHECK), Warning, "rollback", &[]);
}

#[test]
fn a_crd_and_its_objects_are_one_finding_and_on_uninstall_a_warning() {
    let mine = users_gadget(json!({}));
    for (kind, severity) in [(StepKind::Upgrade, Error), (StepKind::Uninstall, Warning)] {
        let mut fixture = Fixture::helm();
        fixture.install(&[&crd()]).user_makes(&mine).begin(kind, "step").delete(Actor::Engine, "helm", &crd());
        let finding = assert_one(fixture.vanish(&mine).end().findings(&CHECK), severity, "step", &["Gadget/mine"]);
        assert_eq!(finding.object, key(&crd()));
    }
}

#[test]
fn a_namespace_takes_the_users_objects_with_it_unless_the_user_deletes_it() {
    let namespace = clusterwide("v1", "Namespace", "app", json!({}));
    let notes = config_map("notes");
    let findings = |kind, actor| {
        let mut fixture = Fixture::helm();
        fixture.install(&[&namespace]).begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", &notes).end();
        fixture.begin(kind, "step").delete(actor, "", &namespace).vanish(&notes).end().findings(&CHECK)
    };
    assert_one(findings(StepKind::Upgrade, Actor::Engine), Error, "step", &["Namespace/app", "took ConfigMap/notes"]);
    assert_one(findings(StepKind::Uninstall, Actor::Engine), Warning, "step", &["took ConfigMap/notes"]);
    assert_eq!(findings(StepKind::Delete, Actor::User), []);
}

#[test]
fn an_uninstall_that_takes_a_claim_with_its_namespace_is_a_warning_if_the_claim_was_to_stay() {
    let namespace = clusterwide("v1", "Namespace", "app", json!({}));
    let data = claim("data");
    let findings = |declared: &[&Value]| {
        let mut fixture = Fixture::helm();
        fixture.deliver(StepKind::Install, "install", &[&[&namespace], declared].concat());
        if declared.is_empty() {
            fixture.write(Actor::Kubernetes, "statefulset-controller", &data);
        }
        fixture.end().begin(StepKind::Uninstall, "uninstall").delete(Actor::Engine, "helm", &namespace);
        fixture.vanish(&data).end().findings(&CHECK)
    };
    assert_one(findings(&[]), Warning, "uninstall", &["took PersistentVolumeClaim/data"]);
    assert_one(findings(&[&kept(&data)]), Warning, "uninstall", &["took PersistentVolumeClaim/data"]);
    assert_eq!(findings(&[&data]), []);
}

#[test]
fn a_crd_without_objects_is_a_warning_only_when_an_upgrade_deletes_it() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&crd()]).upgrading(&[]).delete(Actor::Engine, "helm", &crd()).end();
    assert_one(fixture.findings(&CHECK), Warning, "upgrade", &["no longer renders it", "Every object of its kind"]);
    assert_eq!(Fixture::helm().install(&[&crd()]).uninstall_deleting(&[&crd()]).findings(&CHECK), []);
    let mut fixture = Fixture::helm();
    fixture.install(&[]).upgrading(&[&crd()]).end().deliver(StepKind::Rollback, "rollback", &[]);
    assert_eq!(fixture.delete(Actor::Engine, "helm", &crd()).end().findings(&CHECK), []);
}

/// The findings when a schema with `zone` gives way to one without.
fn pruning(zone: Value, probed: bool) -> Vec<Finding> {
    let mut fixture = Fixture::helm();
    fixture.install(&[&crd_with(json!({"zone": zone}))]).user_makes(&users_gadget(json!({"zone": "a"})));
    fixture.upgrading(&[&crd_with(json!({}))]);
    if probed {
        fixture.reads(&users_gadget(json!({})), &[], "");
    }
    fixture.end().findings(&CHECK)
}

#[test]
fn a_pruned_field_is_lost_unless_it_was_a_default_or_nobody_looked() {
    assert_one(pruning(json!({}), true), Error, "upgrade", &["spec.zone", "Gadget/mine"]);
    assert_eq!(pruning(json!({"default": "a"}), true), []);
    assert_eq!(pruning(json!({}), false), []);
}

#[test]
fn a_regenerated_password_is_reported_once() {
    let mut fixture = regenerating(&[&secret("text:1")], &secret("text:2"));
    fixture.end().repeating().write(Actor::Engine, "helm", &secret("text:3")).end();
    assert_one(fixture.findings(&CHECK), Error, "upgrade", &["Helm regenerated data.value of Secret/auth"]);
}

#[test]
fn a_given_value_and_a_salted_hash_may_change() {
    assert_eq!(
        Fixture::helm().install(&[&secret("text:1")]).upgrading(&[&secret("text:2")]).end().findings(&CHECK),
        []
    );
    let origins = SecretOrigins { harmless: vec![(key(&secret("")), value())], ..SecretOrigins::default() };
    assert_eq!(
        regenerating(&[&secret("text:1")], &secret("text:2")).probe(Probe::Secrets(origins)).end().findings(&CHECK),
        []
    );
}

#[test]
fn a_looked_up_password_is_lost_with_its_secret_unless_it_moves() {
    let findings = |digest| {
        let origins = SecretOrigins { looked_up: vec![(key(&secret("")), value())], ..SecretOrigins::default() };
        let renamed = with(&secret(digest), json!({"metadata": {"name": "other"}}));
        let mut fixture = Fixture::helm();
        fixture.deliver(StepKind::Install, "install", &[&secret("text:1")]).probe(Probe::Secrets(origins)).end();
        fixture.upgrading(&[&renamed]).delete(Actor::Engine, "helm", &secret("")).end().findings(&CHECK)
    };
    assert_one(findings("text:2"), Error, "upgrade", &["removed the generated data.value"]);
    assert_eq!(findings("text:1"), []);
}

#[test]
fn a_renewed_certificate_is_a_warning_unless_a_bundle_keeps_the_old_one() {
    let trusting = |digest: &str| {
        let mut webhook = webhook();
        webhook["webhooks"][0]["clientConfig"]["caBundle"] = format!("<secret:{digest}>").into();
        webhook
    };
    let renewing = || regenerating(&[&secret("cert:1"), &trusting("cert:1")], &secret("cert:2"));
    let both = renewing().write(Actor::Engine, "helm", &trusting("cert:2")).end().findings(&CHECK);
    assert_one(both, Warning, "upgrade", &["caBundle changed with it"]);
    assert_one(renewing().end().findings(&CHECK), Error, "upgrade", &["still holds the old certificate"]);
    let alone =
        |class| regenerating(&[&secret(&format!("{class}:1"))], &secret(&format!("{class}:2"))).end().findings(&CHECK);
    assert_one(alone("cert"), Warning, "upgrade", &["trusts only the old certificate"]);
    assert_one(alone("key"), Error, "upgrade", &["still expects it"]);
}

#[test]
fn a_failed_upgrade_names_the_claim_that_it_would_delete_unless_that_is_kept() {
    let findings = |installed: &Value, attempted: &[&Value]| {
        Fixture::helm()
            .install(&[installed])
            .attempt(StepKind::Upgrade, "upgrade", attempted)
            .fail("no")
            .findings(&CHECK)
    };
    let data = claim("data");
    assert_one(
        findings(&data, &[&config_map("a")]),
        Warning,
        "upgrade",
        &["before Helm deleted PersistentVolumeClaim/data"],
    );
    assert_one(findings(&crd(), &[&config_map("a")]), Warning, "upgrade", &["every object of its kind"]);
    assert_eq!([findings(&data, &[&data]), findings(&kept(&data), &[&config_map("a")])], [[], []]);
    let unrendered = Fixture::helm().install(&[&data]).begin(StepKind::Upgrade, "upgrade").fail("no").findings(&CHECK);
    assert_eq!(unrendered, []);
}

#[test]
fn a_failed_upgrade_names_the_claim_that_its_workload_would_leave() {
    let mounting = |name: &str| {
        let container = json!({"name": "main", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        web(
            json!({"containers": [container], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}),
        )
    };
    let mut fixture = Fixture::helm();
    fixture.install(&[&kept(&claim("old")), &mounting("old")]);
    fixture.attempt(StepKind::Upgrade, "upgrade", &[&claim("new"), &mounting("new")]).fail("no");
    assert_one(
        fixture.findings(&CHECK),
        Warning,
        "upgrade",
        &["Once the failed step upgrade", "PersistentVolumeClaim/old"],
    );
}

#[test]
fn a_token_is_a_warning_only_if_every_reader_rolls_with_it_and_nothing_keeps_data() {
    let reader = web(json!({"containers": [{"name": "main", "envFrom": [{"secretRef": {"name": "auth"}}]}]}));
    let checksum = FieldPath::of(&["spec", "template", "metadata", "annotations", "checksum"]);
    let rolling = Declared { unstable: vec![checksum], ..template(&reader) };
    let job = namespaced("batch/v1", "Job", "register", json!({"spec": reader["spec"]}));
    for (others, old_pod_goes, severity) in [
        (vec![rolling.clone()], true, Warning),
        (vec![rolling.clone()], false, Error),
        (vec![template(&reader)], true, Error),
        (vec![rolling.clone(), template(&claim("data"))], true, Error),
        (vec![rolling.clone(), template(&job)], true, Error),
        (Vec::new(), true, Error),
    ] {
        let token = Declared { unstable: vec![value()], ..template(&secret("text:2")) };
        let mut fixture = Fixture::helm();
        fixture.install_running(&[&secret("text:1"), &reader]).begin(StepKind::Upgrade, "upgrade");
        fixture.manifest(Origin::Rendered, [vec![token], others].concat()).write(
            Actor::Engine,
            "helm",
            &secret("text:2"),
        );
        if old_pod_goes {
            fixture.vanish(&running(&reader, "web-old"));
        }
        assert_one(fixture.end().findings(&CHECK), severity, "upgrade", &["regenerated data.value"]);
    }
}
