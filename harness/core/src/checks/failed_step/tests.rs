//! `failed-step` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{checks::shared::samples::*, history::fixture::*, recording::*, scenario::EngineKind};

use serde_json::Value;

/// An upgrade from `old` to `new` that the API server refuses with `answer`.
fn refused(old: &Value, new: &Value, code: u16, answer: &str) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(&[old]).attempt(StepKind::Upgrade, "upgrade", &[new]);
    fixture.request(Actor::Engine, "helm", "patch", key(new), code, Some(answer));
    fixture.fail(&format!("UPGRADE FAILED: cannot patch: {answer}"));
    fixture
}

fn one(fixture: &Fixture, pieces: &[&str]) -> Finding {
    assert_one(fixture.findings(&CHECK), Severity::Error, "upgrade", pieces)
}

#[test]
fn the_immutable_field_is_found_where_the_server_blames_the_whole_spec() {
    let set = |size: &str, replicas: u32| {
        let claims = json!([{"spec": {"resources": {"requests": {"storage": size}}}}]);
        namespaced(
            "apps/v1",
            "StatefulSet",
            "db",
            json!({"spec": {"replicas": replicas, "volumeClaimTemplates": claims}}),
        )
    };
    let answer = "StatefulSet.apps \"db\" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden";
    let finding =
        one(&refused(&set("1Gi", 1), &set("2Gi", 2), 422, answer), &["immutable field", "from \"1Gi\" to \"2Gi\" in"]);
    assert_eq!(finding.field.unwrap().to_string(), "spec.volumeClaimTemplates[0].spec.resources.requests.storage");
    assert_eq!(finding.template.unwrap(), "app/templates/statefulset.yaml");
    assert!(!finding.message.contains("spec.replicas"));
}

#[test]
fn an_apply_conflict_names_the_other_manager_and_the_field() {
    let answer = r#"Apply failed with 1 conflict: conflict with "injector" using v1: .webhooks[name="a.b"].clientConfig.caBundle"#;
    let finding = one(&refused(&webhook(), &webhook(), 409, answer), &["apply conflict", "which injector has written"]);
    assert_eq!(finding.field.unwrap().to_string(), "webhooks[name=a.b].clientConfig.caBundle");
}

#[test]
fn a_webhook_that_does_not_answer_is_tied_to_its_configuration() {
    let answer = "Internal error occurred: failed calling webhook \"check.example.com\": connection refused";
    let finding = one(&refused(&webhook(), &service(), 500, answer), &["ValidatingWebhookConfiguration/guard"]);
    assert!(finding.causes.contains(&Cause(key(&webhook()), Topic::Backend)));
}

#[test]
fn failures_without_a_write_are_traced_to_their_object_by_the_message() {
    let new = with(&gadget("a"), json!({"apiVersion": "example.com/v2"}));
    let budget = namespaced("policy/v1beta1", "PodDisruptionBudget", "a", json!({}));
    let other = namespaced("example.com/v1", "Widget", "a", json!({}));
    let unmapped = |kind: &str| {
        format!("resource mapping not found for name: \"a\" namespace: \"\" from \"\": no matches for kind \"{kind}\"")
    };
    for (said, object, piece) in [
        (format!("current release manifest: {}", unmapped("Gadget")), &new, "stored holds Gadget/a as example.com/v1"),
        (unmapped("Gadget"), &new, "Its live CRD serves v1"),
        (unmapped("PodDisruptionBudget"), &budget, "(removed API)"),
        (unmapped("Widget"), &other, "(missing CRD)"),
        (
            "ConfigMap \"a\" in namespace \"app\" exists: invalid ownership metadata".into(),
            &config_map("a"),
            "as a hook",
        ),
    ] {
        let mut fixture = Fixture::helm();
        fixture.install(&[&crd(), &gadget("a"), &hook(&config_map("a"))]);
        fixture.attempt(StepKind::Upgrade, "upgrade", &[&crd(), &new, &budget, &other, &config_map("a")]).fail(&said);
        assert_eq!(one(&fixture, &[piece]).object, key(object));
    }
}

#[test]
fn an_uninstall_that_gives_no_reason_is_traced_to_a_removed_api() {
    let newer = with(&crd(), json!({"spec": {"versions": [{"name": "v2", "served": true}]}}));
    let mut fixture = Fixture::helm();
    fixture
        .install(&[&crd(), &gadget("a")])
        .begin(StepKind::Apply, "apply")
        .write(Actor::User, "kubectl", &newer)
        .end();
    fixture.begin(StepKind::Uninstall, "uninstall").fail("failed to delete release: app");
    let finding = assert_one(fixture.findings(&CHECK), Severity::Error, "uninstall", &["removed API"]);
    assert!(finding.causes.contains(&Cause(key(&gadget("a")), Topic::Refused)));
}

