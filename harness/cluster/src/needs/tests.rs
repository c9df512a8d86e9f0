//! The evidence that deliveries and live objects give about a need, and the provider that follows from it.

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Declared, Need, NeedFacts, Provider, Role, StandIn},
    values::merge,
};
use serde_json::{Value, json};

use super::{ExpectedObjects, Needs};
use crate::mirror::Snapshot;

fn object(version: &str, kind: &str, name: &str, rest: Value) -> Object {
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "app"}});
    merge(&mut object, &rest);
    object.into()
}

fn secret(data: Value) -> Object {
    object("v1", "Secret", "auth", json!({"data": data}))
}

/// Builds a hook Job with `args` that may create and patch Secrets, and its rights.
fn job(args: &[&str]) -> Vec<Object> {
    let rbac = "rbac.authorization.k8s.io/v1";
    let pod = json!({"spec": {"serviceAccountName": "creator", "containers": [{"args": args}]}});
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create", "patch"]}]);
    let binding = json!({"roleRef": {"kind": "Role", "name": "creator"}, "subjects": [{"kind": "ServiceAccount", "name": "creator"}]});
    vec![
        object(
            "batch/v1",
            "Job",
            "creator",
            json!({"metadata": {"annotations": {"helm.sh/hook": "post-upgrade"}}, "spec": {"template": pod}}),
        ),
        object(rbac, "Role", "creator", json!({"rules": rules})),
        object(rbac, "RoleBinding", "creator", binding),
    ]
}

fn delivery(objects: &[Object], values: Value, is_change: bool) -> ExpectedObjects {
    let declare = |object: &Object| {
        let role = if object.annotation("helm.sh/hook").is_some() { Role::Hook } else { Role::Resource };
        Declared { object: object.clone(), template: String::new(), role, unstable: Vec::new(), member: None }
    };
    ExpectedObjects {
        unit: "app".into(),
        objects: Some(objects.iter().map(declare).collect()),
        values: Some(vec![values]),
        is_change,
        ..ExpectedObjects::default()
    }
}

fn upgrading(objects: &[Object], values: Value) -> Needs {
    let mut needs = Needs::default();
    needs.expect(delivery(objects, values, true));
    needs
}

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", Some("app"), "web")
}

/// Returns the need for the whole Secret `auth`.
fn whole() -> Need {
    Need::Object(secret(json!({})).key())
}

/// Returns the need for one key of the Secret `auth`.
fn key(name: &str) -> Need {
    Need::Key(secret(json!({})).key(), name.into())
}

fn provider(needs: &Needs, live: &[Object], need: &Need) -> Provider {
    needs.evidence(&Snapshot::from_iter(live.iter().cloned()), need, &web(), false).provider()
}

#[test]
fn what_an_install_needs_is_the_users_and_stays_so_but_a_new_key_in_it_is_assumed() {
    let mut needs = Needs::default();
    needs.expect(delivery(&[], json!({}), false));
    assert_eq!(provider(&needs, &[], &whole()), Provider::Environment);
    let told = [whole(), key("old")]
        .map(|need| needs.stand_in(&StandIn { object: web(), need, evidence: Provider::Environment.into() }));
    assert_eq!(told, [true, false]);
    needs.expect(delivery(&[], json!({}), true));
    assert_eq!(
        [key("old"), key("new")].map(|need| provider(&needs, &[], &need)),
        [Provider::Environment, Provider::Assumed]
    );
}

#[test]
fn a_new_object_is_assumed_only_if_a_value_names_it() {
    for (values, expected) in [
        (json!({"existingSecret": "auth"}), Provider::Assumed),
        (json!({"name": "{{ .Values.prefix }}uth"}), Provider::Assumed),
        (json!({"auth": "authority"}), Provider::Nobody),
    ] {
        assert_eq!(provider(&upgrading(&[], values), &[], &whole()), expected);
    }
}

#[test]
fn what_the_release_declares_or_has_dropped_is_never_stood_in_for() {
    let mut needs = upgrading(&[secret(json!({"a": ""}))], json!({}));
    assert_eq!(provider(&needs, &[], &whole()), Provider::Engine);
    assert_eq!(
        [key("a"), key("b")].map(|need| provider(&needs, &[secret(json!({}))], &need)),
        [Provider::Engine, Provider::Nobody]
    );
    needs.expect(delivery(&[], json!({"existingSecret": "auth"}), true));
    assert_eq!(provider(&needs, &[], &whole()), Provider::Nobody);
}

#[test]
fn a_job_with_the_right_is_a_creator_once_it_has_run() {
    let mut needs = upgrading(&job(&[]), json!({}));
    let creator = job(&[])[0].key();
    assert_eq!(provider(&needs, &[], &whole()), Provider::LateCreator(creator.clone()));
    needs.note_start(creator.clone());
    assert_eq!(provider(&needs, &[], &whole()), Provider::Creator(creator));
    assert_eq!(provider(&upgrading(&job(&["auth"])[..2], json!({})), &[], &whole()), Provider::Nobody);
}

