//! A scenario's `controllers`: declared behaviour, and a real controller as a host process.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    cluster::{GADGETS, knock, only_error, service, simulated, webhook},
    support::{Project, config_map, deployment},
};

/// The rights of the example controller's account, which may write ConfigMaps and nothing else.
const RIGHTS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gate}
rules: [{apiGroups: [''], resources: [configmaps], verbs: [create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gate}
subjects: [{kind: ServiceAccount, name: default, namespace: app}]
";

#[test]
fn declared_behaviour_holds_only_while_the_workload_is_ready() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web"), &config_map("settings", "{a: b}"), GADGETS]);
    let scenario = "version: 1
releases: {app: }
controllers:
  - while: Deployment/web
    keep: {objects: ConfigMap/settings, field: data.mode, value: kept}
    finalize: {objects: Gadget/*, finalizer: example.com/hold, untilGone: ConfigMap/user}
    own: {objects: Secret/part, by: Gadget/one}
  - while: Deployment/web
    image: '*:1.0.0'
    fieldManager: maker
    create: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: made}, data: {a: b}}]}
steps:
  - install: a
  - assert: {object: ConfigMap/settings, fields: {data.mode: kept}}
  - assert: {object: ConfigMap/app/made, fields: {'metadata.managedFields[0].manager': maker}}
  - outage: Deployment/web
  - patch: {object: ConfigMap/settings, merge: {data: {mode: edited}}}
  - assert: {object: ConfigMap/settings, fields: {data.mode: edited}}
  - restore: Deployment/web
  - assert: {object: ConfigMap/settings, fields: {data.mode: kept}}
  - apply:
      objects:
        - {apiVersion: example.com/v1, kind: Gadget, metadata: {name: one}}
        - {apiVersion: v1, kind: Secret, metadata: {name: part}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: user}}
  - delete: Gadget/one
  - assert: {object: Gadget/one, fields: {metadata.finalizers: [example.com/hold]}}
  - delete: ConfigMap/user
  - assert: {object: Gadget/one, absent: true}
  - assert: {object: Secret/part, absent: true}
";
    let run = project.run(scenario, "").exits(0);
    assert_eq!(simulated(&run), ["controller maker", "controller web", "kubelet"]);
}

#[test]
fn a_controller_that_never_acts_makes_the_trial_inconclusive() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web")]);
    let scenario = "version: 1
releases: {app: }
controllers:
  - {while: Deployment/wob, own: {objects: Deployment/web, by: Namespace/app}}
  - {while: Deployment/web, own: {objects: Secret/absent, by: Namespace/app}}
steps: [install: a]
";
    let run = project.run(scenario, "").exits(3);
    assert!(run.stdout.contains("Deployment/wob never had a ready pod"), "{}", run.stdout);
    assert!(run.stdout.contains("the owner of Secret/absent, but it never did"), "{}", run.stdout);
}

/// The path of the example controller, which is built here if it is missing.
/// `cargo test` builds the examples, but not when it is asked for one test target.
fn gate_controller() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_driftsim")).with_file_name("examples/gate_controller");
    if !path.exists() {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--example", "gate_controller"]);
        if !cfg!(debug_assertions) {
            build.arg("--release");
        }
        assert!(build.status().unwrap().success());
    }
    path
}

#[test]
fn a_real_controller_serves_its_webhook_with_its_own_rights() {
    let project = Project::new();
    let hook = webhook("gate", "service: {name: web, namespace: app}");
    project.chart("a", "1.0.0", &[&deployment("web"), &service("web"), &hook, RIGHTS]);
    let scenario = format!(
        "version: 1
releases: {{app: }}
controllers: [{{while: Deployment/web, run: {{command: [{:?}, $(WEBHOOK_PORT)]}}}}]
steps:
  - install: a
  - wait: {{object: ConfigMap/gate-report, fields: {{data.secrets: forbidden}}, timeout: 2m}}
  - outage: Deployment/web
  - delete: ConfigMap/gate-report
  - restore: Deployment/web
  - wait: {{name: restarted, object: ConfigMap/gate-report, timeout: 2m}}
  - {}
  - {}
",
        gate_controller(),
        knock("admitted", "open"),
        knock("denied", "closed"),
    );
    assert!(project.run(&scenario, "").exits(2).stderr.contains("--allow-exec"));
    let run = project.run(&scenario, "--allow-exec").exits(1);
    assert!(only_error(&run, "denied").contains("the gate is closed"), "{}", run.stdout);
    assert_eq!(simulated(&run), ["kubelet", "pod of Deployment/web"]);
}

#[test]
fn a_real_controller_that_exits_is_reported_with_its_log() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web")]);
    let scenario = format!(
        "version: 1
releases: {{app: }}
controllers: [{{while: Deployment/web, run: {{command: [{:?}]}}}}]
steps: [install: a, wait: {{object: Deployment/web}}]
",
        gate_controller()
    );
    let run = project.run(&scenario, "--allow-exec").exits(3);
    assert!(run.stdout.contains("the controller of Deployment/web"), "{}", run.stdout);
    assert!(run.stdout.contains("usage: gate_controller PORT"), "{}", run.stdout);
}
