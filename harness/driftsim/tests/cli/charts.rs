//! Chart references from the command line to the report. Each kind of source is tested beside its code.

use std::{fs, process::Command};

use crate::support::{Project, config_map};

#[test]
fn an_upgrade_runs_between_two_tags_of_a_repository() {
    let project = Project::new();
    let git = |args: &str| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(project.path());
        let output =
            git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(args.split(' ')).output();
        assert!(output.unwrap().status.success(), "git {args}");
    };
    git("init");
    for version in ["1.0.0", "2.0.0"] {
        project.chart("app", version, &[&config_map("settings", "{a: b}")]);
        git("add app");
        git("commit --message=release");
        git(&format!("tag v{version}"));
    }
    fs::remove_dir_all(project.path().join("app")).unwrap();
    let run = project.driftsim("upgrade git+.#app@v1.0.0 @v2.0.0 --format json --out out").exits(0);
    assert_eq!(run.summary(), [""; 0]);
    let mut saved = fs::read_dir(project.path().join("out")).unwrap().map(|entry| entry.unwrap().path());
    let recording = fs::read_to_string(saved.find(|path| path.extension() == Some("jsonl".as_ref())).unwrap()).unwrap();
    assert!(recording.contains(r#""tag":"v1.0.0""#) && recording.contains(r#""tag":"v2.0.0""#));
}

#[test]
fn a_password_in_a_reference_reaches_no_output() {
    let project = Project::new();
    for (chart, code) in [
        ("git+http://me:sesame@127.0.0.1:1/r#app@v1", 3),
        ("oci://me:sesame@127.0.0.1:1/app@1.0.0", 3),
        ("http://me:sesame@127.0.0.1:1#app@1.0.0", 3),
        ("http://me:sesame@127.0.0.1:1#app", 2),
    ] {
        let scenario = format!("version: 1\nreleases: {{app: {{}}}}\nsteps:\n- install: '{chart}'\n");
        for run in [project.driftsim(&format!("upgrade {chart} {chart} --format json")), project.run(&scenario, "")] {
            let run = run.exits(code);
            assert!(!run.stdout.contains("sesame") && !run.stderr.contains("sesame"), "{run:?}");
        }
    }
}

#[test]
fn a_schema_that_offline_withholds_is_no_fault_of_the_chart() {
    let project = Project::new();
    let settings = config_map("settings", "{a: b}");
    project.chart("old", "1.0.0", &[&settings]).chart("new", "1.1.0", &[&settings]);
    project.write("new/values.schema.json", r#"{"$ref": "https://schemas.example.test/any.json"}"#);
    let run = project.driftsim("upgrade old new --offline --format json").exits(3);
    assert!(run.stdout.contains("--offline forbids fetching from https://schemas.example.test"), "{}", run.stdout);
}
