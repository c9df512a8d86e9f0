//! A run leaves nothing behind, and touches nothing of the user's.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, ErrorKind},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::SystemTime,
};

use rustix::process::Signal;

use crate::{
    reliability::{
        after,
        processes::{Process, eventually, family_of, none_survives, signal},
    },
    support::{Execution, Project, config_map, deployment},
};

const RUN: &str = "run s.yaml --allow-exec";

/// A trial that is in the middle of its last step, and all the processes below it.
fn mid_trial(project: &Project) -> (Child, Vec<Process>) {
    mid_trial_of(project, project.command(RUN))
}

/// Like `mid_trial`, for a command that starts driftsim in another way.
fn mid_trial_of(project: &Project, mut command: Command) -> (Child, Vec<Process>) {
    // The step's program starts a grandchild, and outlasts the test.
    let scenario = "version: 1\nreleases: {app: }\nsteps:\n- install: chart\n- run: {command: [sh, -c, 'sleep 900 & touch running; wait'], timeout: 15m}";
    project.chart("chart", "1.0.0", &[&config_map("settings", "{}")]).write("s.yaml", scenario);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().ends_with(": run")), "the trial ended early");
    eventually(|| project.path().join("running").exists());
    let family = family_of(&child);
    for name in ["etcd", "kube-apiserver", "kube-controller", "sleep"] {
        assert!(family.iter().any(|process| process.name == name), "{name} is not among {family:?}");
    }
    (child, family)
}

#[test]
fn no_child_survives_sigkill() {
    let project = Project::new();
    let (mut harness, family) = mid_trial(&project);
    harness.kill().unwrap();
    harness.wait().unwrap();
    none_survives(&family);
}

#[test]
fn ctrl_c_reports_what_there_is_and_cleans_up() {
    let project = Project::new();
    let (harness, family) = mid_trial(&project);
    signal(family[0].id, Signal::INT);
    let run = Execution::from(harness.wait_with_output().unwrap()).exits(3);
    assert!(run.stdout.contains("interrupted by a signal"), "{}", run.stdout);
    none_survives(&family);
}

#[test]
fn a_hang_up_cleans_up_although_the_terminal_is_gone() {
    let project = Project::new();
    let tmp = project.write("t/mine", "").path().join("t");
    let mut command = after(&project, &["env", "--default-signal=HUP", "sh"], "true", RUN);
    command.env("TMPDIR", &tmp);
    let (mut harness, family) = mid_trial_of(&project, command);
    assert!(fs::read_dir(&tmp).unwrap().count() > 1);
    drop((harness.stdout.take(), harness.stderr.take()));
    signal(family[0].id, Signal::HUP);
    signal(family[0].id, Signal::HUP);
    assert_eq!(harness.wait().unwrap().code(), Some(3));
    assert_eq!(fs::read_dir(&tmp).unwrap().count(), 1);
    none_survives(&family);
}

#[test]
#[ignore = "nightly: the other tests of signals each take a trial too"]
fn under_nohup_a_hang_up_is_ignored() {
    let project = Project::new();
    let (harness, family) = mid_trial_of(&project, after(&project, &["nohup", "sh"], "true", RUN));
    signal(family[0].id, Signal::HUP);
    signal(family.iter().find(|process| process.name == "sleep").unwrap().id, Signal::KILL);
    Execution::from(harness.wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_full_stream_changes_no_verdict_into_a_panic() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("settings", "{}")]);
    project.write("s.yaml", "version: 1\nreleases: {app: }\nsteps: [install: chart]");
    for (full, args, code) in [
        ("2>/dev/full", "run s.yaml", 0),
        ("2>/dev/full", "run missing.yaml", 2),
        (">/dev/full 2>&1", "explain", 3),
        (">/dev/full 2>&1", "completions bash", 3),
    ] {
        Execution::of(
            after(&project, &["sh"], &format!("exec {full}"), args)
                .env("GITHUB_ACTIONS", "true")
                .env_remove("GITHUB_STEP_SUMMARY"),
        )
        .exits(code);
    }
}

#[test]
fn a_control_plane_that_dies_is_inconclusive_and_named() {
    let project = Project::new();
    let (harness, family) = mid_trial(&project);
    signal(family.iter().find(|process| process.name == "etcd").unwrap().id, Signal::KILL);
    let killed = std::time::Instant::now();
    let run = Execution::from(harness.wait_with_output().unwrap()).exits(3);
    assert!(killed.elapsed().as_secs() < 5, "it took {:?}", killed.elapsed());
    assert!(run.stdout.contains("etcd") && run.stdout.contains("SIGKILL"), "{}", run.stdout);
}

/// The modification time and the content of `dir` and of everything below it.
fn tree(dir: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let mut files = BTreeMap::from([(
        dir.into(),
        (dir.metadata().unwrap().modified().unwrap(), fs::read(dir).unwrap_or_default()),
    )]);
    if let Ok(entries) = fs::read_dir(dir) {
        for entry in entries {
            files.extend(tree(&entry.unwrap().path()));
        }
    }
    files
}

#[test]
fn the_users_kubeconfig_helm_folders_and_charts_are_untouched() {
    let their_cluster = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", their_cluster.local_addr().unwrap());
    let kubeconfig = format!(
        "{{apiVersion: v1, kind: Config, current-context: c, clusters: [{{name: c, cluster: {{server: '{server}'}}}}], \
         contexts: [{{name: c, context: {{cluster: c}}}}]}}"
    );
    let project = Project::new();
    project.chart("one", "1.0.0", &[&deployment("web")]).chart("two", "2.0.0", &[&deployment("web")]);
    project.write("objects.yaml", config_map("mine", "{}")).write("home/.kube/config", kubeconfig);
    project.write("home/.config/helm/repositories.yaml", "repositories: []\n");
    let home = project.path().join("home");
    let before = tree(project.path());
    let cache =
        std::env::var_os("DRIFTSIM_CACHE").map_or_else(|| dirs::cache_dir().unwrap().join("driftsim"), Into::into);
    let mut command = project.command("upgrade one two --objects objects.yaml --rollback --helm 3,4");
    command.env("DRIFTSIM_CACHE", cache).env("KUBECONFIG", home.join(".kube/config")).env("HELM_KUBEAPISERVER", server);
    for name in [
        "HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "HELM_CACHE_HOME",
        "HELM_CONFIG_HOME",
        "HELM_DATA_HOME",
    ] {
        command.env(name, &home);
    }
    Execution::of(&mut command).exits(0);
    assert_eq!(tree(project.path()), before);
    their_cluster.set_nonblocking(true).unwrap();
    assert_eq!(their_cluster.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
