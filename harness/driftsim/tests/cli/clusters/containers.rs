//! `--cluster auto`, and what kind does for the containers: stand-ins, the seal, and images through Docker.
//!
//! The ignored tests need what `tools/kind/engine start` provides.

use std::{
    net::TcpListener,
    process::{Command, Stdio},
};

use super::{kind::docker, node_image};
use crate::{
    repo::{ORIGIN, application, commit_base, flux_bootstrap},
    support::{Execution, Project, config_map, deployment, repository},
};

const BUSYBOX: &str = "driftsim.invalid/programs/busybox:1.35.0";
const STAY: &str = "trap exit TERM; sleep 9999 & wait";

/// A Deployment whose container runs a script. `rest` is more of the container, as the start of a flow mapping.
fn running(name: &str, script: &str, rest: &str) -> String {
    let container = format!("{rest} name: main, image: '{BUSYBOX}', command: [sh, -c, '{script}']");
    let plain = deployment(name);
    format!("{}containers: [{{ {container} }}]\n", plain.split("containers:").next().unwrap())
}

fn cells(run: &Execution) -> Vec<String> {
    let line = |trial: &serde_json::Value| {
        format!("{} {}", trial["cell"].as_str().unwrap(), trial["verdict"].as_str().unwrap())
    };
    run.trials().iter().map(line).collect()
}

#[test]
fn a_pass_says_which_containers_did_not_run_and_auto_goes_to_kind_only_for_those() {
    let project = Project::new();
    let settings = |value| config_map("settings", value);
    project.chart("v1", "1.0.0", &[&deployment("web")]).chart("v2", "2.0.0", &[&deployment("web")]);
    project.chart("same", "1.0.0", &[&deployment("web"), &settings("{a: b}")]);
    let text = project.driftsim("upgrade v1 v2").exits(0).stdout;
    let opening = text.lines().take(4).collect::<Vec<_>>().join(" ");
    assert!(opening.contains("1 changed container did not run") && opening.contains("--cluster auto"), "{text}");

    let socket = format!("unix://{}/none.sock", project.path().display());
    let auto = |to: &str| {
        Execution::of(
            project.command(&format!("upgrade v1 {to} --cluster auto --format json")).env("DOCKER_HOST", &socket),
        )
    };
    assert_eq!(cells(&auto("same").exits(0)), ["helm pass"]);
    assert_eq!(cells(&auto("v2").exits(3)), ["helm pass", "helm,kind inconclusive"]);
}

