//! What is Flux's own. The conformance suite covers the controllers, and the contract test what all engines share.

use crate::support::{Execution, Project, config_map};

const MODEL: &str = "--controllers model";
const REAL: &str = "--controllers real --offline";

fn scenario(flux: &str, steps: &str) -> String {
    format!("version: 1\nmatrix: {{engine: flux}}\nreleases:\n  app:\n    flux: {flux}\nsteps:\n{steps}")
}

fn project() -> Project {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{from: a, color: '{{ .Values.color }}'}")]);
    project.chart("b", "1.0.0", &[&config_map("app", "{from: b, color: '{{ .Values.color }}'}")]);
    project.chart("c", "2.0.0", &[&config_map("app", "{from: c, color: '{{ .Values.color }}'}")]);
    project
}

/// The error for a scenario with this `flux` block, which must be bad input.
fn refused(flux: &str) -> String {
    project().run(&scenario(flux, "  - install: a\n"), MODEL).exits(2).stderr
}

/// The message of the run's only error.
fn failure(run: &Execution) -> String {
    let errors: Vec<_> = run.findings().into_iter().filter(|finding| finding["severity"] == "error").collect();
    assert_eq!(errors.len(), 1, "{errors:#?}");
    errors[0]["message"].as_str().unwrap().into()
}

#[test]
fn a_misspelt_field_is_refused_with_the_right_one() {
    let error = refused("{upgrade: {remediation: {retires: 3}}}");
    assert!(error.contains("test.scenario.yaml:5:") && error.contains("retries"), "{error}");
}

#[test]
fn a_field_that_the_scenario_decides_is_refused() {
    let error = refused("{targetNamespace: other}");
    assert!(error.contains("give `namespace` in the release's block"), "{error}");
}

#[test]
fn the_model_refuses_what_it_does_not_model() {
    let error = refused("{dependsOn: [{name: base, readyExpr: 'true'}]}");
    assert!(error.contains("dependsOn.0.readyExpr") && error.contains("--controllers real"), "{error}");
}

/// Upgrades between two charts of one version, which driftsim has to force.
/// The drift before it is there because its correction would use up a plain request to force the upgrade.
fn same_version(controllers: &str) -> Execution {
    let steps = "  - install: a
  - drift: {object: ConfigMap/app, merge: {data: {from: elsewhere}}}
  - upgrade: b
  - assert: {object: ConfigMap/app, fields: {data.from: b}}
  - rollback
  - assert: {object: ConfigMap/app, fields: {data.from: a}}
  - drift: {object: ConfigMap/app, delete: true}
  - uninstall
";
    let run = project().run(&scenario("{driftDetection: {mode: warn}}", steps), controllers).exits(0);
    assert!(run.stdout.contains("Flux by itself would not have upgraded"), "{}", run.stdout);
    run
}

#[test]
#[ignore = "nightly: a table test covers what is forced"]
fn two_charts_with_one_version_are_upgraded_and_the_model_is_named() {
    let trial = &same_version(MODEL).trials()[0];
    assert!(trial["simulated"].as_array().unwrap().contains(&"helm-controller".into()), "{trial}");
}

#[test]
#[ignore = "needs Flux's source-controller and helm-controller on this machine"]
fn two_charts_with_one_version_are_upgraded_by_the_real_controllers() {
    let trial = &same_version(REAL).trials()[0];
    assert!(!trial["simulated"].as_array().unwrap().contains(&"helm-controller".into()), "{trial}");
}

/// The checks must judge what Flux delivered, not what the bare chart renders.
fn edits_then_ready_with_nothing_applied(controllers: &str) {
    let patching = |path: &str| {
        let patch = format!("'- {{op: replace, path: {path}, value: patched}}'");
        format!("{{postRenderers: [{{kustomize: {{patches: [{{target: {{kind: ConfigMap}}, patch: {patch}}}]}}}}]}}")
    };
    let steps = format!(
        "  - apply: {{objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: paint}}, data: {{values.yaml: 'color: red'}}}}]}}
  - install: a
  - upgrade: {{chart: c, flux: {}}}
  - assert: {{object: ConfigMap/app, fields: {{data.from: patched, data.color: red}}}}
  - upgrade: {{flux: {}}}
",
        patching("/data/from"),
        patching("/no/such/field"),
    );
    let run = project().run(&scenario("{valuesFrom: [{kind: ConfigMap, name: paint}]}", &steps), controllers).exits(1);
    assert!(failure(&run).contains("/no/such/field") && run.findings()[0]["step"] == "upgrade-2", "{}", run.stdout);
}

#[test]
fn an_upgrade_that_flux_calls_ready_but_never_applied_fails() {
    edits_then_ready_with_nothing_applied(MODEL);
}

#[test]
#[ignore = "needs Flux's source-controller and helm-controller on this machine"]
fn an_upgrade_that_the_real_flux_calls_ready_but_never_applied_fails() {
    edits_then_ready_with_nothing_applied(REAL);
}

#[test]
#[ignore = "nightly: the conformance suite has this case"]
fn a_missing_dependency_is_named() {
    let steps = "  - install: a\n  - upgrade: {chart: c, flux: {dependsOn: [{name: base}]}}\n  - uninstall\n";
    let run = project().run(&scenario("{}", steps), MODEL).exits(1);
    assert!(failure(&run).contains("app/base"), "{}", run.stdout);
}

#[test]
#[ignore = "nightly: the conformance suite has this case"]
fn a_suspended_release_outlives_its_helm_release() {
    let steps = "  - install: {chart: a, flux: {suspend: false}}\n  - uninstall\n  - assert: {object: ConfigMap/app}\n";
    let run = project().run(&scenario("{suspend: true}", steps), MODEL).exits(0);
    assert_eq!(run.summary(), ["warning leaked-object ConfigMap/app uninstall"]);
}
