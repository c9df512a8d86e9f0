//! What is particular to the Argo CD engine.

use crate::support::{Execution, Project, config_map, deployment};

/// A scenario whose release `app` has the block `argocd`, followed by `rest`.
fn scenario(argocd: &str, rest: &str) -> String {
    format!("version: 1\nmatrix: {{engine: argocd}}\nreleases:\n  app:\n    argocd: {argocd}\n{rest}")
}

/// Adds annotations to the first object of a template.
fn annotated(template: &str, annotations: &str) -> String {
    template.replacen("metadata: {", &format!("metadata: {{annotations: {{{annotations}}}, "), 1)
}

fn messages(run: &Execution) -> String {
    run.findings().iter().map(|finding| finding["message"].as_str().unwrap()).collect()
}

#[test]
fn a_misspelt_field_is_refused_before_anything_starts() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{}")]);
    let text = scenario("{syncPolicy: {syncOptions: [ServersideApply=true]}}", "steps: [install: a]");
    let run = project.run(&text, "").exits(2);
    assert!(run.stderr.contains(":5:") && run.stderr.contains("did you mean `ServerSideApply`?"), "{}", run.stderr);
}

#[test]
#[ignore = "nightly: a bundled scenario runs both major versions"]
fn application_fields_reach_both_major_versions() {
    let project = Project::new();
    let data = "{release: '{{ .Release.Name }}', values: '{{ toJson .Values }}', big: '{{ .Values.big }}'}";
    project.chart("a", "1.0.0", &[&config_map("app", data), &config_map("old", "{}")]);
    project.write("a/values.yaml", "{dropped: default, file: default}");
    project.write("a/prod.yaml", "{file: prod, inline: prod}").write("a/note.txt", "{a,b}");
    project.chart("b", "2.0.0", &[&config_map("app", "{}")]).write("b/note.txt", "");
    let argocd = "
      syncPolicy:
        syncOptions: [CreateNamespace=true, ServerSideApply=true]
        managedNamespaceMetadata: {labels: {team: a}}
      argocdCm: {application.resourceTrackingMethod: annotation+label, application.instanceLabelKey: tracked-by}
      source:
        helm:
          releaseName: other
          valueFiles: [prod.yaml, missing.yaml]
          ignoreMissingValueFiles: true
          valuesObject: {inline: block, step: block}
          parameters: [{name: text, value: '1', forceString: true}, {name: wins, value: 'a,$$b'}]
          fileParameters: [{name: note, path: note.txt}]";
    let steps = r#"steps:
  - install: {chart: a, values: {dropped: null, step: step, wins: step}, set: big=1000000}
  - assert:
      object: ConfigMap/app
      fields:
        data.release: other
        data.big: '1000000'
        data.values: '{"big":1000000,"file":"prod","inline":"block","note":"{a,b}","step":"step","text":"1","wins":"a,$b"}'
        metadata.labels.tracked-by: app
        metadata.managedFields[0].operation: Apply
  - assert: {object: Namespace/app, fields: {metadata.labels.team: a}}
  - upgrade: {chart: b, argocd: {operation: {sync: {prune: false}}}}
  - assert: {object: ConfigMap/old}
allow: [{check: ignored-values, reason: b reads no values}]"#;
    let run = project.run(&scenario(argocd, steps), "--argocd 2.12,3").exits(0);
    let helm = |trial: &serde_json::Value| trial["programs"]["helm"].as_str().unwrap()[..4].to_owned();
    assert_eq!(run.trials().iter().map(helm).collect::<Vec<_>>(), ["3.15", "3.19"]);
    assert!(!run.summary().iter().any(|line| line.contains("upgrade-residue")), "{:?}", run.summary());
}

#[test]
#[ignore = "nightly: unit tests of `endless-upgrade` cover the decision"]
fn a_random_template_is_rewritten_by_commits_but_does_not_loop() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{salt: 'x{{ randAlphaNum 8 }}'}")]);
    let run = project.run(&scenario("{}", "steps: [install: a]"), "").exits(0);
    assert_eq!(run.summary(), ["warning endless-upgrade ConfigMap/app install"]);
}

