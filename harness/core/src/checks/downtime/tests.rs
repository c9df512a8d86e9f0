//! `downtime` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        Finding,
        Severity::{Error, Warning},
        shared::samples::{assert_one, hook, rolling, running, service_for, with},
    },
    history::{
        History,
        fixture::{Fixture, key, namespaced},
    },
    recording::Actor,
};

fn web() -> Value {
    rolling("web:1", json!({}))
}

/// The findings of an upgrade from running `old` objects to `new` ones, which prunes what is dropped.
fn findings(old: &[&Value], new: &[&Value]) -> Vec<Finding> {
    let mut fixture = Fixture::helm();
    fixture.install_running(old).upgrading(new);
    for gone in old.iter().filter(|one| !new.iter().any(|other| key(other) == key(one))) {
        fixture.delete(Actor::Engine, "helm", gone);
    }
    fixture.end().findings(&CHECK)
}

#[test]
fn a_selector_with_a_version_leaves_a_gap_unless_the_strategy_asks_for_one() {
    let upgraded = |rest: Value, comes_up: bool| {
        let version = |number: &str| {
            let labels = json!({"spec": {"template": {"metadata": {"labels": {"version": number}}}}});
            [
                with(&service_for("web"), json!({"spec": {"selector": {"version": number}}})),
                with(&with(&web(), labels), rest.clone()),
            ]
        };
        let mut fixture = Fixture::helm();
        fixture.install_running(&version("1").each_ref()).upgrading(&version("2").each_ref());
        if comes_up {
            fixture.write(Actor::Kubernetes, "kubelet", &running(&version("2")[1], "web-new"));
        }
        fixture.end();
        fixture
    };
    let gap = upgraded(json!({}), true);
    assert_one(gap.findings(&CHECK), Warning, "upgrade", &["none for a time", "does not match the old pods"]);
    let recording = gap.finished();
    let counts = &History::new(&recording).steps[1].endpoints()[&key(&service_for("web"))];
    assert_eq!([counts.before, counts.fewest(), counts.after()], [1, 0, 1]);
    assert_one(upgraded(json!({}), false).findings(&CHECK), Error, "upgrade", &["has none after"]);
    for spec in [json!({"replicas": 1}), json!({"strategy": {"type": "Recreate"}})] {
        assert_eq!(upgraded(json!({"spec": spec, "status": {"readyReplicas": 1}}), true).findings(&CHECK), []);
    }
}

#[test]
fn replicas_that_leave_the_template_collapse_but_a_stated_number_does_not() {
    let mut unscaled = web();
    unscaled["spec"].as_object_mut().unwrap().remove("replicas");
    let scaler = namespaced(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"spec": {"scaleTargetRef": {"name": "web"}}}),
    );
    assert_one(
        findings(&[&web()], &[&unscaled, &scaler]),
        Warning,
        "upgrade",
        &["from 3 replicas to 1", "restores the count"],
    );
    assert_one(findings(&[&web()], &[&unscaled]), Error, "upgrade", &["Nothing restores"]);
    assert_eq!(findings(&[&web()], &[&with(&web(), json!({"spec": {"replicas": 1}}))]), []);
}

#[test]
fn a_stateful_set_that_another_chart_makes_smaller_gets_a_warning() {
    let set = |replicas: u8| with(&web(), json!({"kind": "StatefulSet", "spec": {"replicas": replicas}}));
    assert_one(findings(&[&set(5)], &[&set(3)]), Warning, "upgrade", &["from 5 replicas to 3", "quorum"]);
    assert_eq!(findings(&[&set(3)], &[&set(5)]), []);
}

#[test]
fn a_load_balancer_loses_its_address_under_another_name_or_type() {
    let service = |name: &str, spec: Value| {
        with(&namespaced("v1", "Service", name, json!({"spec": {"type": "LoadBalancer"}})), json!({"spec": spec}))
    };
    let old = service("old", json!({}));
    assert_one(findings(&[&old], &[&service("new", json!({}))]), Error, "upgrade", &["Service/new takes its place"]);
    assert_one(
        findings(&[&old], &[&service("old", json!({"type": "ClusterIP"}))]),
        Error,
        "upgrade",
        &["to ClusterIP"],
    );
    let [old_reserved, new_reserved] =
        ["old", "new"].map(|name| service(name, json!({"loadBalancerIP": "203.0.113.9"})));
    assert_one(findings(&[&old_reserved], &[&new_reserved]), Warning, "upgrade", &["is reserved"]);
    assert_eq!(findings(&[&old], &[&old, &service("new", json!({}))]), []);
    assert_eq!(findings(&[&service("inner", json!({"type": "ClusterIP"}))], &[]), []);
}

#[test]
fn a_jobs_pod_gets_traffic_only_for_a_port_by_number() {
    let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"restartPolicy": "Never"}});
    let job = hook(&namespaced("batch/v1", "Job", "migrate", json!({"spec": {"template": pod}})));
    let with_target = |target: Value| {
        let service = with(&service_for("web"), json!({"spec": {"ports": [{"port": 80, "targetPort": target}]}}));
        findings(&[&service, &web()], &[&service, &web(), &job])
    };
    assert_one(with_target(8080.into()), Warning, "upgrade", &["sends port 80 to the pod of Job/migrate"]);
    assert_eq!(with_target("http".into()), []);
}

#[test]
fn a_budget_is_reported_when_it_comes_to_allow_no_eviction() {
    let budget = |name: &str, spec: Value| {
        let spec = with(&spec, json!({"selector": {"matchLabels": {"app": "web"}}}));
        namespaced("policy/v1", "PodDisruptionBudget", name, json!({"spec": spec}))
    };
    let tight = budget("a", json!({"minAvailable": "80%"}));
    let loose = budget("a", json!({"minAvailable": 2}));
    assert_one(findings(&[&web(), &loose], &[&web(), &tight]), Error, "upgrade", &["3 of 3 pods"]);
    let second = budget("b", json!({"maxUnavailable": 1}));
    assert_one(findings(&[&web(), &loose], &[&web(), &loose, &second]), Error, "upgrade", &["allows only one"]);
    assert_eq!([findings(&[&web()], &[&web(), &loose]), findings(&[&web(), &tight], &[&web(), &tight])], [[], []]);
}

#[test]
fn an_ingress_that_is_renamed_warns_but_one_for_another_host_does_not() {
    let ingress = |name: &str, host: &str| {
        let rules = json!([{"host": host, "http": {"paths": [{"path": "/"}]}}]);
        namespaced("networking.k8s.io/v1", "Ingress", name, json!({"spec": {"rules": rules}}))
    };
    let old = ingress("shop", "shop.test");
    let pieces = ["Ingress/shop-web takes the place of Ingress/shop for shop.test/"];
    assert_one(findings(&[&old], &[&ingress("shop-web", "shop.test")]), Warning, "upgrade", &pieces);
    assert_eq!(findings(&[&old], &[&ingress("blog", "blog.test")]), []);
    assert_eq!(findings(&[&old], &[&old, &ingress("shop-canary", "shop.test")]), []);
}
