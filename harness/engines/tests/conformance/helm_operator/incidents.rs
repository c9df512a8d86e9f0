//! Known upgrade faults, each followed by its fixed twin.

use std::time::Duration;

use driftsim_core::{object::Object, scenario::Span};
use serde_json::json;

use super::{
    bench::OperatorBench,
    charts::{DEFINITION, HOOK, SIZE, SIZE_AND_LIMIT, crds_folder, definition, deployment, job, map, secret},
};

const WEB: &str = "Deployment.apps/web";

fn image(deployment: &Object) -> &str {
    deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()
}

#[track_caller]
fn settles_at_revision_2(bench: &mut OperatorBench, to: &[&str]) {
    bench.deliver(to);
    assert_eq!((bench.pass(), bench.history()), ("UpgradeSuccessful".into(), "2 deployed".into()));
}

pub fn row_18_an_immutable_selector_is_retried_for_ever(bench: &mut OperatorBench) {
    let narrow = deployment("app: web", "");
    let wide = deployment("app: web, tier: front", "");
    bench.deliver(&[&narrow]);
    settles_at_revision_2(bench, &[&narrow]);
    let before = bench.get(WEB);
    assert_eq!(image(&before), "example.invalid/app:2.0.0");
    for force in [false, true] {
        let start = bench.revision();
        bench.options.upgrade_force = Some(force);
        bench.start(&[&wide]);
        bench.wait("it has rolled back twice", |bench| bench.revision() >= start + 4);
        bench.fails_with(&["UpgradeError", "field is immutable"]);
        assert_eq!((bench.get(WEB).uid(), image(&bench.get(WEB))), (before.uid(), image(&before)));
    }
}

pub fn row_19_a_generated_password_changes_in_every_revision(bench: &mut OperatorBench) {
    let fixed = secret("Zml4ZWQ=");
    let version = map("name: main", "{{ .Chart.Version }}");
    bench.deliver(&[&fixed, &version]);
    let mut last = bench.get("Secret/login");
    settles_at_revision_2(bench, &[&fixed, &version]);
    assert_eq!(bench.get("Secret/login"), last);
    bench.uninstall();

    bench.start(&[&secret("{{ randAlphaNum 16 | b64enc }}")]);
    for revision in [1, 3, 5] {
        let seen = bench.revision();
        bench.wait("another revision is deployed", |bench| bench.revision() >= revision.max(seen + 2));
        let now = bench.get("Secret/login");
        assert!(now["data"] != last["data"] && (revision == 1 || now.uid() == last.uid()));
        last = now;
    }
}

pub fn row_20_a_job_with_a_ttl_is_created_again_and_again(bench: &mut OperatorBench) {
    const TTL: &str = "ttlSecondsAfterFinished: 1";
    let main = map("name: main", "1");
    let lasting = job("name: lasting", "");
    let created = |bench: &OperatorBench, name| bench.incarnations("Job", name).len();
    bench.deliver(&[&main]);
    settles_at_revision_2(bench, &[&main, &lasting]);
    bench.start(&[&main, &job("name: watched, namespace: NS", TTL)]);
    bench.wait("the watch has brought the Job back twice", |bench| created(bench, "watched") >= 3);
    bench.options.reconcile_period = Some(Span(Duration::from_millis(500)));
    bench.start(&[&main, &job("name: unwatched", TTL)]);
    bench.wait("the period has brought the Job back twice", |bench| created(bench, "unwatched") >= 3);
    assert_eq!((bench.revision(), created(bench, "lasting")), (4, 1));
}

pub fn row_21_a_webhook_made_by_a_hook_outlives_its_service(bench: &mut OperatorBench) {
    const WEBHOOK: &str = "ValidatingWebhookConfiguration.admissionregistration.k8s.io/NS";
    const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: gate}\nspec: {ports: [{port: 443}]}\n";
    let webhook = |annotations: &str| {
        format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: NS, {annotations}}}
webhooks:
  - name: gate.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {{service: {{name: gate, namespace: NS}}}}
    objectSelector: {{matchLabels: {{gate: NS}}}}
    rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}}]
"
        )
    };
    let main = map("name: main", "1");
    bench.deliver(&[&main, SERVICE, &webhook("annotations: {}")]);
    settles_at_revision_2(bench, &[&main]);
    assert!(bench.find(WEBHOOK).is_none());
    bench.uninstall();

    bench.deliver(&[&main, SERVICE, &webhook(HOOK)]);
    settles_at_revision_2(bench, &[&main]);
    let metadata = json!({"generateName": "probe-", "namespace": bench.namespace, "labels": {"gate": bench.namespace}});
    bench.wait("a matching create is refused", |bench| {
        let reply = bench.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        reply.is_err_and(|refusal| refusal.message.contains(r#"service "gate" not found"#))
    });
    bench.uninstall();
    assert!(bench.find(WEBHOOK).is_some());
}

pub fn row_22_a_crd_in_the_crds_folder_keeps_its_schema(bench: &mut OperatorBench) {
    let version = map("name: main", "{{ .Chart.Version }}");
    let keeps_limit = |bench: &OperatorBench| {
        let api_version = format!("{}.example.com/v1", bench.namespace);
        let metadata = json!({"generateName": "w-", "namespace": bench.namespace});
        let widget = json!({"apiVersion": api_version, "kind": "Widget", "metadata": metadata, "spec": {"limit": 9}});
        bench.create(&widget).ok().map(|created| created["spec"]["limit"] == 9)
    };
    bench.deliver(&[&version, &definition(SIZE)]);
    settles_at_revision_2(bench, &[&version, &definition(SIZE_AND_LIMIT)]);
    bench.wait("the new field is kept", |bench| keeps_limit(bench) == Some(true));
    bench.uninstall();
    bench.wait("the CRD is gone", |bench| bench.find(DEFINITION).is_none());

    bench.deliver(&[&version, &crds_folder(SIZE)]);
    settles_at_revision_2(bench, &[&version, &crds_folder(SIZE_AND_LIMIT)]);
    bench.wait("the new field is dropped", |bench| keeps_limit(bench) == Some(false));
    bench.uninstall();
    assert_eq!(bench.get(DEFINITION)["metadata"]["generation"], 1);
}

pub fn row_23_every_pass_undoes_the_autoscaler(bench: &mut OperatorBench) {
    const AUTOSCALER: &str = "apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 5}
";
    let scaled = |bench: &OperatorBench| {
        bench.wait("the autoscaler has set 3 replicas", |bench| bench.get(WEB)["spec"]["replicas"] == 3);
        bench.get(WEB)["metadata"]["generation"].as_u64().unwrap()
    };
    let free = deployment("app: web", "");
    bench.deliver(&[AUTOSCALER, &free]);
    settles_at_revision_2(bench, &[AUTOSCALER, &free]);
    let generation = scaled(bench);
    bench.pass();
    assert_eq!(scaled(bench), generation);

    bench.deliver(&[AUTOSCALER, &deployment("app: web", "replicas: 1")]);
    for _ in 0..2 {
        bench.installation.stop();
        let generation = scaled(bench);
        assert_eq!(bench.pass(), "UpgradeSuccessful");
        assert!(scaled(bench) >= generation + 2);
    }
    assert_eq!(bench.history(), "3 deployed");
}
