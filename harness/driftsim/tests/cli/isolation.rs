//! A run leaves nothing behind, and touches nothing of the user's.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, ErrorKind},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, Run, config_map, deployment};

/// A process by its id and start time, which together are never used again.
#[derive(Clone, Debug, PartialEq)]
struct Process {
    id: i32,
    parent: i32,
    started: String,
    name: String,
}

fn processes() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (head, tail) = stat.rsplit_once(") ")?;
        let ((id, name), fields) = (head.split_once(" (")?, tail.split(' ').collect::<Vec<_>>());
        let process = Process {
            id: id.parse().ok()?,
            parent: fields[1].parse().ok()?,
            started: fields[19].into(),
            name: name.into(),
        };
        (fields[0] != "Z").then_some(process)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

fn signal(id: i32, signal: Signal) {
    kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
}

/// A trial that is in the middle of its last step, and all the processes below it.
fn mid_trial(project: &Project) -> (Child, Vec<Process>) {
    // The step's program starts a grandchild, and outlasts the test.
    let scenario = "version: 1\nreleases: {app: }\nsteps:\n- install: chart\n- run: {command: [sh, -c, 'sleep 900 & touch running; wait'], timeout: 15m}";
    project.chart("chart", "1.0.0", &[&config_map("settings", "{}")]).write("s.yaml", scenario);
    let mut child =
        project.command("run s.yaml --allow-exec").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().ends_with(": run")), "the trial ended early");
    eventually(|| project.path().join("running").exists());
    let all = processes();
    let mut family: Vec<Process> =
        all.iter().filter(|process| process.id == child.id().cast_signed()).cloned().collect();
    let mut next = 0;
    while let Some(id) = family.get(next).map(|parent| parent.id) {
        family.extend(all.iter().filter(|process| process.parent == id).cloned());
        next += 1;
    }
    for name in ["etcd", "kube-apiserver", "kube-controller", "sleep"] {
        assert!(family.iter().any(|process| process.name == name), "{name} is not among {family:?}");
    }
    (child, family)
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn none_survives(family: &[Process]) {
    eventually(|| {
        !processes().iter().any(|alive| family.iter().any(|own| (own.id, &own.started) == (alive.id, &alive.started)))
    });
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
    let run = Run::from(harness.wait_with_output().unwrap()).exits(3);
    assert!(run.stdout.contains("interrupted by a signal"), "{}", run.stdout);
    none_survives(&family);
}

#[test]
fn a_control_plane_that_dies_is_inconclusive_and_named() {
    let project = Project::new();
    let (harness, family) = mid_trial(&project);
    for name in ["etcd", "sleep"] {
        signal(family.iter().find(|process| process.name == name).unwrap().id, Signal::KILL);
    }
    let run = Run::from(harness.wait_with_output().unwrap()).exits(3);
    assert!(run.stdout.contains("etcd") && run.stdout.contains("SIGKILL"), "{}", run.stdout);
}

fn tree(dir: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let mut files = BTreeMap::from([(
        dir.into(),
        (dir.metadata().unwrap().modified().unwrap(), fs::read(dir).unwrap_or_default()),
    )]);
    fs::read_dir(dir).into_iter().flatten().for_each(|entry| files.extend(tree(&entry.unwrap().path())));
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
    let (home, before) = (project.path().join("home"), tree(project.path()));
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
    Run::of(&mut command).exits(0);
    assert_eq!(tree(project.path()), before);
    their_cluster.set_nonblocking(true).unwrap();
    assert_eq!(their_cluster.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
