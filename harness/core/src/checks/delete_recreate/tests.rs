//! `delete-recreate` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

use serde_json::Value;

fn job() -> Value {
    namespaced("batch/v1", "Job", "seed", json!({"spec": {"ttlSecondsAfterFinished": 1}}))
}

/// The findings of an upgrade that deletes `old` and creates `new`, whose template has these `unstable` fields.
fn replaced(old: &Value, new: &Value, unstable: &[&str]) -> Vec<Finding> {
    let unstable = unstable.iter().map(|path| path.parse().unwrap()).collect();
    let mut fixture = Fixture::helm();
    fixture.install(&[old]).begin(StepKind::Upgrade, "upgrade");
    fixture.manifest(Origin::Rendered, vec![Declared { unstable, ..template(new) }]);
    fixture.engine_replaces(old, new).end().findings(&CHECK)
}

#[test]
fn a_claim_that_is_a_hook_loses_its_data() {
    let claim = hook(&namespaced("v1", "PersistentVolumeClaim", "data", json!({})));
    assert_one(replaced(&claim, &claim, &[]), Severity::Error, "upgrade", &["Helm deleted", "helm.sh/hook", "data"]);
}

#[test]
fn a_hook_secret_holds_state_only_in_a_generated_credential() {
    let secret = |digest: &str| hook(&namespaced("v1", "Secret", "s", json!({"data": {"a": digest}})));
    let old = secret("<secret:text:1>");
    let new = secret("<secret:text:2>");
    assert_one(replaced(&old, &new, &["data.a"]), Severity::Error, "upgrade", &["data.a is lost"]);
    assert_eq!(replaced(&old, &new, &[]), [], "the user changed it");
    assert_eq!(replaced(&secret("<secret:cert:1>"), &secret("<secret:cert:2>"), &["data.a"]), []);
}

#[test]
fn hooks_and_stateless_objects_may_be_replaced() {
    for object in [hook(&job()), hook(&namespaced("v1", "ServiceAccount", "a", json!({}))), deployment(json!({}))] {
        assert_eq!(replaced(&object, &object, &[]), []);
    }
}

#[test]
fn a_hook_that_is_applied_while_its_finalizer_holds_it_is_an_error_although_the_step_succeeds() {
    let pool = hook(&gadget("pool"));
    let mut fixture = Fixture::helm();
    fixture.install(&[&pool]).attempt(StepKind::Upgrade, "upgrade", &[&pool]);
    fixture.request(Actor::Engine, "helm", "delete", key(&pool), 200, None);
    fixture.write(Actor::Engine, "helm", &terminating(&pool, "example.com/drain")).end();
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", &["reported success", "helm.sh/hook"]);
}

/// An upgrade, not yet ended, whose Job Kubernetes has deleted for its time to live.
fn expiring(engine: EngineKind) -> Fixture {
    let mut fixture = Fixture::new(engine);
    fixture.install(&[]).deliver(StepKind::Upgrade, "upgrade", &[&job()]).delete(Actor::Kubernetes, "ttl", &job());
    fixture
}

#[test]
fn a_job_that_the_engine_brings_back_by_itself_is_a_loop() {
    let mut fixture = expiring(EngineKind::ArgoCd);
    fixture.plain_round(1).write(Actor::Engine, "argocd", &job()).end();
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", &["ttlSecondsAfterFinished: 1", "by itself"]);
}

#[test]
fn a_job_that_comes_back_with_each_command_is_a_warning() {
    let mut fixture = expiring(EngineKind::Helm);
    fixture.end().repeating().write(Actor::Engine, "helm", &job()).end();
    assert_one(fixture.findings(&CHECK), Severity::Warning, "upgrade", &["whenever the release is delivered"]);
}

#[test]
fn healing_what_the_user_deleted_and_bringing_back_what_was_dropped_are_fine() {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.install(&[&claim]).begin(StepKind::Drift, "drift").delete(Actor::User, "kubectl", &claim);
    fixture.write(Actor::Engine, "argocd", &claim).end();
    fixture.deliver(StepKind::Upgrade, "upgrade", &[]).delete(Actor::Engine, "argocd", &claim).end();
    assert_eq!(fixture.deliver(StepKind::Rollback, "rollback", &[&claim]).end().findings(&CHECK), []);
}

#[test]
fn a_time_to_live_that_outlasts_the_trial_is_listed_as_not_checked() {
    let judgement = Fixture::new(EngineKind::ArgoCd).install(&[&job()]).judge(&CHECK);
    assert_eq!(judgement.findings, []);
    assert!(judgement.not_checked[0].contains("Job/seed"));
}

#[test]
fn a_hook_that_running_pods_use_is_an_error_only_for_their_token() {
    let account = hook(&namespaced("v1", "ServiceAccount", "own", json!({})));
    let map = hook(&config_map("own"));
    let findings = |replaced: &Value, volume: Value| {
        let workload = web(json!({"serviceAccountName": "own", "volumes": [volume]}));
        let mut fixture = Fixture::helm();
        fixture.install_running(&[replaced, &workload]).attempt(StepKind::Upgrade, "upgrade", &[replaced, &workload]);
        fixture.engine_replaces(replaced, replaced).end().findings(&CHECK)
    };
    let token = json!({"projected": {"sources": [{"serviceAccountToken": {}}]}});
    assert_one(findings(&account, token), Severity::Error, "upgrade", &["pods of Deployment/web keep a token"]);
    assert_one(findings(&map, json!({"configMap": {"name": "own"}})), Severity::Warning, "upgrade", &["use it"]);
    assert_eq!([findings(&account, json!({})), findings(&map, json!({}))], [[], []]);
}