#[test]
fn a_key_of_the_charts_own_secret_comes_only_from_a_creator_that_names_it() {
    for (args, is_made) in [("--secret=auth", true), ("--secret=other", false)] {
        let own = secret(json!({"a": ""}));
        let mut needs = upgrading(&[job(&[args]), vec![own.clone()]].concat(), json!({}));
        needs.note_start(job(&[])[0].key());
        assert_eq!(provider(&needs, &[own], &key("b")).is_stood_in_for(), is_made, "{args}");
    }
}

#[test]
fn a_custom_resource_is_a_creator_of_what_it_names() {
    for (kind, spec, is_made) in [
        ("Certificate", json!({"secretName": "auth"}), true),
        ("Certificate", json!({"secretName": "other"}), false),
        ("ExternalSecret", json!({}), true),
        ("ServiceMonitor", json!({"token": {"name": "auth"}}), false),
    ] {
        let all = [object("example.com/v1", kind, "auth", json!({"spec": spec}))];
        assert_eq!(provider(&upgrading(&all, json!({})), &all, &whole()).is_stood_in_for(), is_made, "{kind} {spec}");
    }
}

#[test]
fn more_nodes_cover_fewer() {
    let mut needs = Needs::default();
    needs.stand_in(&StandIn { object: web(), need: Need::Nodes(5), evidence: Provider::Environment.into() });
    assert_eq!([4, 5, 6].map(|count| needs.is_met(&Need::Nodes(count))), [true, true, false]);
}

#[test]
fn a_key_that_its_creator_does_not_list_is_nobodys_even_if_it_was_stood_in_for() {
    let external = |name: &str| {
        [object("external-secrets.io/v1", "ExternalSecret", "auth", json!({"spec": {"data": [{"secretKey": name}]}}))]
    };
    let mut needs = upgrading(&external("user"), json!({}));
    for need in [whole(), key("user")] {
        let provider = provider(&needs, &external("user"), &need);
        assert!(provider.is_stood_in_for());
        needs.stand_in(&StandIn { object: web(), need, evidence: provider.into() });
    }
    assert_eq!(provider(&needs, &external("user"), &key("token")), Provider::Nobody);
    needs.expect(delivery(&external("token"), json!({}), true));
    assert!(!needs.is_met(&key("user")));
    assert!(provider(&needs, &external("token"), &key("token")).is_stood_in_for());
}

#[test]
fn a_misspelling_of_a_declared_secret_is_nobodys_whatever_is_named_like_it() {
    let all =
        [object("v1", "Secret", "shop-login", json!({})), object("example.com/v1", "Database", "shop", json!({}))];
    let needs = upgrading(&all, json!({"names": ["shop-logni", "shop-app"]}));
    let of = |name| provider(&needs, &all, &Need::Object(ObjectKey::new("", "Secret", Some("app"), name)));
    assert_eq!(of("shop-logni"), Provider::Nobody);
    assert_eq!(of("shop-app"), Provider::Creator(all[1].key()));
}

#[test]
fn the_mere_rights_of_another_unit_of_a_repository_explain_no_new_need() {
    let all = [job(&[]), vec![object("apps/v1", "Deployment", "web", json!({}))]].concat();
    for (unit_of_job, expected) in [("shop", Provider::Creator(all[0].key())), ("logins", Provider::Assumed)] {
        let mut change = delivery(&all, json!({"existingSecret": "auth"}), true);
        for declared in change.objects.iter_mut().flatten() {
            declared.member = Some(if declared.object.key() == web() { "shop" } else { unit_of_job }.into());
        }
        let mut needs = Needs::default();
        needs.expect(change);
        needs.note_start(all[0].key());
        assert_eq!(provider(&needs, &[], &whole()), expected);
    }
}

#[test]
fn no_pod_waits_for_a_later_resource_that_only_refers_to_its_secret() {
    for (field, is_awaited) in [("tokenSecretRef", false), ("writeConnectionSecretToRef", true)] {
        let later = object("example.com/v1", "Backend", "vault", json!({"spec": {field: {"name": "auth"}}}));
        let mut needs = Needs::default();
        needs.expect(delivery(std::slice::from_ref(&later), json!({}), false));
        let expected = if is_awaited { Provider::LateCreator(later.key()) } else { Provider::Environment };
        assert_eq!(provider(&needs, &[], &whole()), expected);
    }
}

#[test]
fn the_evidence_holds_the_facts_of_the_moment_at_which_a_need_was_stood_in_for() {
    let mut needs = upgrading(&[], json!({"existingSecret": "auth"}));
    let evidence = |needs: &Needs| needs.evidence(&Snapshot::default(), &whole(), &web(), false);
    let facts = NeedFacts { is_change: true, is_named_by_user: true, ..NeedFacts::default() };
    assert_eq!(evidence(&needs), facts.clone().into());
    needs.stand_in(&StandIn { object: web(), need: whole(), evidence: evidence(&needs) });
    needs.expect(delivery(&[], json!({}), true));
    assert_eq!(evidence(&needs), facts.clone().into());
    assert_eq!(needs.take_stand_ins(), [StandIn { object: web(), need: whole(), evidence: facts.into() }]);
}