#[test]
#[ignore = "needs Docker"]
fn auto_finds_the_webhook_that_a_real_operators_owner_reference_leaks_under_argo_cd() {
    node_image();
    let project = Project::new();
    let charts = repository().join("scenarios/owner-reference-leak/charts");
    let mut command = project.command("upgrade --engine argocd --cluster auto -n widgets --format json");
    let run = Execution::of(command.arg(charts.join("1.0.0")).arg(charts.join("2.0.0"))).exits(1);
    assert_eq!(cells(&run), ["argocd pass", "argocd,kind fail"]);
    let findings = &run.trials()[1]["findings"];
    assert_eq!([&findings[0]["check"], &findings[0]["object"]["name"]], ["leaked-webhook", "validation.widget"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_crash_is_told_with_its_masked_log_beside_a_workload_that_the_seal_keeps_from_the_host() {
    node_image();
    // The test's node image lets nothing out of kind's network, so the listener must be on that network.
    let _ = Command::new("docker").args(["network", "create", "kind"]).output();
    let routes = docker(&format!("run --rm --network kind {BUSYBOX} ip route"));
    let gateway = routes.strip_prefix("default via ").and_then(|rest| rest.split(' ').next()).unwrap();
    let host = TcpListener::bind((gateway, 0)).unwrap();
    host.set_nonblocking(true).unwrap();
    let port = host.local_addr().unwrap().port();
    let project = Project::new();
    let client = running("client", &format!("nc -w 2 {gateway} {port} || exit 1; {STAY}"), "");
    let password = "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: own, key: password}}}],";
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {token: planted-Zq81kWx7Lm}";
    let old = running("web", &format!("test -n \"$PASSWORD\" || exit 1; {STAY}"), password);
    let new = running(
        "web",
        "echo fatal: refused $token; exit 7",
        &format!("{password} envFrom: [secretRef: {{name: db}}],"),
    );
    let service =
        "apiVersion: v1\nkind: Service\nmetadata: {name: client}\nspec: {selector: {app: client}, ports: [port: 80]}";
    project.chart("v1", "1.0.0", &[&client, service, secret, &old]);
    project.chart("v2", "2.0.0", &[&client, service, secret, &new]);
    let run = project.driftsim("upgrade v1 v2 --cluster kind --wait --format json").exits(1);
    assert_eq!(run.summary(), ["error stuck-rollout Deployment/web upgrade"]);
    let message = run.findings()[0]["message"].to_string();
    for piece in ["exits with code 7", "fatal: refused <secret:", "adds the setting `token`", "fails too"] {
        assert!(message.contains(piece), "{message}");
    }
    assert!(run.trials()[0]["not_checked"].to_string().contains("Deployment/client, which cannot run here"));
    assert!(host.accept().is_err(), "a pod has reached the host");

    project.chart("open", "1.0.0", &[&client]);
    project.run("version: 1\ncluster: kind\nreleases: {app: }\nsteps: [install: open]", "--allow-egress");
    assert!(host.accept().is_ok(), "--allow-egress has not opened the way");
}

#[test]
#[ignore = "nightly, with Docker: it starts a registry"]
fn docker_pulls_an_image_from_its_mirror_and_hands_it_to_the_node() {
    node_image();
    let project = Project::new();
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = project.path().join("registry");
    project.write(
        "registry.yml",
        format!(
            "version: 0.1\nhttp: {{addr: '{mirror}'}}\nstorage: {{filesystem: {{rootdirectory: {}}}}}",
            storage.display()
        ),
    );
    let mut server = Command::new("docker-registry");
    let mut server = server
        .arg("serve")
        .arg(project.path().join("registry.yml"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let workload =
        |tag: &str| running("web", STAY, "").replace(BUSYBOX, &format!("images.example.test/shop/web:{tag}"));
    project.chart("v1", "1.0.0", &[&workload("1")]).chart("v2", "2.0.0", &[&workload("2")]);
    for tag in ["1", "2"] {
        for command in [format!("tag {BUSYBOX}"), "push".into(), "rmi".into()] {
            docker(&format!("{command} {mirror}/shop/web:{tag}"));
        }
    }
    let run = project
        .driftsim(&format!("upgrade v1 v2 --cluster auto --format json --mirror images.example.test=http://{mirror}"));
    server.kill().and_then(|()| server.wait()).unwrap();
    let run = run.exits(0);
    assert_eq!(cells(&run), ["helm pass", "helm,kind pass"]);
    assert!(run.trials()[1]["containers_not_run"].is_null(), "{}", run.stdout);
    docker(&format!("rmi {mirror}/shop/web:1 {mirror}/shop/web:2"));
}

#[test]
#[ignore = "nightly, with Docker: it starts kind four times"]
fn repo_runs_a_changed_container_under_argo_cd_and_flux() {
    node_image();
    let argocd = application("shop", &format!("repoURL: {ORIGIN}, path: shop"));
    for (bootstrap, file) in [(argocd, "shop/web.yaml"), (flux_bootstrap(), "cluster/web.yaml")] {
        let project = Project::new();
        let web = |script| running("web", script, "").replace("{name: web}", "{name: web, namespace: default}");
        project.write("cluster/root.yaml", bootstrap).write(file, web(STAY));
        commit_base(&project);
        project.write(file, web("echo fatal: no such flag; exit 2"));
        let run =
            project.driftsim("repo cluster --base base --controllers model --cluster auto --format json").exits(1);
        let finding = &run.trials()[1]["findings"][0];
        assert_eq!([&finding["check"], &finding["output"]], ["stuck-rollout", "fatal: no such flag"], "{}", run.stdout);
    }
}
