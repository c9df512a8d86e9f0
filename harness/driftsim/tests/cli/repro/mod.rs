//! A bundle carries a fault from one machine to another.

mod guards;

use std::{collections::BTreeMap, fs, io::Read, path::Path};

use flate2::read::GzDecoder;

use crate::{
    nightly::without_programs,
    support::{Project, config_map},
};

/// A Secret whose values all start with `planted`.
const SECRETS: &str = "apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ .Values.password | quote }}, url: 'db://{{ .Values.dsn }}/x', fixed: planted-in-template}
data: {encoded: {{ .Values.encoded }}}
";

const SCENARIO: &str = "version: 1
# password: planted-in-comment
matrix: {helm: 3}
releases: {app: }
steps:
- install: {chart: one, valuesFiles: values.yaml, set: ['password=planted\\,in-set', replicas=2]}
- apply: objects.yaml
- upgrade: two
";

/// The text of each file in a bundle, by its path.
pub fn unpacked(bundle: &Path) -> BTreeMap<String, String> {
    let mut archive = tar::Archive::new(GzDecoder::new(fs::File::open(bundle).unwrap()));
    let file = |entry: std::io::Result<tar::Entry<_>>| {
        let mut entry = entry.unwrap();
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().display().to_string(), text)
    };
    archive.entries().unwrap().map(file).collect()
}

/// Asserts that `text` does not hold the word `planted`, in plain text or in base64.
#[track_caller]
pub fn assert_no_secret(name: &str, text: &str) {
    assert!(!text.contains("planted") && !text.contains("cGxhbnRlZ"), "{name}: {text:.3000}");
}

#[test]
fn a_bundle_carries_a_fault_and_no_secret_to_another_folder() {
    let frozen = |value: &str| {
        config_map("frozen", &format!("{{a: {value}, replicas: '{{{{ .Values.replicas }}}}'}}\nimmutable: true"))
    };
    let author = Project::new();
    author
        .chart("one", "1.0.0", &[SECRETS, &frozen("old")])
        .chart("two", "2.0.0", &[SECRETS, &frozen("new")])
        .write("one/values.yaml", "# Kept.\nadminToken: planted-in-defaults\n")
        .write("two/ci/test-values.yaml", "apiKey: plantedword\n")
        .write(
            "values.yaml",
            "\u{feff}dsn: planted-under-a-plain-key\r\nencoded: cGxhbnRlZC1pbi1iYXNlNjQ=\r\nmode: '0644'\r\n",
        )
        .write("objects.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: own}\nstringData: {note: plantedhere}\n")
        .write("issue.scenario.yaml", SCENARIO);
    let made = author.driftsim("bundle issue.scenario.yaml --output issue.tgz --out out --format json").exits(0);
    let fault = ["error failed-step ConfigMap/frozen upgrade"];
    assert_eq!(made.summary(), fault);
    let files = unpacked(&author.path().join("issue.tgz"));
    files.iter().for_each(|(name, text)| assert_no_secret(name, text));
    for format in ["txt", "json", "md", "xml", "html"] {
        assert_no_secret(format, &author.read(&format!("out/report.{format}")));
    }
    assert!(files["bundle/charts/1-app-1.0.0/values.yaml"].starts_with("# Kept.\nadminToken: placeholder"));
    assert!(files["bundle/bundled.scenario.yaml"].contains("replicas=2"), "{}", files["bundle/bundled.scenario.yaml"]);
    assert!(author.driftsim("bundle issue.scenario.yaml --output issue.tgz").exits(2).stderr.contains("exists"));

    let receiver = Project::new();
    receiver.write("download", fs::read(author.path().join("issue.tgz")).unwrap());
    drop(author);
    assert_eq!(receiver.driftsim("replay download --format json").exits(1).summary(), fault);
    let again = receiver.driftsim("run download --repeat 2 --format json").exits(1);
    assert_eq!(again.summary(), [fault, fault].concat());
    let trial = &again.trials()[0];
    let programs = &made.trials()[0]["programs"];
    let helm = programs["helm"].as_str().unwrap();
    let kubernetes = programs["kube-apiserver"].as_str().unwrap();
    assert_eq!((&trial["cell"], &trial["programs"]), (&format!("helm-{helm},k8s-{kubernetes},run-1").into(), programs));
    assert_eq!(trial["steps"][0]["chart"]["reference"], "bundle:one");
    let frequency = &again.json()["repeats"][0]["findings"][0];
    assert_eq!((&frequency["appeared"], &frequency["of"]), (&2.into(), &2.into()));
}

#[test]
fn a_bundle_takes_the_files_of_commands_and_only_a_recording_of_its_own_scenario() {
    let scenario = "version: 1\nreleases: {app: }\nsteps: [install: chart, run: {command: [sh, ./bin/check.sh]}]\n";
    let project = Project::new();
    project
        .chart("chart", "1.0.0", &[&config_map("settings", "{a: b}")])
        .write("bin/check.sh", "curl --token=planted-in-script\n")
        .write("chart/values.schema.json", r#"{"$defs": {"unused": {"$ref": "common.json"}}}"#)
        .write("own.yaml", scenario)
        .write("other.yaml", scenario.replace("run:", "upgrade, run:"));
    assert!(project.driftsim("bundle own.yaml").exits(2).stderr.contains("--allow-exec"));
    let saved = without_programs(&project, "run own.yaml --allow-exec --out out --format json").exits(3).trials();
    let recording = format!("--recording out/{}", saved[0]["recording"].as_str().unwrap());
    let refused = project.driftsim(&format!("bundle other.yaml -o b.tgz {recording}")).exits(2);
    assert!(refused.stderr.contains("other steps or other charts") && !project.path().join("b.tgz").exists());
    let made = project.driftsim(&format!("bundle own.yaml -o b.tgz {recording}")).exits(3);
    assert!(made.stdout.contains("values.schema.json is left out"), "{}", made.stdout);
    assert_eq!(unpacked(&project.path().join("b.tgz"))["bundle/bin/check.sh"], "curl --token=placeholder1xxxxxxxx\n");
    assert!(project.driftsim("run b.tgz").exits(2).stderr.contains("--allow-exec"));
}
