//! Other users and other runs on the same machine.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use rustix::process::Signal;

use super::{
    kills::{during_the_upgrade, kill_and_expect},
    processes::{Process, family_of, signal},
    project, spawn,
};
use crate::support::Run;

/// The local addresses of a process's listening sockets, from one of the kernel's tables.
fn listeners(process: &Process, table: &str) -> Vec<String> {
    let links = fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
    let held: BTreeSet<PathBuf> = links.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let text = fs::read_to_string(format!("/proc/{}/net/{table}", process.id)).unwrap_or_default();
    let listening = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (listens, inode, address) = match table {
            "unix" => (fields[3] == "00010000", fields[6], *fields.get(7)?),
            _ => (fields[3] == "0A", fields[9], fields[1]),
        };
        (listens && held.contains(Path::new(&format!("socket:[{inode}]")))).then(|| address.to_string())
    };
    text.lines().skip(1).filter_map(listening).collect()
}

/// One trial serves both questions, because Argo CD is the dearest engine to start.
#[test]
fn argo_cds_state_is_closed_to_other_users_and_its_death_is_named() {
    let project = project();
    let mut harness = spawn(&mut project.command("run hangs.yaml --engine argocd --format json"));
    let is = |name: &str, process: &Process| process.has_variable(&format!("ARGOCD_BINARY_NAME=argocd-{name}"));
    let is_controller = |process: &Process| process.name == "argocd" && is("application-controller", process);
    let controller = during_the_upgrade(&mut harness, is_controller);
    // Stopped, it keeps the trial waiting for as long as the look takes.
    signal(controller.id, Signal::STOP);
    let family = family_of(&harness);
    let cwd = |process: &Process| fs::read_link(format!("/proc/{}/cwd", process.id)).unwrap();
    let workspace = cwd(&controller).parent().unwrap().to_owned();
    assert_eq!(workspace.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let tokens = fs::read_to_string(workspace.join("cluster/tokens.csv")).unwrap();
    let tokens: Vec<&str> = tokens.lines().map(|line| line.split(',').next().unwrap()).collect();
    let (mut sockets, mut ports) = (BTreeSet::new(), BTreeSet::new());
    for process in &family {
        let arguments = process.arguments().join(" ");
        assert!(!tokens.iter().any(|token| arguments.contains(token)), "{arguments}");
        for socket in listeners(process, "unix") {
            assert!(!socket.starts_with('@') && cwd(process).join(&socket).starts_with(&workspace), "{socket}");
            sockets.insert(process.name.as_str());
        }
        for address in ["tcp", "tcp6"].into_iter().flat_map(|table| listeners(process, table)) {
            // The controller's metrics port has no setting for its address.
            assert!(address.starts_with("0100007F:") || is_controller(process), "{process:?} listens on {address}");
            ports.insert(process.name.as_str());
        }
        assert!(process.name != "kube-apiserver" || arguments.contains("--anonymous-auth=false"));
    }
    assert!(sockets.contains("etcd") && sockets.contains("redis-server"), "{sockets:?}");
    assert_eq!(ports, ["argocd", "kube-apiserver"].into());
    kill_and_expect(harness, &controller, "argocd");
}

#[test]
fn two_runs_share_one_cache_and_take_turns_within_its_limit() {
    let project = project();
    let usual =
        std::env::var_os("DRIFTSIM_CACHE").map_or_else(|| dirs::cache_dir().unwrap().join("driftsim"), Into::into);
    // The programs are shared with the other tests, so that they are downloaded once; the slots are not.
    let cache = project.path().join("cache");
    [&cache, &usual.join("programs")].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
    symlink(std::path::absolute(usual.join("programs")).unwrap(), cache.join("programs")).unwrap();
    let start =
        || spawn(project.command("run fine.yaml").env("DRIFTSIM_CACHE", &cache).env("DRIFTSIM_MAX_CLUSTERS", "1"));
    let runs = [start(), start()].map(|child| Run::from(child.wait_with_output().unwrap()).exits(0));
    let waited = runs.iter().filter(|run| run.stderr.contains("waiting for another trial's cluster"));
    assert_eq!(waited.count(), 1, "{runs:?}");
}
