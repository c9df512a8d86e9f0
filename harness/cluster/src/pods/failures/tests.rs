//! When a failing container ends the wait, on a manual clock.

use driftsim_core::object::Object;
use serde_json::{Value, json};

use super::*;
use crate::testing::{changed, deployment, pod_of};

fn time(second: u32) -> String {
    format!("2026-01-01T00:{:02}:{:02}Z", second / 60, second % 60)
}

fn pod(workload: &str, container: Value, ready_since: Option<u32>) -> Object {
    let mut status =
        json!({"name": "main", "image": "", "imageID": "", "ready": ready_since.is_some(), "restartCount": 0});
    driftsim_core::values::merge(&mut status, &container);
    let ready = ready_since.map(|since| json!({"type": "Ready", "status": "True", "lastTransitionTime": time(since)}));
    let status = json!({"phase": "Running", "containerStatuses": [status], "conditions": Vec::from_iter(ready)});
    changed(&pod_of(&deployment(workload), workload), json!({"status": status}))
}

fn running(workload: &str, ready_since: Option<u32>) -> Object {
    pod(workload, json!({"state": {"running": {}}}), ready_since)
}

/// The pod of `app` after a run that began at this second has failed.
fn exited(second: u32) -> Object {
    let end = json!({"exitCode": 1, "containerID": second.to_string(), "startedAt": time(second), "finishedAt": time(second)});
    pod("app", json!({"state": {"terminated": end}}), None)
}

/// Shows the watch these pods, whose every log is `log`, and returns the workloads that fail for good.
fn failing(watch: &ContainerWatch, clock: &Clock, pods: &[Object], log: &str) -> Vec<String> {
    let objects: Snapshot = pods.iter().cloned().collect();
    watch.observe(clock, &objects, &|_, _, _| log.into());
    watch.lasting(clock, &objects, &|_| false, false).into_keys().map(|workload| workload.name).collect()
}

#[test]
fn a_second_identical_exit_ends_the_wait() {
    let watch = ContainerWatch::default();
    let clock = Clock::manual();
    assert!(failing(&watch, &clock, &[exited(10)], "bad flag").is_empty());
    assert_eq!(failing(&watch, &clock, &[exited(11)], "bad flag"), ["app"]);
    assert_eq!(watch.take_failures(&BTreeMap::new())[0].log, "bad flag");
}

#[test]
fn a_program_gets_a_run_after_its_database_has_come_up() {
    let watch = ContainerWatch::default();
    let clock = Clock::manual();
    let look = |second, ready_since| {
        failing(&watch, &clock, &[exited(second), running("db", ready_since)], "connection refused")
    };
    for (second, ready_since) in [(0, None), (1, None), (11, None), (11, Some(15)), (31, Some(15))] {
        assert!(look(second, ready_since).is_empty(), "at {second} s");
    }
    assert_eq!(look(71, Some(15)), ["app"]);
}

#[test]
fn a_container_without_a_probe_must_stay_up_to_count_as_ready() {
    let watch = ContainerWatch::default();
    let clock = Clock::manual();
    failing(&watch, &clock, &[exited(10)], "");
    failing(&watch, &clock, &[exited(11)], "");
    let up = running("app", Some(21));
    assert_eq!(failing(&watch, &clock, std::slice::from_ref(&up), ""), ["app"]);
    assert!(watch.is_on_probation(&clock, &Typed::new(up.clone())));
    clock.advance(Duration::from_secs(3));
    assert!(failing(&watch, &clock, std::slice::from_ref(&up), "").is_empty());
    assert!(!watch.is_on_probation(&clock, &Typed::new(up)));
}

#[test]
fn a_new_pod_may_take_three_times_as_long_as_the_old_one_and_half_a_minute() {
    let watch = ContainerWatch::default();
    let clock = Clock::manual();
    let probed = |pod: &Object, uid: &str| {
        changed(
            pod,
            json!({"metadata": {"uid": uid}, "spec": {"containers": [{"name": "main", "readinessProbe": {}}]}}),
        )
    };
    failing(&watch, &clock, &[probed(&running("app", None), "old")], "");
    clock.advance(Duration::from_secs(10));
    failing(&watch, &clock, &[probed(&running("app", Some(10)), "old")], "");
    let new = [probed(&running("app", None), "new")];
    failing(&watch, &clock, &new, "");
    clock.advance(Duration::from_secs(60));
    assert!(failing(&watch, &clock, &new, "").is_empty());
    clock.advance(Duration::from_secs(1));
    assert_eq!(failing(&watch, &clock, &new, ""), ["app"]);
}
