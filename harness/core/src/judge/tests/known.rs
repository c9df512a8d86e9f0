//! Faults that the base has already.

use super::*;
use crate::{
    checks::shared::samples::{crd_with, deployment, hook, with},
    history::fixture::{key, namespaced, template},
    object::FieldPath,
    recording::{Actor, Declared, Obstacle, Origin, Provider, Stuck},
};

fn root() -> Obstacle {
    Obstacle::RunsAsRoot { container: "main".into() }
}

/// A repository's base and its change, each with the Deployments that are stuck in it.
fn repository(base: &[(&str, Obstacle)], change: &[(&str, Obstacle)]) -> Verdict {
    verdict(&stuck(base, change))
}

fn stuck(base: &[(&str, Obstacle)], change: &[(&str, Obstacle)]) -> Fixture {
    let named = |name: &str| with(&deployment(json!({})), json!({"metadata": {"name": name}}));
    let workloads = ["a", "b"].map(named);
    let mut fixture = Fixture::helm();
    for (kind, name, stuck) in [(StepKind::Install, "base", base), (StepKind::Upgrade, "change", change)] {
        fixture.begin_with(kind, name, |start| {
            start.repository = true;
            start.released = kind == StepKind::Install;
        });
        fixture.manifest(Origin::Rendered, workloads.iter().map(template).collect()).probe(fresh());
        workloads.iter().fold(&mut fixture, |fixture, workload| fixture.write(Actor::Engine, "helm", workload));
        for (name, obstacle) in stuck {
            fixture.event(Event::Stuck(Stuck {
                workload: key(&named(name)),
                obstacle: obstacle.clone(),
                evidence: Provider::Nobody.into(),
            }));
        }
        fixture.end();
    }
    fixture
}

/// How many findings of `own` are put down to the base, with `base` as its control trial.
fn shared_with_target_branch(own: Recording, base: Recording) -> usize {
    let findings = with_control(own, ControlPurpose::TargetBranch, base).findings;
    findings.iter().filter(|found| found.finding.inherited == Some(Inherited::Base)).count()
}

#[test]
fn a_stuck_workload_is_known_only_with_the_same_obstacle() {
    let probe = Obstacle::ProbePort { container: "main".into(), probe: "readinessProbe".into(), port: "web".into() };
    assert_eq!(repository(&[("a", root())], &[("a", root())]), Verdict::Pass);
    assert_eq!(repository(&[("a", root())], &[("a", probe)]), Verdict::Fail);
}

#[test]
fn a_finding_on_several_workloads_is_known_only_if_each_was_stuck() {
    assert_eq!(repository(&[("a", root())], &[("a", root()), ("b", root())]), Verdict::Fail);
    assert_eq!(repository(&[("a", root()), ("b", root())], &[("b", root())]), Verdict::Pass);
}

#[test]
fn a_gate_shares_a_finding_only_if_the_target_branch_has_all_of_its_faults() {
    let trial = |fields: &Value| {
        let mut fixture = Fixture::helm();
        fixture.install(&[&crd_with(json!({"a": {}, "b": {}}))]).upgrading(&[&crd_with(fields.clone())]);
        fixture.probe(fresh()).end().finished()
    };
    let shared = |own: Value, base: Value| shared_with_target_branch(trial(&own), trial(&base));
    assert_eq!(shared(json!({"a": {}}), json!({"a": {}})), 1);
    assert_eq!(shared(json!({"a": {}}), json!({})), 1);
    assert_eq!(shared(json!({"a": {}}), json!({"b": {}})), 0);
    assert_eq!(shared(json!({}), json!({"a": {}})), 0);
}

#[test]
fn a_field_that_is_invalid_in_another_way_is_another_fault() {
    let trial = |reason: &str| {
        let map = config_map("a");
        let answer = format!("ConfigMap \"a\" is invalid: metadata.labels: {reason}");
        let mut fixture = Fixture::helm();
        fixture.install(&[]).attempt(StepKind::Upgrade, "upgrade", &[&map]);
        fixture.request(Actor::Engine, "helm", "create", key(&map), 422, Some(&answer)).fail(&answer).finished()
    };
    assert_eq!(shared_with_target_branch(trial("1.1+ has a plus"), trial("1.0+ has a plus")), 1);
    assert_eq!(shared_with_target_branch(trial("1.1+ has a plus"), trial("is too wide")), 0);
}

#[test]
fn a_start_on_an_empty_cluster_is_allowed_only_the_faults_of_the_base() {
    let accepted = |workload: &str| {
        let own = stuck(&[], &[(workload, root())]).finished();
        let control = stuck(&[("a", root())], &[("b", root())]).finished();
        with_control(own, ControlPurpose::RepositoryBase, control).findings[0].accepted
    };
    assert_eq!(accepted("a"), Some(Accepted::Allowed));
    assert_eq!(accepted("b"), None);
}

#[test]
fn what_a_hook_loses_is_the_bases_fault_only_if_the_base_has_as_much_at_stake() {
    let claim = namespaced("v1", "PersistentVolumeClaim", "data", json!({}));
    let trial = |in_base: &Value, in_change: Vec<Declared>| {
        let mut fixture = Fixture::helm();
        fixture.begin_with(StepKind::Install, "base", |start| {
            start.repository = true;
            start.released = true;
        });
        fixture.manifest(Origin::Rendered, vec![template(in_base)]).write(Actor::Engine, "helm", in_base).end();
        fixture.begin_with(StepKind::Upgrade, "change", |start| start.repository = true);
        let replacement = in_change[0].object.to_value();
        fixture.manifest(Origin::Rendered, in_change).probe(fresh());
        fixture.engine_replaces(in_base, &replacement).end();
        let findings = judged(&fixture, json!([]), json!([])).findings;
        let loss = findings.iter().find(|reported| reported.finding.object == key(&claim)).unwrap();
        loss.finding.inherited.is_some()
    };
    let same = template(&hook(&claim));
    let relabelled = template(&with(&hook(&claim), json!({"metadata": {"labels": {"version": "2"}}})));
    assert!(trial(&hook(&claim), vec![relabelled]));
    assert!(!trial(&claim, vec![same.clone()]));

    let generated = Declared { unstable: vec![FieldPath::of(&["spec", "volumeName"])], ..same.clone() };
    let held = template(&with(&hook(&claim), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let user = template(&deployment(json!({"template": {"spec": volumes}})));
    for in_change in [vec![generated], vec![held], vec![same, user]] {
        assert!(!trial(&hook(&claim), in_change.clone()), "{in_change:?}");
    }
}
