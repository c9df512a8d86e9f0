//! One suite for the simulated kubelet and a real one: a row for each condition for starting a container.

use std::collections::BTreeMap;

use driftsim_core::object::{items, text};
use serde_json::Value;

use crate::support::{Project, config_map};

/// One pod, and what a kubelet must make of it.
struct PodCase {
    name: &'static str,
    /// Further fields of the pod's container.
    container: &'static str,
    /// Further fields of the pod's spec.
    spec: &'static str,
    /// The pod's phase and its containers' states. After a semicolon follows the start of its warning Event.
    expected: &'static str,
}

const fn row(name: &'static str, container: &'static str, spec: &'static str, expected: &'static str) -> PodCase {
    PodCase { name, container, spec, expected }
}

const ROWS: [PodCase; 22] = [
    row("plain", "", "", "Running ready"),
    row(
        "env-secret",
        "envFrom: [secretRef: {name: gone}]",
        "",
        r#"Pending CreateContainerConfigError; Failed: Error: secret "gone" not found"#,
    ),
    row(
        "env-map",
        "envFrom: [configMapRef: {name: gone}]",
        "",
        r#"Pending CreateContainerConfigError; Failed: Error: configmap "gone" not found"#,
    ),
    row(
        "env-secret-key",
        "env: [{name: A, valueFrom: {secretKeyRef: {name: own, key: b}}}]",
        "",
        "Pending CreateContainerConfigError; Failed: Error: couldn't find key b in Secret app/own",
    ),
    row(
        "env-map-key",
        "env: [{name: A, valueFrom: {configMapKeyRef: {name: own, key: b}}}]",
        "",
        "Pending CreateContainerConfigError; Failed: Error: couldn't find key b in ConfigMap app/own",
    ),
    row(
        "env-optional",
        "env: [{name: A, valueFrom: {secretKeyRef: {name: gone, key: b, optional: true}}}]",
        "",
        "Running ready",
    ),
    row(
        "volume-secret",
        MOUNT,
        "volumes: [{name: v, secret: {secretName: gone}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
    row(
        "volume-map",
        MOUNT,
        "volumes: [{name: v, configMap: {name: gone}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : configmap "gone" not found"#,
    ),
    row(
        "volume-secret-key",
        MOUNT,
        "volumes: [{name: v, secret: {secretName: own, items: [{key: b, path: b}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : references non-existent secret key: b"#,
    ),
    row(
        "volume-map-key",
        MOUNT,
        "volumes: [{name: v, configMap: {name: own, items: [{key: b, path: b}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : configmap references non-existent config key: b"#,
    ),
    row(
        "volume-projected",
        MOUNT,
        "volumes: [{name: v, projected: {sources: [secret: {name: gone}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
    row("volume-optional", MOUNT, "volumes: [{name: v, secret: {secretName: gone, optional: true}}]", "Running ready"),
    row("volume-unmounted", "", "volumes: [{name: v, secret: {secretName: gone}}]", "Running ready"),
    row(
        "claim",
        MOUNT,
        "volumes: [{name: v, persistentVolumeClaim: {claimName: gone}}]",
        "Pending; FailedScheduling: 0/",
    ),
    row(
        "root",
        "securityContext: {runAsUser: 0}",
        "securityContext: {runAsNonRoot: true}",
        "Pending CreateContainerConfigError; Failed: Error: container's runAsUser breaks non-root policy",
    ),
    row(
        "root-allowed",
        "securityContext: {runAsUser: 0, runAsNonRoot: false}",
        "securityContext: {runAsNonRoot: true}",
        "Running ready",
    ),
    row(
        "readiness-port",
        "readinessProbe: {tcpSocket: {port: web}, periodSeconds: 1}",
        "",
        r#"Running unready; Unhealthy: Readiness probe errored and resulted in unknown state: strconv.Atoi: parsing "web": invalid syntax"#,
    ),
    row(
        "startup-port",
        "startupProbe: {tcpSocket: {port: web}, periodSeconds: 1}",
        "",
        r#"Running unready; Unhealthy: Startup probe errored and resulted in unknown state: strconv.Atoi: parsing "web": invalid syntax"#,
    ),
    row(
        "init-blocked",
        "",
        "initContainers: [{name: init, image: IMAGE, envFrom: [secretRef: {name: gone}]}]",
        r#"Pending CreateContainerConfigError PodInitializing; Failed: Error: secret "gone" not found"#,
    ),
    row(
        "init-image",
        "",
        "initContainers: [{name: init, image: 'driftsim.invalid/stand-in:'}]",
        r#"Pending InvalidImageName PodInitializing; InspectFailed: Failed to apply default image tag "driftsim.invalid/stand-in:""#,
    ),
    row(
        "init-done",
        "envFrom: [secretRef: {name: gone}]",
        "initContainers: [{name: init, image: IMAGE, args: [--exit=0]}]",
        r#"Pending Completed CreateContainerConfigError; Failed: Error: secret "gone" not found"#,
    ),
    row(
        "init-unmounted",
        MOUNT,
        "initContainers: [{name: init, image: IMAGE}], volumes: [{name: v, secret: {secretName: gone}}]",
        r#"Pending PodInitializing PodInitializing; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
];

const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";

fn pod(PodCase { name, container, spec, .. }: &PodCase) -> String {
    let spec = format!(
        "{{terminationGracePeriodSeconds: 1, containers: [{{name: main, image: IMAGE, {container}}}], {spec}}}"
    );
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {spec}\n")
        .replace("IMAGE", "'driftsim.invalid/stand-in:1.0.0'")
}

/// A pod's phase and the state of each container, in the words of `PodCase::expected`.
fn state(pod: &Value) -> String {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let words = containers.map(|container| {
        let reason = ["waiting", "terminated"].iter().find_map(|state| container["state"][state]["reason"].as_str());
        reason.unwrap_or(if container["ready"] == true { "ready" } else { "unready" })
    });
    Vec::from_iter([text(&status["phase"])].into_iter().chain(words)).join(" ")
}

/// Delivers all pods in one upgrade on this kind of cluster, and compares the recording with the rows.
fn conforms(cluster: &str) {
    let project = Project::new();
    let pods = Vec::from_iter(ROWS.iter().map(pod));
    let own = [config_map("own", "{a: b}"), config_map("own", "{a: Yg==}").replace("ConfigMap", "Secret")];
    project.chart("old", "1.0.0", &own.each_ref().map(String::as_str));
    project.chart("new", "2.0.0", &Vec::from_iter(own.iter().chain(&pods).map(String::as_str)));
    let scenario =
        "version: 1\nimages: [driftsim.invalid/stand-in]\nreleases: {app: }\nsteps: [install: old, upgrade: new]";
    let run = project.run(scenario, &format!("--cluster {cluster} --out out")).exits(1);

    let mut states = BTreeMap::new();
    let mut warnings = BTreeMap::<_, Vec<_>>::new();
    for line in project.read(&format!("out/{}", text(&run.trials()[0]["recording"]))).lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        let object = &entry["event"]["change"]["object"];
        let event = &entry["event"]["kubernetes"];
        if object["kind"] == "Pod" {
            states.insert(text(&object["metadata"]["name"]).to_string(), state(object));
        } else if event["warning"] == true {
            let warning = format!("{}: {}", text(&event["reason"]), text(&event["message"]));
            warnings.entry(text(&event["object"]["name"]).to_string()).or_default().push(warning);
        }
    }
    let findings = Value::from(run.findings()).to_string();
    let differs = |PodCase { name, expected, .. }: &PodCase| {
        let (state, warning) = expected.split_once("; ").unwrap_or((expected, ""));
        let seen = warnings.get(*name).cloned().unwrap_or_default();
        let is_warned = warning.is_empty() || seen.iter().any(|own| own.starts_with(warning));
        let is_reported = [' ', ',', '.'].iter().any(|end| findings.contains(&format!("Pod/{name}{end}")));
        // A finding names five pods at most.
        let agrees = states[*name] == state
            && is_warned
            && (is_reported != warning.is_empty() || expected.contains("secret \"gone"));
        (!agrees).then(|| format!("{name}: {} {seen:?}, reported: {is_reported}", states[*name]))
    };
    assert_eq!(Vec::from_iter(ROWS.iter().filter_map(differs)), [""; 0]);
}

#[test]
fn the_simulated_kubelet_conforms() {
    conforms("local");
}

#[test]
#[ignore = "needs Docker"]
fn on_kind_the_real_kubelet_conforms() {
    crate::clusters::node_image();
    conforms("kind");
}
