//! A program dies in the middle of a trial. For etcd, see `isolation`.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use rustix::process::Signal;

use super::{
    processes::{Process, eventually, family_of, none_survives, signal},
    project, spawn,
};
use crate::support::Execution;

/// Waits for the upgrade to begin, and then for a process that `fits`.
pub fn during_the_upgrade(harness: &mut Child, fits: impl Fn(&Process) -> bool) -> Process {
    let mut progress = BufReader::new(harness.stderr.as_mut().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().ends_with(": upgrade")), "the trial ended early");
    let mut found = None;
    eventually(|| {
        found = family_of(harness).into_iter().find(&fits);
        found.is_some()
    });
    found.unwrap()
}

/// Kills `victim`, and checks that the first trial ends inconclusive for that reason, with nothing held against the chart.
pub fn kill_and_expect(harness: Child, victim: &Process, cause: &str) -> Execution {
    let family = family_of(&harness);
    signal(victim.id, Signal::KILL);
    let run = Execution::from(harness.wait_with_output().unwrap()).exits(3);
    let trial = run.trials().into_iter().find(|trial| trial["verdict"] == "inconclusive").unwrap();
    let reason = trial["inconclusive"].to_string();
    assert!(reason.contains(cause) && reason.contains("SIGKILL"), "{reason}");
    assert_eq!(run.summary(), [""; 0]);
    none_survives(&family);
    run
}

fn upgrades(process: &Process) -> bool {
    process.name == "helm" && process.arguments().iter().any(|word| word == "upgrade")
}

#[test]
fn a_killed_helm_spoils_only_its_own_trial() {
    let project = project();
    let mut harness = spawn(&mut project.command("run hangs.yaml fine.yaml --jobs 1 --format json --out out"));
    let helm = during_the_upgrade(&mut harness, upgrades);
    let run = kill_and_expect(harness, &helm, "helm upgrade app");
    assert_eq!(run.trials().iter().filter(|trial| trial["verdict"] == "pass").count(), 1, "{}", run.stdout);
    assert_eq!(project.read("out/report.json"), run.stdout);
}

#[test]
fn a_killed_api_server_ends_helms_wait() {
    let project = project();
    let mut harness = spawn(&mut project.command("run hangs.yaml --format json"));
    during_the_upgrade(&mut harness, upgrades);
    let server = family_of(&harness).into_iter().find(|process| process.name == "kube-apiserver").unwrap();
    kill_and_expect(harness, &server, "kube-apiserver");
}