#[test]
#[ignore = "nightly: table tests cover the promise, and the contract covers healing"]
fn ignored_fields_stay_changed_and_others_are_healed() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{free: chart, fixed: chart}")]);
    let steps = "steps:
  - install: a
  - drift: {object: ConfigMap/app, merge: {data: {free: mine}}}
  - assert: {object: ConfigMap/app, fields: {data.free: mine}}
  - patch: {object: ConfigMap/app, merge: {data: {fixed: mine}}}
  - wait: {object: ConfigMap/app, fields: {data.fixed: chart}, timeout: 5m}";
    project.run(&scenario("{ignoreDifferences: [{kind: ConfigMap, jsonPointers: [/data/free]}]}", steps), "").exits(0);
}

#[test]
fn a_wave_that_cannot_get_healthy_is_named_and_does_not_block_the_deletion() {
    let project = Project::new();
    let later = annotated(&config_map("later", "{}"), "argocd.argoproj.io/sync-wave: '1'");
    project.chart("a", "1.0.0", &[&config_map("app", "{}")]).chart("b", "2.0.0", &[&deployment("web"), &later]);
    let steps = "steps: [install: a, outage: Deployment/web, upgrade: b, uninstall]";
    let run = project.run(&scenario("{}", steps), "").exits(1);
    assert_eq!(run.summary(), ["error failed-step Deployment/web upgrade"]);
    assert!(messages(&run).contains("waiting for healthy state of apps/Deployment/web"), "{}", messages(&run));
}

#[test]
fn a_custom_resource_without_its_operator_does_not_hold_up_a_hook() {
    let project = Project::new();
    // Argo CD has a health check for this kind built in.
    let certificate = "apiVersion: cert-manager.io/v1\nkind: Certificate\nmetadata: {name: app}\nspec: {}\n";
    let hook = annotated(&config_map("after", "{}"), "helm.sh/hook: post-install");
    project.chart("a", "1.0.0", &[certificate, &hook]).write(
        "a/crds/certificate.yaml",
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: certificates.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}",
    );
    let run = project.run(&scenario("{}", "steps: [install: a, assert: {object: ConfigMap/after}]"), "").exits(0);
    let simulated = run.trials()[0]["simulated"].to_string();
    assert!(simulated.contains("health of Certificate"), "{simulated}");
}

#[test]
fn endless_retries_and_rendering_errors_end_with_the_cause() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{}")]);
    project.chart("refused", "2.0.0", &[&config_map("app", "{'not a key': x}")]);
    project.chart("broken", "3.0.0", &["{{ fail \"no licence key\" }}"]);
    project.chart("b", "4.0.0", &[&config_map("app", "{fixed: 'yes'}")]);
    let steps = "steps:
  - install: a
  - upgrade: {name: refused, chart: refused, continueOnFailure: true}
  - upgrade: {name: broken, chart: broken, continueOnFailure: true}
  - upgrade: b
  - assert: {object: ConfigMap/app, fields: {data.fixed: 'yes'}}
expect:
  - {check: endless-upgrade, step: refused, object: ConfigMap/app, message: [not a key, without limit]}
  - {check: failed-step, step: broken, message: no licence key}";
    let run = project.run(&scenario("{syncPolicy: {automated: {}, retry: {limit: -1}}}", steps), "--out out").exits(0);
    // The refusal names the file that the controller applied.
    let stem = run.trials()[0]["recording"].as_str().unwrap().replace(".jsonl", "");
    let log = project.read(&format!("out/{stem}.logs/argocd-application-controller.log"));
    assert!(log.contains("/argocd/tmp/") && !log.contains("/dev/shm"), "{log}");
    assert!(run.stdout.contains("would have blocked step `broken`"), "{}", run.stdout);
}