#[test]
fn a_render_error_gives_the_template_although_nothing_was_rendered() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&service()]).begin(StepKind::Upgrade, "upgrade");
    fixture.fail("template: app/templates/web.yaml:9:3: executing \"app/templates/web.yaml\" at <.Values.a.b>: nil pointer evaluating");
    let finding = one(&fixture, &["render error", "as they were"]);
    assert_eq!(
        (finding.object.kind.as_str(), finding.template.as_deref()),
        ("Release", Some("app/templates/web.yaml"))
    );
}

#[test]
fn a_half_applied_upgrade_says_what_it_did_and_what_it_stranded() {
    let edited = with(&config_map("a"), json!({"data": {"b": "c"}}));
    let added = config_map("new");
    let mut fixture = Fixture::helm();
    fixture.install(&[&config_map("a"), &service()]).deliver(StepKind::Upgrade, "upgrade", &[&edited, &added]);
    fixture.fail("something new").uninstall_deleting(&[&edited, &added]);
    one(&fixture, &["something new", "created ConfigMap/new; it updated ConfigMap/a", "then left Service/web behind"]);
}

#[test]
fn a_timeout_says_what_was_not_ready() {
    let mut fixture = Fixture::helm();
    fixture.install(&[]).deliver(StepKind::Upgrade, "upgrade", &[&deployment(json!({}))]);
    let finding = one(fixture.fail("context deadline exceeded"), &["Deployment/web (0 of 1 pods ready)"]);
    assert_eq!(finding.object, key(&deployment(json!({}))));
}

#[test]
fn refusals_that_the_engine_got_over_and_failed_assertions_are_not_failed_steps() {
    let mut fixture = Fixture::new(EngineKind::ArgoCd);
    fixture.deliver(StepKind::Install, "install", &[]);
    fixture.request(Actor::Engine, "argocd", "create", key(&service()), 500, Some("failed calling webhook")).end();
    assert_eq!(fixture.begin(StepKind::Assert, "assert").fail("absent").findings(&CHECK), []);
}

#[test]
fn a_step_of_the_users_that_is_refused_is_one_too() {
    let mut fixture = Fixture::helm();
    let answer = "Gadget.example.com \"a\" is invalid: spec.size: Required value";
    fixture.begin(StepKind::Apply, "apply").request(
        Actor::User,
        "kubectl",
        "create",
        key(&gadget("a")),
        422,
        Some(answer),
    );
    let finding = assert_one(fixture.fail(answer).findings(&CHECK), Severity::Error, "apply", &["invalid object"]);
    assert_eq!(finding.field.unwrap().to_string(), "spec.size");
}

#[test]
fn a_remedy_that_replaces_an_object_also_says_what_that_costs() {
    for (object, cost) in [
        (service(), "loses its cluster IP"),
        (namespaced("v1", "PersistentVolumeClaim", "data", json!({})), "Back up its data first"),
        (namespaced("v1", "Secret", "auth", json!({})), "Save its values first"),
        (crd(), "Back up the objects of its kind first"),
        (gadget("a"), "Back up what it stands for first"),
    ] {
        let remedies = one(&refused(&object, &object, 422, "spec.a: field is immutable"), &[]).remedies;
        assert!(remedies.author.as_ref().unwrap().contains(cost), "{remedies:?}");
        assert!(!remedies.deployer.as_ref().unwrap().contains("delete"), "{remedies:?}");
    }
}

#[test]
fn a_claim_that_cannot_grow_is_no_webhooks_fault() {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let answer = "admission webhook \"a\" denied the request: only dynamically provisioned pvc can be resized";
    one(&refused(&claim, &claim, 403, answer), &["(claim cannot grow)"]);
}

#[test]
fn another_projects_missing_crd_is_a_gap_and_the_charts_own_or_a_removed_api_an_error() {
    let route = namespaced("gateway.networking.k8s.io/v1", "HTTPRoute", "web", json!({}));
    let ingress = namespaced("networking.k8s.io/v1beta1", "Ingress", "web", json!({}));
    let helm: fn(&Value) -> String =
        |own| format!("no matches for kind {} in version {}", own["kind"], own["apiVersion"]);
    let argocd: fn(&Value) -> String = |own| {
        let key = key(own);
        format!("The Kubernetes API could not find {}/{} for requested resource app/{}.", key.group, key.kind, key.name)
    };
    for words in [helm, argocd] {
        let failing = |installed: &[&Value], rest: &[&Value], unknown: &[&Value]| {
            let mut fixture = Fixture::new(EngineKind::Flux);
            fixture.install(installed).attempt(StepKind::Upgrade, "upgrade", &[rest, unknown].concat());
            fixture
                .engine_is(Phase::Retrying)
                .fail(&unknown.iter().map(|own| words(own)).collect::<Vec<_>>().join("; "));
            fixture
        };
        let gap = failing(&[], &[&service(), &crd()], &[&route]);
        let judged = gap.judge(&CHECK);
        assert_eq!((judged.findings, gap.findings(CheckId::EndlessUpgrade.check())), (vec![], vec![]));
        let reason = &judged.unknown[0];
        assert!(reason.contains("HTTPRoute (gateway.networking.k8s.io/v1)") && reason.contains("`prerequisites`"));
        one(&failing(&[], &[&crd()], &[&gadget("a")]), &["(missing CRD)", "The chart ships it"]);
        assert_eq!(one(&failing(&[], &[], &[&route, &ingress]), &["(removed API)"]).object, key(&ingress));
        one(&failing(&[&crd()], &[], &[&gadget("a")]), &["Gadget/a"]);
    }
}

