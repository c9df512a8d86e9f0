//! A wait for pods that cannot start is ended, and the finding names the cause.

use crate::support::{Project, config_map, deployment};

const HOOK: &str = "apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/a, envFrom: [configMapRef: {name: new}]}]}
";

/// Every engine's own time-out is longer than any test may run.
const SCENARIO: &str = "version: 1
releases:
  app: {helm: {wait: true, timeout: 2h}, flux: {timeout: 2h}, terraform: {timeout: 7200}, helmOperator: {timeout: 2h}}
steps: [install: old, upgrade: new, uninstall]
";

#[test]
#[ignore = "nightly: table tests cover the stall, and a bundled scenario runs one"]
fn a_hook_that_needs_what_comes_after_it_costs_no_engine_its_time_out() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[&config_map("old", "{}")]);
    project.chart("new", "2.0.0", &[&config_map("old", "{}"), &config_map("new", "{}"), HOOK]);
    let run = project.run(SCENARIO, "--engine helm,argocd,flux,terraform,helm-operator --controllers model").exits(1);
    let errors = Vec::from_iter(run.summary().into_iter().filter(|finding| finding.starts_with("error")));
    assert_eq!(errors, ["error stuck-rollout Job/migrate upgrade"; 5], "{}", run.stdout);
}

#[test]
fn an_atomic_upgrade_that_exceeds_a_quota_is_rolled_back() {
    let quota = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: small}\nspec: {hard: {pods: '1'}}";
    let project = Project::new();
    project.chart("old", "1.0.0", &[quota, &deployment("web")]).chart("new", "2.0.0", &[quota, &deployment("web")]);
    let scenario = "version: 1
releases: {app: {helm: {atomic: true, timeout: 2h}}}
steps:
- install: old
- upgrade: {chart: new, continueOnFailure: true}
- assert: {object: Deployment/web, fields: {'spec.template.spec.containers[0].image': 'example.invalid/web:1.0.0'}}
";
    let run = project.run(scenario, "--helm 3,4").exits(1);
    assert_eq!(run.summary(), ["error stuck-rollout Deployment/web upgrade"; 2], "{}", run.stdout);
    assert!(run.stdout.contains("exceeded quota: small"), "{}", run.stdout);
}
