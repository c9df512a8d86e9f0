//! `doctor` and the settings that choose programs. Downloads are tested beside their code.

use std::{fs, os::unix::fs::PermissionsExt};

use driftsim_host::programs::{Program, Programs};
use sha2::{Digest, Sha256};

use crate::{
    support::{Execution, Project, config_map},
    workflows::history::serve,
};

/// Runs with an empty cache and a mirror that nothing serves.
fn fresh(project: &Project, args: &str, variables: &[(&str, &str)]) -> Execution {
    let mut command = project.command(args);
    command.env("DRIFTSIM_CACHE", "cache").env("DRIFTSIM_CONDA_MIRROR", "http://me:sesame@127.0.0.1:1/sesame");
    for name in ["DRIFTSIM_ETCD", "DRIFTSIM_HELM", "DRIFTSIM_KUBE_APISERVER", "DRIFTSIM_KUBE_CONTROLLER_MANAGER"] {
        command.env_remove(name);
    }
    let run = Execution::of(command.envs(variables.iter().copied()));
    assert!(!run.stdout.contains("sesame") && !run.stderr.contains("sesame"), "{run:?}");
    run
}

/// The cells of a program's row in the table that `doctor` prints.
fn row<'a>(run: &'a Execution, program: &str) -> Vec<&'a str> {
    let mut rows = run.stdout.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    rows.find(|cells| cells[0] == program).unwrap()
}

#[test]
fn doctor_tells_what_a_run_would_download_and_downloads_nothing() {
    let project = Project::new();
    let online = fresh(&project, "doctor", &[]).exits(0);
    assert!(row(&online, "helm")[3].starts_with("on first use"), "{}", online.stdout);
    let offline = fresh(&project, "doctor --offline", &[("DRIFTSIM_ETCD", "true")]).exits(3);
    assert_eq!(row(&offline, "etcd")[2], "unknown");
    assert!(
        offline.stdout.contains("it lacks kube-apiserver, kube-controller-manager, kube-scheduler, helm."),
        "{}",
        offline.stdout
    );
    assert!(!project.path().join("cache").exists());
}

#[test]
fn the_controller_manager_follows_the_users_api_server() {
    let project = Project::new();
    let server = project.write("server", "#!/bin/sh\necho Kubernetes v1.31.9\n").path().join("server");
    fs::set_permissions(server, fs::Permissions::from_mode(0o755)).unwrap();
    let run = fresh(&project, "doctor", &[("DRIFTSIM_KUBE_APISERVER", "./server")]).exits(0);
    assert_eq!(["kube-apiserver", "kube-controller-manager"].map(|name| row(&run, name)[2]), ["1.31.9", "1.31.4"]);
}

#[test]
fn an_unreachable_mirror_is_inconclusive_and_says_what_to_set() {
    let project = Project::new();
    let run = fresh(project.chart("app", "1.0.0", &[]), "upgrade app app --format json", &[]).exits(3);
    let reason = run.trials()[0]["inconclusive"].to_string();
    assert!(reason.contains("from http://127.0.0.1:1") && reason.contains("DRIFTSIM_CONDA_MIRROR"), "{reason}");
}

#[test]
fn a_version_or_a_binary_that_does_not_exist_is_bad_input() {
    let project = Project::new();
    let run = fresh(project.chart("app", "1.0.0", &[]), "upgrade app app --kubernetes 1.3", &[]).exits(2);
    assert!(run.stderr.contains("use one of 1.29.4, "), "{}", run.stderr);
    let run = fresh(&project, "upgrade app app", &[("DRIFTSIM_HELM", "./gone")]).exits(2);
    assert!(run.stderr.contains("DRIFTSIM_HELM names ./gone, which does not exist"), "{}", run.stderr);
}

#[test]
fn download_brings_every_version_of_a_range_and_the_tools_of_each_argocd() {
    let project = Project::new();
    let flags = "--kubernetes 1.32..1.34 --argocd 2.12";
    let listed = project.driftsim(&format!("download {flags}")).exits(0).stdout;
    for program in ["kube-scheduler 1.33.4", "argocd 2.12.3", "helm 3.15.4", "kustomize 5.4.3", "helm 3.19.0", "tofu "]
    {
        assert!(listed.contains(program), "{program}: {listed}");
    }
    assert_eq!(project.driftsim(&format!("download {flags} --offline")).exits(0).stdout, listed);
    assert!(fresh(&project, "download", &[]).exits(3).stderr.contains("DRIFTSIM_CONDA_MIRROR"));
    assert!(fresh(&project, "download --helm 9", &[]).exits(2).stderr.contains("no package of helm 9"));
}

#[test]
fn a_kubernetes_without_a_pin_runs_from_a_mirror_unless_its_checksum_is_wrong() {
    let project = Project::new();
    project.chart("app", "1.0.0", &[&config_map("app", "{}")]);
    let pinned = Programs::from_env(false, Default::default()).unwrap();
    let folder = project.path().join("site");
    fs::create_dir_all(&folder).unwrap();
    // Each is a script that starts the pinned server, which is too large to copy.
    for program in [Program::KubeApiserver, Program::KubeControllerManager, Program::KubeScheduler] {
        let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", pinned.get(program, None).unwrap().path.display());
        fs::write(folder.join(program.name()), &script).unwrap();
        fs::write(folder.join(format!("{}.sha256", program.name())), hex::encode(Sha256::digest(script))).unwrap();
    }
    let mirror = serve(folder.clone());
    let [etcd, helm] =
        [Program::Etcd, Program::Helm].map(|program| pinned.get(program, None).unwrap().path.display().to_string());
    let variables = [("DRIFTSIM_KUBERNETES_MIRROR", &*mirror), ("DRIFTSIM_ETCD", &etcd), ("DRIFTSIM_HELM", &helm)];
    let run = || fresh(&project, "upgrade app app --kubernetes 1.99.1 --format json", &variables);
    assert_eq!(run().exits(0).trials()[0]["programs"]["kube-apiserver"], "1.99.1");

    fs::remove_dir_all(project.path().join("cache")).unwrap();
    fs::write(folder.join("kube-scheduler"), "#!/bin/sh\n").unwrap();
    let reason = run().exits(3).trials()[0]["inconclusive"].to_string();
    assert!(reason.contains("its SHA-256 is") && reason.contains("nothing was installed"), "{reason}");
}

#[test]
fn the_nodes_have_the_processor_that_the_settings_name() {
    let project = Project::new();
    let scenario = "version: 1\narchitecture: arm64\nreleases: {app: }\nsteps:\n- install: app
- assert: {object: Pod/app, fields: {spec.nodeName: driftsim-b}}\n";
    // Unless the usual node of that zone fits, the pod gets a stand-in with another name.
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\nspec:\n  containers: [{name: main, image: example.invalid/app}]
  nodeSelector: {kubernetes.io/arch: arm64, topology.kubernetes.io/zone: driftsim-b}\n";
    project.chart("app", "1.0.0", &[pod]).write("arm.scenario.yaml", scenario);
    project.driftsim("run arm.scenario.yaml").exits(0);
}
