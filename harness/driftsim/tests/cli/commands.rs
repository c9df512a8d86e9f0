//! The commands, their exit codes and what they save.

use std::{fs, path::Path};

use driftsim_core::checks::CheckId;

use crate::support::{Execution, Project, config_map, deployment, repository};

const SCENARIO: &str = "version: 1\nreleases: {app: }\nsteps:\n- install: chart\n";

fn project() -> Project {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("settings", "{a: b}")]);
    project
}

/// The content of every file below `dir`.
fn texts_under(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { texts_under(&path) } else { vec![fs::read_to_string(path).unwrap()] })
        .collect()
}

#[test]
fn bad_input_exits_2_and_starts_nothing() {
    let project = project();
    project
        .write("typo.yml", SCENARIO.replace("install", "instal"))
        .write("good.yaml", SCENARIO)
        .write("empty/readme", "");
    project.write("exec.yaml", format!("{SCENARIO}- run: {{command: [touch, ran]}}\n"));
    project.write("old.yaml", format!("{SCENARIO}matrix: {{kubernetes: [1.34, 1.20]}}\n"));
    for (arguments, cause) in [
        ("run good.yaml typo.yml", "typo.yml:4:3: unknown word `instal`"),
        ("validate typo.yml", "did you mean `install`?"),
        ("run empty", "holds no scenario"),
        ("run old.yaml", "old.yaml:5:29: "),
        ("run exec.yaml", "--allow-exec"),
        ("run good.yaml --tag slow", "unknown tag `slow`"),
        ("run good.yaml --helm 2", "2"),
        ("upgrade chart missing", "missing"),
        ("upgrade chart chart -f missing.yaml", "missing.yaml: cannot read it"),
        ("upgrade chart chart --set a", "KEY=VALUE"),
        ("upgrade chart chart --release Bad_Name", "not a valid release name"),
        ("upgrade chart chart --engine argo", "argocd"),
        ("replay good.yaml", "good.yaml:1:"),
        ("explain leaked-webook", "did you mean `leaked-webhook`?"),
    ] {
        let run = project.driftsim(arguments).exits(2);
        assert!(run.stderr.contains(cause) && !run.stderr.contains("starting"), "{arguments}: {}", run.stderr);
        assert_eq!(run.stdout, "");
    }
    assert!(!project.path().join("ran").exists());
}

#[test]
fn a_folder_of_scenarios_that_cannot_run_is_no_pass() {
    let project = project();
    project.write("remote.scenario.yml", format!("{SCENARIO}tags: [network]\n"));
    project.write("exec.scenario.yaml", format!("{SCENARIO}- run: {{command: [ls]}}\n"));
    let run = project.driftsim("run .").exits(2);
    assert!(
        run.stderr.contains("remote: needs --network") && run.stderr.contains("needs --allow-exec"),
        "{}",
        run.stderr
    );
    let listed = project.driftsim("list . --format json --network").exits(0).json();
    assert_eq!((&listed["scenarios"][1]["cells"][0], &listed["scenarios"][1]["not_run"]), (&"helm".into(), &().into()));
}

#[test]
fn the_bundled_scenarios_are_valid_and_every_check_is_explained() {
    let project = Project::new();
    Execution::of(project.command("validate").current_dir(repository())).exits(0);
    let checks = project.driftsim("explain").exits(0).stdout;
    assert_eq!(checks.lines().count(), CheckId::ALL.len());
    for id in checks.lines().map(|line| line.split(' ').next().unwrap()) {
        assert!(project.driftsim(&format!("explain {id}")).exits(0).stdout.contains("\n### "), "{id}");
    }
}

#[test]
fn a_missing_program_is_inconclusive_and_says_so() {
    let project = project();
    let run = Execution::of(
        project
            .command("upgrade chart chart --offline --format json")
            .env("DRIFTSIM_CACHE", project.path().join("cache")),
    );
    let trial = &run.exits(3).trials()[0];
    assert!(trial["inconclusive"][0].as_str().unwrap().contains("offline"), "{trial}");
}

#[test]
fn a_baseline_that_does_not_install_is_inconclusive() {
    let project = project();
    project.chart("broken", "0.9.0", &["{{ required \"set a name\" .Values.name }}"]);
    let run = project.driftsim("upgrade broken chart").exits(3);
    assert!(run.stdout.contains("set a name") && run.stdout.contains("the baseline failed"), "{}", run.stdout);
}

#[test]
fn an_upgrade_saves_a_recording_without_secrets_that_replays_to_the_same_report() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: {{ .Values.password }}}\n";
    let leaky = config_map("leaky", "{url: 'db?p={{ .Values.password }}', encoded: {{ .Values.password | b64enc }}}");
    let refused = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bad, labels: {a: '{{ .Values.password }} !'}}\n";
    let project = Project::new();
    project.chart("one", "1.0.0", &[secret, &leaky]).chart("two", "2.0.0", &[secret, &leaky, refused]);
    let run = project.driftsim("upgrade one two --set password=planted-Pa55 --out out --format json").exits(1);
    assert_eq!(run.summary(), ["error failed-step ConfigMap/bad upgrade"]);
    for text in texts_under(&project.path().join("out")).iter().chain([&run.stdout, &run.stderr]) {
        assert!(!text.contains("planted-Pa55") && !text.contains("cGxhbnRlZC1QYTU1"));
    }
    assert_eq!(project.read("out/report.json"), run.stdout);
    assert_eq!(project.driftsim("replay out/app_1.0.0_to_2.0.0_helm.jsonl --format json").exits(1).stdout, run.stdout);
}

#[test]
fn drift_shows_what_each_engine_does_about_each_object() {
    let project = Project::new();
    project.chart(
        "chart",
        "1.0.0",
        &[&config_map("settings", "{a: b}"), &deployment("web").replacen("spec:\n", "spec:\n  replicas: 1\n", 1)],
    );
    let run = project.driftsim("drift chart --engine helm,argocd").exits(0);
    let rows = run.stdout.lines().map(|line| line.split('│').map(str::trim).collect::<Vec<_>>().join("|"));
    assert_eq!(
        rows.filter(|row| row.contains("missed")).collect::<Vec<_>>(),
        [
            "|ConfigMap/settings|edited data.a|missed|healed|",
            "|Deployment/web|edited spec.replicas|missed|healed|",
            "|ConfigMap/settings|deleted|missed|healed|",
            "|Deployment/web|deleted|missed|healed|",
        ]
    );
}