#[test]
fn a_wait_for_a_hook_that_its_time_to_live_has_removed_says_so() {
    let done = json!({"spec": {"ttlSecondsAfterFinished": 0}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let job = hook(&namespaced("batch/v1", "Job", "init", done));
    for (deleter, words) in [(Actor::Kubernetes, "before Argo CD had seen that"), (Actor::User, "waited in vain")] {
        let mut fixture = Fixture::new(EngineKind::ArgoCd);
        fixture.install(&[&service()]).attempt(StepKind::Upgrade, "upgrade", &[&service(), &job]);
        fixture.write(Actor::Engine, "argocd", &job).delete(deleter, "other", &job);
        fixture.end_with(Outcome::Stalled { message: "waiting for completion of hook batch/Job/init".into() });
        one(&fixture, &[words]);
    }
}

#[test]
fn a_server_side_apply_that_does_not_fit_the_schema_names_the_field_and_the_value_behind_it() {
    let web = web(json!({}));
    let refusal = |flaw: &str| {
        format!(
            "failed to create typed patch object (app/web; apps/v1, Kind=Deployment): \
             .spec.template.spec.containers[name=\"main\"].{flaw}"
        )
    };
    let mistyped = refused(
        &web,
        &web,
        500,
        &refusal("env[name=\"PORT\"].value: expected string, got &value.valueUnstructured{Value:80}"),
    );
    one(&mistyped, &["`spec.template.spec.containers[name=main].env[name=PORT].value` must be a string"]);

    let answer = refusal("resources.limit: field not declared in schema");
    let place = Some(crate::FileLine { file: "prod.yaml".into(), line: 7 });
    let value =
        probe::RefusedValue { path: "resources.limit".parse().unwrap(), place: place.clone(), object: Some(key(&web)) };
    let mut fixture = Fixture::helm();
    fixture.install(&[&web]).attempt(StepKind::Upgrade, "upgrade", &[&web]);
    fixture.request(Actor::Engine, "helm", "patch", key(&web), 500, Some(&answer));
    let finding = one(
        fixture.probe(probe::Probe::RefusedValue(value)).fail(&answer),
        &["has no field", "`resources.limit` at prod.yaml:7"],
    );
    assert_eq!(
        (finding.remedy.as_deref(), finding.value_place),
        (Some("Correct or remove `resources.limit` at prod.yaml:7."), place)
    );
}

#[test]
fn a_kube_version_that_refuses_a_suffix_warns_only_where_helm_compares_it() {
    let findings = |engine| {
        let version = probe::KubeVersion { chart: "app".into(), constraint: ">=1.27.0".into() };
        Fixture::new(engine)
            .install(&[])
            .upgrading(&[])
            .probe(probe::Probe::KubeVersion(version))
            .end()
            .findings(&CHECK)
    };
    assert_one(findings(EngineKind::Flux), Severity::Warning, "upgrade", &["`kubeVersion: >=1.27.0`"]);
    assert_eq!(findings(EngineKind::ArgoCd), []);
}

#[test]
fn a_quantity_that_does_not_parse_is_named_without_the_dump_of_its_object() {
    let web = web(json!({}));
    for start in [r#""" is invalid: patch: Invalid value: "{\"kind\":{\"dumped\":1}}""#, "failed to convert new object"]
    {
        let answer = format!("{start}: quantities must match the regular expression");
        let finding = one(&refused(&web, &web, 422, &answer), &["(invalid object)", "a quantity that does not parse"]);
        assert!(!finding.message.contains("dumped"), "{}", finding.message);
    }
}

#[test]
fn a_policy_and_a_quota_are_named_as_the_cause() {
    for (answer, cause) in [
        (
            "is forbidden: ValidatingAdmissionPolicy 'teams' with binding 'all' denied request: is invalid",
            "policy teams does",
        ),
        ("is forbidden: exceeded quota: used, requested: services=1", "does not fit into its namespace's quota"),
    ] {
        one(&refused(&service(), &service(), 403, answer), &[cause]);
    }
}
