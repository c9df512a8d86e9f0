//! `stuck-rollout` on small hand-built histories.

use serde_json::{Value, json};

use super::CHECK;
use crate::{
    checks::{
        CheckId, Finding,
        Severity::{Error, Warning},
        shared::samples::{annotated, assert_one, hook, rolling, with},
    },
    history::fixture::{Fixture, key, namespaced},
    recording::{
        Actor, Event, Need, Obstacle, Provider, StandIn, StepKind, Stuck,
        probe::{FoundImage, ImageAnswer, ImageLookup, Probe},
    },
    scenario::EngineKind,
};

fn secret() -> Value {
    namespaced("v1", "Secret", "auth", json!({}))
}

fn stuck(workload: &Value, need: Need, provider: Provider) -> Event {
    Event::Stuck(Stuck { workload: key(workload), obstacle: Obstacle::Lacks(need), evidence: provider.into() })
}

fn installed() -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(&[&rolling("web:1", json!({}))]);
    fixture
}

/// The checks that report on a fixture, of this one and `failed-step`.
fn checks(fixture: &Fixture) -> Vec<CheckId> {
    [&CHECK, CheckId::FailedStep.check()]
        .iter()
        .flat_map(|check| fixture.findings(check))
        .map(|finding| finding.check)
        .collect()
}

#[test]
fn a_missing_key_is_named_once_although_the_engine_succeeds() {
    let web = rolling("web:2", json!({}));
    let lacks = || stuck(&web, Need::Key(key(&secret()), "token".into()), Provider::Nobody);
    let found = installed()
        .upgrading(&[&web, &secret()])
        .event(lacks())
        .end()
        .repeating()
        .event(lacks())
        .end()
        .findings(&CHECK);
    assert_one(found, Error, "upgrade", &["Secret/auth has no key token", "3 pods from before", "reported success"]);
}

#[test]
fn a_deadlock_with_a_hook_says_which_comes_first_and_replaces_the_time_out() {
    let web = rolling("web:2", json!({}));
    let job = namespaced("batch/v1", "Job", "migrate", json!({}));
    let job = annotated(&job, "helm.sh/hook", "pre-upgrade");
    for (workload, source, piece) in
        [(&job, secret(), "only after this hook"), (&web, hook(&secret()), "once the workload is ready")]
    {
        let mut fixture = installed();
        fixture.attempt(StepKind::Upgrade, "upgrade", &[workload, &source]).write(Actor::Engine, "helm", workload);
        fixture.event(stuck(workload, Need::Object(key(&source)), Provider::Engine)).fail("timed out");
        assert_one(fixture.findings(&CHECK), Error, "upgrade", &["Secret/auth does not exist", piece]);
        assert_eq!(checks(&fixture), [CheckId::StuckRollout]);
    }
}

#[test]
fn a_refused_write_is_the_cause_of_the_pods_that_it_leaves_stuck() {
    let web = rolling("web:2", json!({}));
    let mut fixture = installed();
    fixture.upgrading(&[&web]).request(Actor::Engine, "helm", "create", key(&secret()), 422, Some("Secret is invalid"));
    fixture.event(stuck(&web, Need::Object(key(&secret())), Provider::Engine)).fail("Secret is invalid");
    assert_eq!(checks(&fixture), [CheckId::FailedStep]);
}

#[test]
fn what_the_user_broke_or_made_is_not_the_charts_fault() {
    let web = rolling("web:1", json!({}));
    let mut fixture = installed();
    let lacks = |workload: &Value| stuck(workload, Need::Object(key(&secret())), Provider::Nobody);
    fixture.begin(StepKind::Delete, "delete").event(lacks(&web)).end().repeating().event(lacks(&web));
    assert_eq!(fixture.event(lacks(&with(&web, json!({"metadata": {"name": "mine"}})))).end().findings(&CHECK), []);
}

#[test]
fn only_a_stand_in_that_is_assumed_is_a_warning() {
    let findings = |provider| {
        let stand_in = StandIn {
            object: key(&rolling("", json!({}))),
            need: Need::NodeLabels("pool=db".into()),
            evidence: Provider::into(provider),
        };
        installed().upgrading(&[]).event(Event::StandIn(stand_in)).end().findings(&CHECK)
    };
    assert_one(findings(Provider::Assumed), Warning, "upgrade", &["does not meet: a node with pool=db"]);
    assert_eq!([findings(Provider::Environment), findings(Provider::Creator(key(&secret())))], [[], []]);
}

/// An upgrade of the image of a Deployment with this pod and this `maxUnavailable`.
fn rolled(pod: &Value, unavailable: Value, image: &str, mode: &str) -> Vec<Finding> {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({"spec": {"accessModes": [mode]}}));
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": unavailable}}}});
    let old = with(&rolling("web:1", pod.clone()), strategy.clone());
    let new = with(&rolling(image, pod.clone()), strategy);
    Fixture::helm().install(&[&claim, &old]).upgrading(&[&claim, &new]).end().findings(&CHECK)
}

