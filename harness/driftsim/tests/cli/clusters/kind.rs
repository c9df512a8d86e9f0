//! Trials on kind, where real pods run.
//!
//! The ignored tests need what `tools/kind/engine start` provides, or DRIFTSIM_NODE_IMAGE and `tools/kind/stand-in`.

use std::process::Command;

use rustix::process::Signal;

use super::{ProjectWithCache, node_image, stop};
use crate::{
    support::{Execution, Project, config_map, deployment, repository},
    workflows::history::release,
};

const STAND_IN: &str = "driftsim.invalid/stand-in";

pub fn docker(args: &str) -> String {
    Execution::of(Command::new("docker").args(args.split(' '))).exits(0).stdout
}

/// Runs a bundled scenario on both clusters, and returns the errors that they agree on.
fn agreed_errors(scenario: &str, cell: &str) -> Vec<String> {
    node_image();
    let project = Project::new();
    let mut command = project.command(&format!("run --cluster local,kind --format json {cell}"));
    let run = Execution::of(command.arg(repository().join("scenarios").join(scenario))).exits(0);
    let errors = |trial: &serde_json::Value| {
        let findings = trial["findings"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
        let line = |found: &serde_json::Value| {
            ["/check", "/object/name", "/step"].map(|at| found.pointer(at).unwrap().as_str().unwrap()).join(" ")
        };
        findings.map(line).collect::<Vec<_>>()
    };
    let [local, kind] = &run.trials()[..] else { panic!("{}", run.stdout) };
    assert!(local["simulated"].to_string().contains("kubelet"), "{local}");
    assert!(!kind["simulated"].to_string().contains("kubelet"), "{kind}");
    assert_eq!(errors(local), errors(kind));
    errors(kind)
}

#[test]
#[ignore = "nightly, with Docker: other tests run a real operator"]
fn on_kind_a_real_operators_finalizer_deadlocks_a_hook_under_helm() {
    let errors = agreed_errors("hook-finalizer-deadlock/fault.scenario.yaml", "--engine helm --helm 3");
    assert_eq!(errors, ["delete-recreate default upgrade"]);
}

#[test]
#[ignore = "nightly, with Docker: other tests run a real operator"]
fn on_kind_a_flux_upgrade_leaves_a_hooks_webhook() {
    let errors = agreed_errors("hook-webhook-left/fault.scenario.yaml", "--engine flux");
    assert_eq!(errors, ["leaked-webhook porter upgrade"]);
}

#[test]
#[ignore = "nightly, with Docker: other tests run real pods"]
fn on_kind_a_pod_reaches_a_companion_by_name_and_one_that_cannot_start_says_why() {
    node_image();
    let project = Project::new();
    let visit = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: visit}}\nspec:\n  template:\n    spec:
      restartPolicy: OnFailure\n      containers: [{{name: main, image: '{STAND_IN}:1.0.0', args: [--visit=greeter:7000]}}]"
    );
    let broken = deployment("web").replace("example.invalid/web", STAND_IN);
    let broken = broken.replace("{name: main,", "{name: main, envFrom: [{secretRef: {name: absent}}],");
    project.chart("v1", "1.0.0", &[&visit]).chart("v2", "2.0.0", &[&visit, &broken]);
    let scenario = format!(
        "version: 1
images: [{STAND_IN}]
companions:
  greeter: {{image: '{STAND_IN}:1.0.0', args: [--greet=7000], ports: [7000]}}
releases: {{app: }}
steps:
- install: v1
- assert: {{object: Job/visit, fields: {{status.succeeded: 1}}}}
- upgrade: v2"
    );
    let run = project.run(&scenario, "--allow-exec --out out").exits(1);
    assert_eq!(run.summary(), ["error stuck-rollout Deployment/web upgrade"]);
    assert!(run.stdout.contains("Secret/absent does not exist"), "{}", run.stdout);
    let saved = std::fs::read_dir(project.path().join("out")).unwrap().flatten();
    let logs = saved.filter_map(|entry| std::fs::read_dir(entry.path()).ok()).flatten();
    let logs: String = logs.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    assert!(logs.contains("greeter:7000 says: hello from the companion"), "{logs}");
    assert!(logs.contains("Warning Pod/web-"), "{logs}");
    assert_eq!(docker("ps --all --quiet --filter label=driftsim.cluster"), "");
}

