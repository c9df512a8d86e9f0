//! `driftsim gate` on one named chart and its releases.

use std::{io::Write, process::Stdio};

use super::history::{claim, publish, release};
use crate::support::{Execution, Project, config_map};

/// Each trial as `scenario verdict`.
pub fn verdicts(run: &Execution) -> Vec<String> {
    run.trials().iter().map(|trial| format!("{} {}", trial["scenario"], trial["verdict"]).replace('"', "")).collect()
}

#[test]
fn the_number_of_git_processes_does_not_grow_with_the_charts() {
    let processes = |charts: usize| {
        let project = Project::new();
        let write = |name: &str, version: &str| {
            let library = "dependencies: [{name: shared, version: 1.0.0, repository: 'file://../../shared'}]";
            project.write(&format!("charts/{name}/Chart.yaml"), format!("name: {name}\nversion: {version}\n{library}"));
        };
        project.write("shared/Chart.yaml", "{name: shared, version: 1.0.0, type: library}");
        let names = Vec::from_iter((0..charts).map(|number| format!("app-{number}")));
        for version in ["1.0.0", "1.1.0"] {
            for name in &names {
                write(name, version);
                release(&project, &format!("{name}-{version}"));
            }
        }
        names.iter().for_each(|name| write(name, "2.0.0"));
        let trace = tempfile::NamedTempFile::new().unwrap();
        let mut gate = project.command("gate --dry-run --since HEAD --format json");
        let run = Execution::of(gate.env("GIT_TRACE2", trace.path())).exits(0);
        assert_eq!(run.trials().len(), 2 * charts);
        std::fs::read_to_string(&trace).unwrap().lines().filter(|line| line.contains(" start ")).count()
    };
    let for_one = processes(1);
    assert!(for_one > 0, "git left no trace");
    assert_eq!(processes(6), for_one);
}

#[test]
fn a_breaking_release_fails_with_the_values_that_show_it() {
    let project = Project::new();
    let crd =
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: probes.example.test}
spec: {group: example.test, scope: Namespaced, names: {kind: Probe, plural: probes},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}";
    let probe = "apiVersion: example.test/v1\nkind: Probe\nmetadata: {name: app}";
    project.chart("probes", "1.0.0", &[crd]);
    project.write("charts/app/driftsim.yaml", "prerequisites: [{chart: ../../probes, release: probes}]");
    project.write("charts/app/ci/plain-values.yaml", "").write("charts/app/ci/stored-values.yaml", "stored: true");
    project.chart("charts/app", "1.0.0", &[probe, &format!("{{{{ if .Values.stored }}}}\n{}{{{{ end }}}}", claim(""))]);
    release(&project, "app-1.0.0");
    project.chart("charts/app", "2.0.0", &[probe, ""]);
    let run = project.driftsim("gate charts/app --format json --save saved/gate").exits(1);
    let expected = [
        "app 1.0.0 to 2.0.0, ci/plain-values.yaml pass",
        "app 1.0.0 to 2.0.0, ci/stored-values.yaml fail",
        "app 2.0.0 fresh install, ci/plain-values.yaml pass",
        "app 2.0.0 fresh install, ci/stored-values.yaml pass",
    ];
    assert_eq!(verdicts(&run), expected);
    assert_eq!(run.summary()[0], "error data-loss PersistentVolumeClaim/data upgrade");
    assert!(project.driftsim("validate saved").exits(0).stdout.contains("4 scenarios"));
}

#[test]
#[ignore = "nightly: it takes several trials, and other tests run the gate"]
fn a_published_chart_is_compared_with_its_tag_and_a_broken_one_is_inconclusive() {
    let project = Project::new();
    project.chart("app", "1.1.0", &[&config_map("app", "{a: tagged}")]);
    release(&project, "v1.1.0");
    project.chart("1.0.0", "1.0.0", &["{{ fail \"broken\" }}"]).chart(
        "1.1.0",
        "1.1.0",
        &[&config_map("app", "{a: b}")],
    );
    let address = publish(&project, &["1.0.0", "1.1.0"]);
    project.chart("app", "1.2.0", &[]).write("driftsim.yaml", "allow: [{check: version-mismatch, reason: known}]");
    let run = project.driftsim(&format!("gate app --from {address} --format json")).exits(3);
    assert_eq!(verdicts(&run), ["app 1.1.0 to 1.2.0 pass", "app 1.0.0 to 1.2.0 inconclusive"]);
    let found = &run.findings()[0];
    let unchecked = run.trials()[1]["not_checked"].to_string();
    assert_eq!((&found["check"], &found["accepted"]), (&"version-mismatch".into(), &"allowed".into()));
    assert!(found["message"].to_string().contains("templates/0.yaml differs"), "{found}");
    assert!(unchecked.contains("whether the published 1.0.0 matches its git tag"), "{unchecked}");
}

#[test]
fn without_a_release_nothing_passes() {
    let project = Project::new();
    project.chart("app", "1.0.0", &[]);
    assert!(project.driftsim("gate app").exits(2).stderr.contains("in no git repository"));
    release(&project, "nightly");
    assert!(project.driftsim("gate app").exits(2).stderr.contains("there is no release of app"));
    project.driftsim("gate app --from oci://127.0.0.1:1/app").exits(3);
}

fn service(name: &str, port: &str, annotations: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Service\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\nspec:\n  ports:\n  - port: {port}\n"
    )
}

