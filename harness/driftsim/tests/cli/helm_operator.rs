//! What is helm-operator's own. What all engines have in common is in the contract test.

use crate::support::{Execution, Project, config_map};

/// A scenario with the release `app` and its `helmOperator:` block, then `steps` and whatever follows them.
fn run(project: &Project, controllers: &str, settings: &str, steps: &str) -> Execution {
    let head = "version: 1\nmatrix: {engine: helm-operator}";
    let scenario = format!("{head}\nreleases:\n  app: {{helmOperator: {settings}}}\nsteps:{steps}");
    project.run(&scenario, &format!("--controllers {controllers}"))
}

/// Each scenario runs against the model, and on request against the real program.
macro_rules! against_both {
    ($($case:ident),* $(,)?) => {
        mod model {
            $(#[test]
            fn $case() {
                super::$case("model");
            })*
        }

        mod real {
            $(#[test]
            #[ignore = "needs the helm-operator program, on PATH or in DRIFTSIM_HELM_OPERATOR"]
            fn $case() {
                super::$case("real");
            })*
        }
    };
}

against_both![
    a_failure_that_is_retried_for_ever_tells_its_cause,
    overrides_win_and_what_the_operator_would_skip_is_remarked,
    a_hook_that_never_ends_is_named,
    an_install_whose_every_dry_run_fails_is_no_success,
];

fn a_failure_that_is_retried_for_ever_tells_its_cause(controllers: &str) {
    let project = Project::new();
    let frozen = |value| format!("{}immutable: true\n", config_map("main", value));
    project.chart("a", "1.0.0", &[&frozen("{a: first}")]).chart("b", "2.0.0", &[&frozen("{a: second}")]);
    project.chart("renamed", "3.0.0", &[]).write("renamed/Chart.yaml", "apiVersion: v2\nname: other\nversion: 3.0.0\n");
    let steps = "
  - install: a
  - upgrade: {chart: b, continueOnFailure: true}
  - upgrade: {chart: renamed, name: rename}
  - uninstall
expect:
  - {check: endless-upgrade, object: ConfigMap/main, step: upgrade, message: [without limit, immutable]}
  - {check: endless-upgrade, step: rename, message: duplicate release name}
";
    let run = run(&project, controllers, "{}", steps).exits(0);
    assert_eq!(run.findings().len(), 2, "{:?}", run.summary());
    assert!(!run.stdout.contains("rollback required"), "{}", run.stdout);
    let simulated = run.trials()[0]["simulated"].as_array().unwrap().contains(&"helm-operator".into());
    assert_eq!(simulated, controllers == "model");
}

fn overrides_win_and_what_the_operator_would_skip_is_remarked(controllers: &str) {
    let project = Project::new();
    let main = config_map("main", "{tag: '{{ .Values.tag }}', size: '{{ .Values.size }}'}");
    project.chart("a", "1.0.0", &[&main]).chart("b", "2.0.0", &[&main]);
    let steps = "
  - install: {chart: a, values: {tag: mine, size: large}}
  - assert: {object: ConfigMap/main, fields: {data: {tag: forced, size: large}}}
  - upgrade: b
  - upgrade: {values: {}}
  - assert: {object: ConfigMap/main, fields: {data: {tag: forced, size: ''}}}
  - uninstall
";
    let run = run(&project, controllers, "{overrideValues: {tag: forced}}", steps).exits(0);
    assert!(run.stdout.contains("Step `upgrade` left the manifest's text as it was"), "{}", run.stdout);
    assert!(run.findings().is_empty(), "{:?}", run.summary());
}

fn a_hook_that_never_ends_is_named(controllers: &str) {
    let project = Project::new();
    let hook = "apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/migrate}]}}
";
    project.chart("a", "1.0.0", &[&config_map("main", "{a: first}")]);
    project.chart("b", "2.0.0", &[&config_map("main", "{a: second}"), hook]);
    let steps = "\n  - install: a\n  - upgrade: {chart: b, helmOperator: {timeout: 10s}}\n  - uninstall\n";
    let run = run(&project, controllers, "{}", steps).exits(1);
    let message = run.findings()[0]["message"].to_string();
    assert!(message.contains("Job/migrate") && message.contains("pending-upgrade"), "{message}");
}

fn an_install_whose_every_dry_run_fails_is_no_success(controllers: &str) {
    let project = Project::new();
    let guard = r#"{{ if .Release.IsUpgrade }}{{ fail "give the current password" }}{{ end }}"#;
    project.chart("a", "1.0.0", &[&config_map("main", "{}"), guard]);
    let steps = " [install: a, uninstall]\nexpect: [{check: endless-upgrade, message: give the current password}]";
    run(&project, controllers, "{}", steps).exits(0);
}

#[test]
fn asking_for_the_real_one_never_falls_back_to_the_model() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[]).chart("b", "2.0.0", &[]);
    let mut command = project.command("upgrade a b --engine helm-operator --controllers real --format json");
    let run = Execution::of(command.env_remove("DRIFTSIM_HELM_OPERATOR").env("PATH", project.path())).exits(3);
    assert!(run.stdout.contains("DRIFTSIM_HELM_OPERATOR"), "{}", run.stdout);
}

#[test]
fn an_override_that_the_operator_would_expand_is_refused() {
    let project = Project::new();
    let run = run(project.chart("a", "1.0.0", &[]), "model", "{overrideValues: {tag: $TAG}}", " [install: a]").exits(2);
    assert!(run.stderr.contains("test.scenario.yaml:4") && run.stderr.contains("would expand"), "{}", run.stderr);
}
