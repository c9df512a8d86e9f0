//! What a trial says that it has not checked.

use super::*;
use crate::{
    checks::shared::samples::{annotated, hook},
    history::fixture::namespaced,
    recording::Actor,
};

fn not_checked(fixture: &Fixture) -> Vec<String> {
    judged(fixture, json!([]), json!([])).not_checked
}

fn test_pod() -> Value {
    annotated(&namespaced("v1", "Pod", "smoke", json!({})), "helm.sh/hook", "test")
}

#[test]
fn an_upgrade_in_which_the_engine_wrote_nothing_is_listed_as_not_checked() {
    let listed = not_checked(&clean());
    assert!(listed.iter().any(|line| line.starts_with("what step upgrade brings")), "{listed:?}");
}

#[test]
fn charts_that_render_nothing_are_inconclusive_unless_one_renders_something() {
    let reasons = |old: &[&Value], new: &[&Value]| {
        let mut fixture = Fixture::helm();
        fixture.attempt(StepKind::Install, "install", old).end().upgrading(new).probe(fresh()).end();
        let judged = judged(fixture.repeating().end(), json!([]), json!([]));
        (judged.verdict, judged.inconclusive.iter().any(|reason| reason.contains("has no object in any step")))
    };
    assert_eq!(reasons(&[], &[]), (Verdict::Inconclusive, true));
    assert_eq!(reasons(&[&test_pod()], &[]), (Verdict::Inconclusive, true));
    assert_eq!(reasons(&[], &[&config_map("a")]), (Verdict::Pass, false));
    assert_eq!(reasons(&[&config_map("a")], &[]), (Verdict::Pass, false));
}

#[test]
fn an_upgrade_to_the_same_chart_passes_and_says_so_if_nothing_else_is_tested() {
    let says = |fixture: &Fixture| not_checked(fixture).iter().any(|line| line.contains("the same chart and values"));
    let mut same = Fixture::helm();
    same.install(&[&config_map("a")]).repeating().end();
    assert_eq!((verdict(&same), says(&same)), (Verdict::Pass, true));
    assert!(!says(same.begin(StepKind::Drift, "drift").end()));
    assert!(!says(clean().repeating().end()));
}

#[test]
fn jobs_and_tests_are_listed_unless_their_containers_ran() {
    let job = |name| namespaced("batch/v1", "Job", name, json!({}));
    let setup = hook(&job("setup"));
    let seed = job("seed");
    let mut fixture = Fixture::helm();
    fixture.attempt(StepKind::Install, "install", &[&setup, &seed, &test_pod()]);
    fixture.write(Actor::Engine, "helm", &setup).write(Actor::Engine, "helm", &seed).end();
    let test = "the results of `helm test` pods whose containers did not run: Pod/smoke";
    assert_eq!(not_checked(&fixture), [test]);
    let jobs = "the work of Jobs whose containers did not run: Job/seed";
    let hooks = "the work of hook Jobs and pods whose containers did not run: Job/setup";
    assert_eq!(not_checked(fixture.without_pods()), [test, jobs, hooks]);
}