#[test]
#[ignore = "nightly: unit tests cover which trials the gate plans"]
fn a_working_tree_that_upgrades_but_cannot_be_installed_fails() {
    let project = Project::new();
    let settings = config_map("app", "{a: b}");
    release(project.chart("app", "1.0.0", &[&settings]), "v1.0.0");
    let hook = service("setup", "70000", "helm.sh/hook: pre-install");
    let plain = service("web", "{{ if .Release.IsInstall }}70000{{ else }}80{{ end }}", "");
    for (template, expected) in [
        (hook, &["app 1.0.0 to 1.1.0 pass", "app 1.1.0 fresh install fail"][..]),
        (plain, &["app 1.0.0 to 1.1.0 fail"]),
    ] {
        let run = project.chart("app", "1.1.0", &[&settings, &template]).driftsim("gate app --format json").exits(1);
        assert_eq!(verdicts(&run), expected);
        let errors: Vec<_> = run.summary().into_iter().filter(|line| line.starts_with("error failed-step")).collect();
        assert!(errors.len() == 1 && errors[0].ends_with(" fresh-install"), "{:?}", run.summary());
    }
}

#[test]
#[ignore = "nightly: unit tests cover which trials the gate plans"]
fn a_new_values_file_is_upgraded_with_only_where_the_release_takes_it() {
    let project = Project::new();
    release(project.chart("app", "1.0.0", &[&service("web", "{{ .Values.port | default 80 }}", "")]), "v1.0.0");
    let named = service(
        "web",
        "{{ get (dict \"https\" 443) (toString .Values.port) | default .Values.port | default 80 }}",
        "",
    );
    project.chart("app", "1.1.0", &[&named]).write("app/ci/named-values.yaml", "port: https");
    let run = project.driftsim("gate app --format json").exits(0);
    assert_eq!(verdicts(&run), ["app 1.0.0 to 1.1.0 pass", "app 1.1.0 fresh install, ci/named-values.yaml pass"]);
    assert!(run.trials()[0]["not_checked"].to_string().contains("an upgrade from 1.0.0 with ci/named-values.yaml"));
    let run = project.write("app/ci/named-values.yaml", "port: 81").driftsim("gate app --format json").exits(0);
    assert_eq!(verdicts(&run), ["app 1.0.0 to 1.1.0, ci/named-values.yaml pass"]);
}

#[test]
#[ignore = "nightly: it takes several trials for one detail"]
fn piped_values_serve_every_trial_and_are_saved() {
    let project = Project::new();
    let template = config_map("app", "{a: '{{ required \"no colour\" .Values.colour }}'}");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData: {a: '{{ .Values.seed }}'}";
    for version in ["1.0.0", "1.1.0"] {
        release(project.chart("app", version, &[&template, secret]), &format!("v{version}"));
    }
    let mut gate = project.chart("app", "1.2.0", &[]).command("gate app -f /dev/stdin --save saved --format json");
    let mut gate = gate.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    gate.stdin.take().unwrap().write_all(b"colour: red\nseed: Zq81mmx0").unwrap();
    let run = Execution::from(gate.wait_with_output().unwrap()).exits(0);
    assert_eq!(verdicts(&run), ["app 1.1.0 to 1.2.0 pass", "app 1.0.0 to 1.2.0 pass"]);
    let saved = project.read("saved/app-1.0.0-to-1.2.0.scenario.yaml");
    assert!(saved.contains("colour: red") && !saved.contains("valuesFiles"), "{saved}");
    assert!(saved.contains("seed: placeholder") && !saved.contains("Zq81mmx0"), "{saved}");
}

#[test]
fn every_command_refuses_a_library_chart() {
    let project = Project::new();
    for version in ["1.0.0", "1.1.0"] {
        project.write("lib/Chart.yaml", format!("{{apiVersion: v2, name: lib, version: {version}, type: library}}"));
        release(&project, &format!("v{version}"));
    }
    project.write("a.scenario.yaml", "{version: 1, releases: {lib: {}}, steps: [{install: lib}]}");
    for command in [
        "gate lib",
        "upgrade git+.#lib@v1.0.0 @v1.1.0",
        "drift lib",
        "bisect lib",
        "path git+.#lib@v1.0.0 @v1.1.0",
        "new --from lib --to lib",
        "run a.scenario.yaml",
        "validate a.scenario.yaml",
        "bundle a.scenario.yaml",
    ] {
        assert!(project.driftsim(command).exits(2).stderr.contains("is a library chart"), "{command}");
    }
}

#[test]
#[ignore = "nightly: a test in `findings` covers a past release's fault"]
fn a_fault_of_the_release_is_a_warning_until_the_working_tree_has_it_too() {
    let project = Project::new();
    let pointing_at = |name: &str| {
        format!(
            "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: app}}
webhooks:
- name: app.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {{service: {{name: {name}, namespace: app}}}}
  rules: [{{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [cronjobs]}}]\n"
        )
    };
    let settings = config_map("app", "{a: b}");
    release(project.chart("app", "1.0.0", &[&settings, &pointing_at("gone")]), "v1.0.0");
    let run = project.chart("app", "1.1.0", &[&settings, ""]).driftsim("gate app --format json").exits(0);
    let found = &run.findings()[0];
    assert_eq!((&found["severity"], &found["step"]), (&"warning".into(), &"install".into()));
    assert!(found["message"].to_string().contains("1.0.0"), "{found}");
    let run = project.chart("app", "1.1.0", &[&settings, &pointing_at("gone")]).driftsim("gate app --format json");
    assert!(run.exits(1).summary().iter().any(|line| line.starts_with("error unreachable-webhook")));
}
