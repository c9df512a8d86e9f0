//! `upgrade`, `drift` and `fix` for a running release, and `snapshot`.

use std::{io::Read, os::unix::fs::PermissionsExt};

use flate2::read::GzDecoder;

use super::{message, running};
use crate::{
    clusters::{ProjectWithCache, existing::inventory},
    repro::assert_no_secret,
    support::{Project, config_map, deployment},
};

const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData: {password: '{{ .Values.password }}'}\n";

/// The release was scaled by hand, and someone has made a ConfigMap beside it.
const HISTORY: &str = "version: 1
releases: {app: {namespace: shop}}
steps:
- install: {chart: v1, values: {password: planted-in-values}}
- patch: {object: Deployment/app, merge: {spec: {replicas: 3}}, fieldManager: kubectl-edit}
- apply: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}]}
";

/// A Deployment that restarts when its Secret changes, and that reads this key of it.
fn workload(key: &str) -> String {
    let checksum = "annotations: {checksum: '{{ .Values.password | sha256sum }}'}";
    let variable = format!("env: [{{name: KEY, valueFrom: {{secretKeyRef: {{name: app, key: {key}}}}}}}]");
    deployment("app")
        .replace("{{ .Chart.Version }}'", &format!("1', {variable}"))
        .replace("{labels: {app: app}}", &format!("{{labels: {{app: app}}, {checksum}}}"))
        .replace("  selector:", "  replicas: 1\n  selector:")
}

/// A project with the running chart `v1`, and with three successors.
fn project() -> ProjectWithCache {
    let project = ProjectWithCache::new();
    (project.0.chart("v1", "1.0.0", &[&workload("password"), SECRET]))
        .chart("sound", "2.0.0", &[&workload("password"), SECRET, &config_map("new", "{a: b}")])
        .chart("clash", "2.0.0", &[&workload("password"), SECRET, &config_map("extra", "{a: b}")])
        .chart("keyless", "2.0.0", &[&workload("token"), SECRET]);
    project
}

fn unpacked(project: &Project, file: &str) -> String {
    let mut text = String::new();
    GzDecoder::new(std::fs::File::open(project.path().join(file)).unwrap()).read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_release_is_upgraded_with_its_history_and_its_cluster_is_only_read() {
    let project = project();
    let source = running(&project, HISTORY);
    let kubeconfig = source.split(' ').nth(1).unwrap();
    let before = inventory(kubeconfig.as_ref());

    let sound = project
        .driftsim(&format!("upgrade release:app sound -n shop {source} --helm 3 --format json --out out"))
        .exits(0);
    assert_eq!(sound.summary(), ["warning drift Deployment/app upgrade"]);
    assert!(message(&sound).contains("goes from 3 to 1"), "{}", sound.stdout);
    assert_eq!(sound.trials()[0]["effects"][0]["restarted"], serde_json::json!([]), "the substitute restarts no pod");
    assert!(project.0.read("out/report.md").lines().take(3).any(|line| line.contains("context driftsim")));
    project.driftsim(&format!("snapshot shop.snapshot -n shop {source}")).exits(0);
    assert_eq!(inventory(kubeconfig.as_ref()), before);

    for file in project.0.path().join("out").read_dir().unwrap().flatten().filter(|file| file.path().is_file()) {
        assert_no_secret(&file.path().to_string_lossy(), &std::fs::read_to_string(file.path()).unwrap());
    }
    assert_no_secret("the snapshot", &unpacked(&project.0, "shop.snapshot"));
    assert_eq!(project.0.path().join("shop.snapshot").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let clash = project.driftsim("upgrade release:app clash --snapshot shop.snapshot --format json").exits(1);
    assert_eq!(clash.summary(), ["error failed-step ConfigMap/extra upgrade"]);
}

#[test]
#[ignore = "nightly: each of its commands starts a cluster, and another test upgrades a copy"]
fn a_snapshot_serves_drift_fix_and_a_scenario() {
    let project = project();
    let source = running(&project, HISTORY);
    project.driftsim(&format!("snapshot shop.snapshot -n shop {source}")).exits(0);
    let from_file = |args: &str| project.driftsim(&format!("{args} --snapshot shop.snapshot --helm 3"));

    let changes = from_file("drift release:app --format json").exits(0).trials()[0]["manual_changes"].clone();
    let facts = ["field", "manager", "fate"].map(|key| changes[0][key].as_str().unwrap().to_string());
    assert_eq!(facts, ["spec.replicas", "kubectl-edit", "undone"], "{changes}");
    let steps = from_file("fix release:app clash").exits(0).stdout;
    assert!(steps.contains("context `driftsim`") && steps.contains("meta.helm.sh/release-name"), "{steps}");
    let keyless = from_file("upgrade release:app keyless --format json --save saved.scenario.yaml").exits(1);
    assert!(keyless.summary().contains(&"error stuck-rollout Deployment/app upgrade".into()), "{}", keyless.stdout);
    assert_eq!(project.driftsim("run saved.scenario.yaml --format json").exits(1).summary(), keyless.summary());
}

#[test]
fn mistakes_about_a_copy_are_refused_with_their_cause() {
    let project = Project::new();
    project.chart("v2", "2.0.0", &[]).write("notes.txt", "Words.").write("cluster/sync.yaml", "");
    for (args, cause) in [
        ("upgrade release:app v2 --snapshot notes.txt", "notes.txt: this is no snapshot"),
        ("upgrade release:app v2 --snapshot absent", "absent: cannot read the snapshot"),
        ("upgrade release:app v2 --snapshot notes.txt --context prod", "takes the place of --kubeconfig and --context"),
        ("upgrade release:app v2 --old-set a=b", "has the values that Helm has stored"),
        ("upgrade v2 v2 --snapshot notes.txt", "nothing here starts from the snapshot"),
        ("snapshot notes.txt", "it exists and is no snapshot"),
        ("repo cluster --live", "need --base"),
    ] {
        let run = project.driftsim(args).exits(2);
        assert!(run.stderr.contains(cause), "{args}: {}", run.stderr);
    }
    assert_eq!(project.read("notes.txt"), "Words.");
}