#[test]
fn a_surge_needs_a_spare_node_or_the_old_pods_node_unless_an_old_pod_may_stop() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let mounting = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    for (pod, piece) in [
        (&apart, "needs 4 nodes to roll"),
        (&json!({"hostNetwork": true}), "takes the port 8080"),
        (&mounting, "ReadWriteOnce PersistentVolumeClaim/data"),
    ] {
        assert_one(rolled(pod, "25%".into(), "web:2", "ReadWriteOnce"), Warning, "upgrade", &[piece]);
        assert_eq!(rolled(pod, 1.into(), "web:2", "ReadWriteOnce"), []);
        assert_eq!(rolled(pod, "25%".into(), "web:1", "ReadWriteOnce"), []);
    }
    assert_eq!(rolled(&mounting, "25%".into(), "web:2", "ReadWriteMany"), []);
}

#[test]
fn a_cron_job_with_an_invalid_image_is_an_error_unless_it_is_suspended() {
    let findings = |image: &str, suspend: bool| {
        let pod = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
        let spec = json!({"suspend": suspend, "jobTemplate": {"spec": {"template": pod}}});
        installed()
            .upgrading(&[&namespaced("batch/v1", "CronJob", "backup", json!({"spec": spec}))])
            .end()
            .findings(&CHECK)
    };
    assert_one(findings("backup:", false), Error, "upgrade", &["CronJob/backup", "the image `backup:`"]);
    assert_eq!([findings("backup:", true), findings("backup:1", false)], [[], []]);
}

fn answered(image: &str, answer: ImageAnswer) -> Probe {
    Probe::Image(ImageLookup { image: image.into(), answer })
}

#[test]
fn a_lost_platform_is_a_warning_unless_the_pod_keeps_off_it() {
    let built_for = |platforms: &[&str]| {
        ImageAnswer::Found(FoundImage {
            platforms: Some(platforms.iter().map(ToString::to_string).collect()),
            user: None,
        })
    };
    let findings = |pod: Value| {
        let mut fixture = installed();
        fixture
            .upgrading(&[&rolling("web:2", pod)])
            .probe(answered("web:1", built_for(&["linux/amd64", "linux/arm64"])));
        fixture.probe(answered("web:2", built_for(&["linux/amd64", "linux/s390x"]))).end().findings(&CHECK)
    };
    assert_one(findings(json!({})), Warning, "upgrade", &["`web:2` is not built for linux/arm64"]);
    assert_eq!(findings(json!({"nodeSelector": {"kubernetes.io/arch": "amd64"}})), []);
    let affinity = |operator: &str| {
        let expression = json!({"key": "kubernetes.io/arch", "operator": operator, "values": ["amd64"]});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]});
        findings(json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}))
    };
    assert_eq!([affinity("In").len(), affinity("NotIn").len()], [0, 1]);
}

#[test]
fn an_unpushed_image_is_a_warning_and_an_indefinite_answer_is_not_checked() {
    let judged = |answer| {
        installed().upgrading(&[&rolling("web:2", json!({}))]).probe(answered("web:2", answer)).end().judge(&CHECK)
    };
    assert_one(judged(ImageAnswer::NotPushed).findings, Warning, "upgrade", &["does not have `web:2`"]);
    let refused = judged(ImageAnswer::Unknown { reason: "the registry answered 429".into() });
    assert_eq!(refused.findings, []);
    assert_eq!(
        refused.not_checked,
        ["whether these images exist and fit their pods (the registry answered 429): web:2"]
    );
}

#[test]
fn a_cron_jobs_missing_image_is_an_error_although_no_job_has_run() {
    let template = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "backup:2"}]}}}});
    let backup = namespaced("batch/v1", "CronJob", "backup", json!({"spec": {"jobTemplate": template}}));
    let findings =
        installed().upgrading(&[&backup]).probe(answered("backup:2", ImageAnswer::Missing)).end().findings(&CHECK);
    assert_one(findings, Error, "upgrade", &["`backup:2`, which its registry does not have"]);
}

#[test]
fn a_claim_that_is_an_early_hook_deadlocks_only_an_engine_that_waits_for_it() {
    let findings = |engine, phase: &str| {
        let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({"status": {"phase": phase}}));
        let web =
            rolling("web:2", json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
        let mut fixture = Fixture::new(engine);
        fixture.install(&[]).upgrading(&[&annotated(&claim, "helm.sh/hook", "pre-upgrade"), &web]);
        if phase == "Pending" { fixture.fail("timed out") } else { fixture.end() }.findings(&CHECK)
    };
    assert_one(
        findings(EngineKind::ArgoCd, "Pending"),
        Error,
        "upgrade",
        &["applies Deployment/web only once that hook is bound"],
    );
    assert_one(findings(EngineKind::ArgoCd, "Bound"), Warning, "upgrade", &["If your storage class waits"]);
    assert_eq!(findings(EngineKind::Helm, "Bound"), []);
}
