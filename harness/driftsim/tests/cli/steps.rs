//! The steps in which the user acts, such as `apply`, `patch`, `run` and `assert`.

use crate::support::{Project, config_map};

const OBJECTS: &str = "
apiVersion: example.test/v1
kind: Note
metadata: {name: first}
spec: {words: [a]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: notes.example.test}
spec:
  group: example.test
  names: {kind: Note, plural: notes}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

const STEPS: &str = "
version: 1
releases: {left: {namespace: one}, right: {namespace: two}}
steps:
- install: {release: left, chart: chart}
- install: {release: right, chart: chart}
- assert: {object: ConfigMap/settings, count: 2}
- apply: {file: objects.yaml, release: right}
- patch: {object: Note/two/first, json: [{op: add, path: /spec/words/-, value: b}]}
- run: {command: [kubectl, label, -n, two, note/first, 'seen=yes']}
- wait: {object: Note/first, fields: {'spec.words[1]': b, metadata.labels.seen: 'yes'}}
- assert: {name: wrong-value, object: Note/first, fields: {spec.words: [a]}}
- assert: {name: wrong-kind, object: ConfigMpa/settings, absent: true}
- delete: Note/*
- assert: {object: Note/*, absent: true}
- wait: {name: never, object: ConfigMap/setings, timeout: 100ms}
- delete: ConfigMap/settings
- uninstall: left
";

#[test]
fn steps_act_as_written_and_failures_give_the_state_found() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("settings", "{}")]).write("objects.yaml", OBJECTS);
    let run = project.run(STEPS, "--allow-exec").exits(1);
    let messages: Vec<_> = run.findings().iter().map(|found| found["evidence"].as_str().unwrap().to_string()).collect();
    assert_eq!(
        messages,
        [
            r#"Step wrong-value failed: spec.words of Note/first should be ["a"], but is ["a","b"]."#,
            "Step wrong-kind failed: the cluster has never served the kind in ConfigMpa/settings (did you mean ConfigMap?).",
            "Step never failed: after 100ms, no object matches ConfigMap/setings (there is one named settings).",
        ]
    );
    let steps = &run.trials()[0]["steps"];
    assert_eq!((&steps[12]["outcome"], &steps[13]["outcome"]), (&"skipped".into(), &"succeeded".into()));
}

#[test]
#[ignore = "nightly: it installs six releases through Flux"]
fn passes_grow_with_the_releases_and_not_with_their_square() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("'{{ .Release.Name }}'", "{}")]);
    let each = |line: fn(u8) -> String| (0..6).map(line).collect::<String>();
    let releases = each(|n| format!("  r{n}:\n"));
    let steps = each(|n| format!("- install: {{release: r{n}, chart: chart}}\n"));
    let scenario = format!("version: 1\nreleases:\n{releases}steps:\n{steps}");
    let trial = &project.run(&scenario, "--engine flux --controllers model --out out").exits(0).trials()[0];
    let recording = project.read(&format!("out/{}", trial["recording"].as_str().unwrap()));
    let passes = recording.matches(r#""event":{"engine":"#).count();
    assert!((6..=12).contains(&passes), "{passes} passes");
}
