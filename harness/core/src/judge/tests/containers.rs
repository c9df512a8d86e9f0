//! Trials with real containers: failures, workloads that cannot run, and Services that take no connection.

use super::*;
use crate::{
    checks::{
        CheckId, Severity,
        shared::samples::{hook, rolling, running, service_for, web},
    },
    history::fixture::{key, namespaced},
    recording::{
        Actor, Control, ControlPurpose, Obstacle, Provider, Stuck,
        probe::{ContainerFailure, ServiceGap, UnrunWorkload},
    },
};

fn version(arguments: &[&str], variables: &[&str]) -> Value {
    let env = Vec::from_iter(variables.iter().map(|name| json!({"name": name, "value": "1"})));
    web(json!({"containers": [{"name": "main", "image": "web:1", "args": arguments, "env": env}]}))
}

fn failure(workload: &Value, log: &str) -> Probe {
    Probe::Failure(ContainerFailure {
        workload: key(workload),
        container: "main".into(),
        code: Some(2),
        reason: "Error".into(),
        message: String::new(),
        log: log.into(),
    })
}

fn crash<'f>(fixture: &'f mut Fixture, workload: &Value, log: &str) -> &'f mut Fixture {
    let obstacle = Obstacle::Fails { container: "main".into() };
    let stuck = Stuck { workload: key(workload), obstacle, evidence: Provider::Nobody.into() };
    let unsettled = Event::Unsettled { object: key(workload), state: "exits".into() };
    fixture.probe(failure(workload, log)).event(Event::Stuck(stuck)).event(unsettled)
}

fn end(fixture: &mut Fixture) -> Judged {
    judged(fixture.probe(fresh()).end(), json!([]), json!([]))
}

/// An open upgrade that adds a flag and drops a variable, and whose container exits with this log.
fn crashing(log: &str) -> Fixture {
    let new = version(&["--fast"], &[]);
    let mut fixture = Fixture::helm();
    crash(fixture.install(&[&version(&[], &["DB_HOST"])]).upgrading(&[&new]), &new, log);
    fixture
}

#[test]
fn a_crash_is_told_with_its_line_and_first_with_the_change_that_the_line_names() {
    let found = &end(&mut crashing("starting\nfatal: DB_HOST is not set")).findings[0].finding;
    assert_eq!((found.severity, found.output.as_deref()), (Severity::Error, Some("fatal: DB_HOST is not set")));
    assert!(found.message.contains("drops the variable `DB_HOST` and adds the argument `--fast`"), "{found:?}");
}

#[test]
fn a_failure_to_reach_a_host_outside_is_no_error_and_no_pass() {
    let judged = end(&mut crashing("fatal: lookup db.example.com: no such host"));
    assert_eq!((judged.verdict, judged.findings[0].finding.severity), (Verdict::Inconclusive, Severity::Warning));
    assert_eq!(end(&mut crashing("fatal: lookup db: no such host")).verdict, Verdict::Fail);
}

#[test]
fn a_fresh_install_that_works_points_at_the_old_data() {
    let new = version(&["--fast"], &[]);
    for (fails, piece) in [(true, "fails too"), (false, "the data or the state that the old version left")] {
        let mut control = Fixture::helm();
        control.deliver(StepKind::Install, "install", &[&new]);
        if fails {
            crash(&mut control, &new, "fatal");
        }
        let mut fixture = crashing("fatal");
        let control = Control::new(ControlPurpose::FreshInstall, String::new(), control.end().finished());
        fixture.recording.header.controls.push(control);
        assert!(end(&mut fixture).findings[0].finding.message.contains(piece));
    }
}

#[test]
fn a_failed_hook_is_told_with_its_log_in_place_of_the_engines_words() {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main"}]});
    let job = hook(&namespaced("batch/v1", "Job", "migrate", json!({"spec": {"template": {"spec": pod}}})));
    let mut fixture = Fixture::helm();
    fixture.install(&[]).upgrading(&[&job]).probe(failure(&job, "ERROR: no such table")).fail("BackoffLimitExceeded");
    let found = &judged(&fixture, json!([]), json!([])).findings[0].finding;
    assert_eq!((found.check, &found.object), (CheckId::FailedStep, &key(&job)));
    assert_eq!(found.output.as_deref(), Some("ERROR: no such table"));
}

#[test]
fn a_workload_that_never_ran_is_not_checked_and_one_that_stops_running_keeps_the_trial_from_passing() {
    let [old, new] = [version(&[], &[]), version(&["--fast"], &[])];
    let other = namespaced("apps/v1", "Deployment", "other", json!({"spec": old["spec"]}));
    let unrun = || Probe::Unrun(UnrunWorkload { workload: key(&old), reason: "it needs a cloud".into() });
    let from_the_start = |others: &[&Value]| {
        let mut fixture = Fixture::helm();
        fixture.deliver(StepKind::Install, "install", &[&[&old], others].concat()).probe(unrun()).end();
        end(fixture.upgrading(&[&[&new], others].concat()))
    };
    let beside = from_the_start(&[&other]);
    assert_eq!((beside.verdict, beside.containers_not_run), (Verdict::Pass, vec!["Deployment/web main".into()]));
    assert_eq!(from_the_start(&[]).verdict, Verdict::Inconclusive);
    let later = end(Fixture::helm().install(&[&old, &other]).upgrading(&[&new, &other]).probe(unrun()));
    assert_eq!(later.verdict, Verdict::Inconclusive);
}

#[test]
fn the_last_words_of_a_workload_that_cannot_run_are_those_of_the_container_that_fails() {
    let workload = version(&[], &[]);
    let Probe::Failure(own) = failure(&workload, "fatal: no cloud") else { unreachable!() };
    let sidecar = ContainerFailure { container: "sidecar".into(), log: "waiting".into(), ..own.clone() };
    let reason = "its container main fails in the old version too".into();
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&workload]);
    fixture.probe(Probe::Failure(own)).probe(Probe::Failure(sidecar));
    let not_checked = end(fixture.probe(Probe::Unrun(UnrunWorkload { workload: key(&workload), reason }))).not_checked;
    assert!(not_checked.iter().any(|line| line.ends_with("too: fatal: no cloud")), "{not_checked:?}");
}

#[test]
fn a_service_with_ready_pods_that_takes_no_connection_is_downtime() {
    let service = service_for("web");
    let workload = rolling("web:1", json!({}));
    let severities = |milliseconds, has_ended| {
        let mut fixture = Fixture::helm();
        fixture.deliver(StepKind::Install, "install", &[&service, &workload]);
        fixture
            .write(Actor::Kubernetes, "kubelet", &running(&workload, "web-1"))
            .end()
            .upgrading(&[&service, &workload]);
        let gap = ServiceGap { service: key(&service), port: 80, milliseconds, has_ended };
        Vec::from_iter(end(fixture.probe(Probe::Gap(gap))).findings.iter().map(|found| found.finding.severity))
    };
    assert_eq!(severities(900, true), []);
    assert_eq!(severities(4000, true), [Severity::Warning]);
    assert_eq!(severities(60_000, false), [Severity::Error]);
}
