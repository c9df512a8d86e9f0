//! One suite for the simulated kubelet and a real one: a row for each condition for starting a container.

use std::collections::BTreeMap;

use driftsim_core::object::{items, text};
use serde_json::Value;

use crate::support::{Project, config_map};

/// A pod's name, more of its container and more of its spec. Then its phase, its containers' states and its warning.
const ROWS: [(&str, &str, &str, &str); 22] = [
    ("plain", "", "", "Running ready"),
    (
        "env-secret",
        "envFrom: [secretRef: {name: gone}]",
        "",
        r#"Pending CreateContainerConfigError; Failed: Error: secret "gone" not found"#,
    ),
    (
        "env-map",
        "envFrom: [configMapRef: {name: gone}]",
        "",
        r#"Pending CreateContainerConfigError; Failed: Error: configmap "gone" not found"#,
    ),
    (
        "env-secret-key",
        "env: [{name: A, valueFrom: {secretKeyRef: {name: own, key: b}}}]",
        "",
        "Pending CreateContainerConfigError; Failed: Error: couldn't find key b in Secret app/own",
    ),
    (
        "env-map-key",
        "env: [{name: A, valueFrom: {configMapKeyRef: {name: own, key: b}}}]",
        "",
        "Pending CreateContainerConfigError; Failed: Error: couldn't find key b in ConfigMap app/own",
    ),
    (
        "env-optional",
        "env: [{name: A, valueFrom: {secretKeyRef: {name: gone, key: b, optional: true}}}]",
        "",
        "Running ready",
    ),
    (
        "volume-secret",
        MOUNT,
        "volumes: [{name: v, secret: {secretName: gone}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
    (
        "volume-map",
        MOUNT,
        "volumes: [{name: v, configMap: {name: gone}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : configmap "gone" not found"#,
    ),
    (
        "volume-secret-key",
        MOUNT,
        "volumes: [{name: v, secret: {secretName: own, items: [{key: b, path: b}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : references non-existent secret key: b"#,
    ),
    (
        "volume-map-key",
        MOUNT,
        "volumes: [{name: v, configMap: {name: own, items: [{key: b, path: b}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : configmap references non-existent config key: b"#,
    ),
    (
        "volume-projected",
        MOUNT,
        "volumes: [{name: v, projected: {sources: [secret: {name: gone}]}}]",
        r#"Pending ContainerCreating; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
    ("volume-optional", MOUNT, "volumes: [{name: v, secret: {secretName: gone, optional: true}}]", "Running ready"),
    ("volume-unmounted", "", "volumes: [{name: v, secret: {secretName: gone}}]", "Running ready"),
    ("claim", MOUNT, "volumes: [{name: v, persistentVolumeClaim: {claimName: gone}}]", "Pending; FailedScheduling: 0/"),
    (
        "root",
        "securityContext: {runAsUser: 0}",
        "securityContext: {runAsNonRoot: true}",
        "Pending CreateContainerConfigError; Failed: Error: container's runAsUser breaks non-root policy",
    ),
    (
        "root-allowed",
        "securityContext: {runAsUser: 0, runAsNonRoot: false}",
        "securityContext: {runAsNonRoot: true}",
        "Running ready",
    ),
    (
        "readiness-port",
        "readinessProbe: {tcpSocket: {port: web}, periodSeconds: 1}",
        "",
        r#"Running unready; Unhealthy: Readiness probe errored and resulted in unknown state: strconv.Atoi: parsing "web": invalid syntax"#,
    ),
    (
        "startup-port",
        "startupProbe: {tcpSocket: {port: web}, periodSeconds: 1}",
        "",
        r#"Running unready; Unhealthy: Startup probe errored and resulted in unknown state: strconv.Atoi: parsing "web": invalid syntax"#,
    ),
    (
        "init-blocked",
        "",
        "initContainers: [{name: init, image: IMAGE, envFrom: [secretRef: {name: gone}]}]",
        r#"Pending CreateContainerConfigError PodInitializing; Failed: Error: secret "gone" not found"#,
    ),
    (
        "init-image",
        "",
        "initContainers: [{name: init, image: 'driftsim.invalid/stand-in:'}]",
        r#"Pending InvalidImageName PodInitializing; InspectFailed: Failed to apply default image tag "driftsim.invalid/stand-in:""#,
    ),
    (
        "init-done",
        "envFrom: [secretRef: {name: gone}]",
        "initContainers: [{name: init, image: IMAGE, args: [--exit=0]}]",
        r#"Pending Completed CreateContainerConfigError; Failed: Error: secret "gone" not found"#,
    ),
    (
        "init-unmounted",
        MOUNT,
        "initContainers: [{name: init, image: IMAGE}], volumes: [{name: v, secret: {secretName: gone}}]",
        r#"Pending PodInitializing PodInitializing; FailedMount: MountVolume.SetUp failed for volume "v" : secret "gone" not found"#,
    ),
];

const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";

fn pod((name, container, spec, _): &(&str, &str, &str, &str)) -> String {
    let spec = format!(
        "{{terminationGracePeriodSeconds: 1, containers: [{{name: main, image: IMAGE, {container}}}], {spec}}}"
    );
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {spec}\n")
        .replace("IMAGE", "'driftsim.invalid/stand-in:1.0.0'")
}

fn state(pod: &Value) -> String {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let words = containers.map(|container| {
        let reason = ["waiting", "terminated"].iter().find_map(|state| container["state"][state]["reason"].as_str());
        reason.unwrap_or(if container["ready"] == true { "ready" } else { "unready" })
    });
    Vec::from_iter([text(&status["phase"])].into_iter().chain(words)).join(" ")
}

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
    let differs = |(name, _, _, expected): &(&str, &str, &str, &str)| {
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
