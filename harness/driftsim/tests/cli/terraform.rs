//! What is Terraform's own. What all engines have in common is in the contract test.

use crate::support::{Execution, Project, config_map};

/// A scenario with the release `app` and its `terraform:` block, then `steps` and whatever follows them.
fn run(project: &Project, settings: &str, steps: &str) -> Execution {
    let head = "version: 1\nmatrix: {engine: terraform}";
    project.run(&format!("{head}\nreleases:\n  app: {{terraform: {settings}}}\nsteps:{steps}"), "")
}

#[test]
fn a_misspelt_attribute_is_refused_with_the_right_one() {
    let project = Project::new();
    let run = run(project.chart("a", "1.0.0", &[]), "{force_updat: true}", " [install: a]").exits(2);
    assert!(run.stderr.contains("test.scenario.yaml:4") && run.stderr.contains("`force_update`"), "{}", run.stderr);
}

#[test]
fn text_stays_text_and_a_chart_of_the_same_version_is_upgraded_with_a_remark() {
    let project = Project::new();
    let data = |edition| {
        let values = "a: '{{ .Values.a }}', b: '{{ .Values.b }}', count: '{{ .Values.count }}'";
        config_map("main", &format!("{{edition: {edition}, {values}}}"))
    };
    project.chart("a", "1.0.0", &[&data("first")]).chart("b", "1.0.0", &[&data("second")]);
    let steps = r#"
  - install: {chart: a, values: {a: '${1 + 1} $${x} %{ if }'}, set: ['b=${var.release},count=1000000']}
  - upgrade: b
  - assert:
      object: ConfigMap/main
      fields: {data: {edition: second, a: '${1 + 1} $${x} %{ if }', b: '${var.release}', count: '1000000'}}
  - upgrade: {values: {}}
  - assert: {object: ConfigMap/main, fields: {data.a: ''}}
"#;
    let run = run(&project, "{description: '${nothing}'}", steps).exits(0);
    assert!(run.stdout.contains("Terraform by itself would not have upgraded"), "{}", run.stdout);
    assert!(run.stdout.contains("driftsim set `reset_values`"), "{}", run.stdout);
}

#[test]
#[ignore = "nightly: the contract covers Terraform"]
fn with_the_manifest_experiment_drift_heals_and_a_plan_that_is_never_empty_is_an_error() {
    let project = Project::new();
    let main = |data| config_map("main, labels: {app.kubernetes.io/managed-by: Helm}", data);
    project.chart("a", "1.0.0", &[&main("{a: b}")]).chart("b", "2.0.0", &[&main("{a: '{{ .Release.Revision }}'}")]);
    let steps = "
  - install: a
  - drift: {object: ConfigMap/main, merge: {data: {a: edited}}}
  - assert: {object: ConfigMap/main, fields: {data.a: b}}
  - upgrade: b
";
    let run = run(&project, "{experiments: {manifest: true}}", steps).exits(1);
    assert_eq!(run.summary(), ["error endless-upgrade ConfigMap/main upgrade"]);
    assert!(run.stdout.contains("never empty") && run.stdout.contains("data.a"), "{}", run.stdout);
}

#[test]
#[ignore = "nightly: the contract and two other tests here run Terraform"]
fn a_failed_install_is_removed_although_it_is_not_in_the_state() {
    let project = Project::new();
    let rejected = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 99999}]}\n";
    project.chart("a", "1.0.0", &[&config_map("main", "{a: b}"), rejected]);
    let steps = "
  - install: {chart: a, continueOnFailure: true}
  - assert: {object: ConfigMap/main}
  - uninstall
  - assert: {object: ConfigMap/main, absent: true}
expect: [{check: failed-step, step: install, message: '99999'}]
";
    let run = run(&project, "{}", steps).exits(0);
    assert!(run.stdout.contains("not in Terraform's state"), "{}", run.stdout);
}

#[test]
#[ignore = "nightly: the contract and two other tests here run Terraform"]
fn the_manifest_experiments_need_for_helms_label_is_explained() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("main", "{a: b}")]);
    let steps = " [install: a]\nexpect: [{check: failed-step, message: [ConfigMap/main, 'managed-by: Helm']}]";
    run(&project, "{experiments: {manifest: true}}", steps).exits(0);
}