#[test]
#[ignore = "needs Docker"]
fn on_kind_the_gate_runs_the_charts_own_tests() {
    node_image();
    let project = Project::new();
    let test = |name: &str, container: &str| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: test}}}}
spec: {{restartPolicy: Never, containers: [{{name: main, image: '{STAND_IN}:1.0.0', args: [{container}]}}]}}"
        )
    };
    let settings = config_map("settings", "{}");
    release(project.chart("app", "1.0.0", &[&settings]), "v1.0.0");
    project
        .chart(
            "app",
            "1.1.0",
            &[&settings, &test("check", "'--exit={{ if .Release.IsUpgrade }}1{{ else }}0{{ end }}'")],
        )
        .write("driftsim.yaml", format!("images: [{STAND_IN}]"));
    let run = project.driftsim("gate app --cluster kind --format json").exits(1);
    assert_eq!(run.summary(), ["error failed-step Pod/check test"]);
}

#[test]
#[ignore = "nightly, with Docker: other tests run real pods"]
fn on_kind_an_image_that_cannot_be_pulled_is_not_the_charts_fault() {
    node_image();
    let project = Project::new();
    project.chart("v1", "1.0.0", &[&config_map("settings", "{}")]).chart("v2", "2.0.0", &[&deployment("web")]);
    let scenario =
        "version: 1\ncluster: kind\nreleases: {app: {helm: {wait: true}}}\nsteps: [install: v1, upgrade: v2]";
    let run = project.run(scenario, "--out out").exits(3);
    assert!(run.stdout.contains("its image example.invalid/web:2.0.0 cannot be pulled"), "{}", run.stdout);
    assert_eq!(run.summary(), [""; 0]);
}

#[test]
#[ignore = "needs Docker"]
fn on_kind_ctrl_c_removes_the_cluster_and_clean_removes_only_what_a_kill_left() {
    node_image();
    let project = ProjectWithCache::new();
    project.0.chart("chart", "1.0.0", &[]);
    #[allow(clippy::zombie_processes, reason = "`stop` waits for it")]
    let node = || {
        let child = project.at_stage("upgrade chart chart --cluster kind", "starting the cluster");
        loop {
            let ledgers = std::fs::read_dir(project.0.path().join("cache/clusters")).into_iter().flatten().flatten();
            let notes: String = ledgers.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).collect();
            let name = notes.split('"').find(|word| word.starts_with("driftsim-")).unwrap_or("none yet").to_owned();
            if docker("ps --format {{.Names}}").contains(&name) {
                break (child, name);
            }
            assert!(std::path::Path::new(&format!("/proc/{}/exe", child.id())).exists(), "the run ended early");
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    };
    let exists = |name: &str| docker("ps --all --format {{.Names}}").contains(name);

    let (child, interrupted) = node();
    assert!(project.driftsim("clean").exits(0).stdout.contains("nothing was left"));
    assert!(exists(&interrupted), "clean took the cluster of a live run");
    stop(child, Signal::INT).exits(3);
    assert!(!exists(&interrupted));

    let (child, killed) = node();
    stop(child, Signal::KILL);
    let lookalike = format!("{killed}0");
    docker(&format!("create --name {lookalike} --label io.x-k8s.kind.cluster={lookalike} {STAND_IN}:1.0.0"));
    assert!(project.driftsim("clean").exits(0).stdout.contains(&format!("removed kind cluster {killed}")));
    assert!(!exists(&format!("{killed}-control-plane")));
    docker(&format!("rm {lookalike}"));
}

#[test]
fn without_docker_kind_is_inconclusive_and_says_what_to_install() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[]);
    let socket = format!("unix://{}/none.sock", project.path().display());
    for (name, value) in [("PATH", "/nowhere"), ("DOCKER_HOST", &socket)] {
        let run = Execution::of(project.command("upgrade chart chart --cluster kind --format json").env(name, value))
            .exits(3);
        assert!(run.stdout.contains("install Docker Engine"), "{}", run.stdout);
    }
}
