//! What driftsim.yaml does to the scenarios.

use super::*;

/// The chart `app` at 2.0.0, after the releases 1.0.0 and 1.5.0.
fn history() -> TestRepository {
    let repository = TestRepository::new();
    repository.write("charts/app/ci/a-values.yaml", "disk: {size: 1Gi}");
    repository.release("charts/app", "1.0.0", "v1.0.0").release("charts/app", "1.5.0", "v1.5.0");
    repository.chart("charts/app", "2.0.0");
    repository
}

fn values(plan: &Plan) -> Vec<Value> {
    plan.deliveries().map(|delivery| delivery.source.values().unwrap().tree().clone()).collect()
}

#[test]
fn a_nearer_setting_wins_and_values_add_up() {
    let repository = history();
    let root = "engine: [helm, flux]\nkubernetes: 1.30\ncontrollers: model\nlast: 2\nci: []\nvalues: {a: root, b: root, c: root}
charts:\n  app: {last: 1, deny: warnings, valuesFiles: b.yaml}\n  ap: {skip: true}";
    repository.write("driftsim.yaml", root).write("b.yaml", "b: override");
    let mut gate = repository.write("charts/app/driftsim.yaml", "engine: flux\nset: c=own").gate("charts/app");
    gate.release.set.push("d=flag".into());
    let runner = runner();
    let planned = PlannedGate::of(&gate, &runner).unwrap();
    let [trial] = &planned.trials[..] else { panic!("{} trials", planned.trials.len()) };
    assert_eq!(trial.name(), "app 1.5.0 to 2.0.0 [flux,k8s-1.30]");
    assert!(trial.policy.deny_warnings && trial.controllers == driftsim_core::config::ControllerChoice::Model);
    assert_eq!(values(&trial.plan)[1], json!({"a": "root", "b": "override", "c": "own", "d": "flag"}));
    assert!(planned.remarks[0].ends_with("driftsim.yaml:9: the repository has no chart `ap`."));
}

#[test]
fn notes_and_allow_hold_only_for_their_range() {
    let repository = history();
    let file = "upgrades:
- from: <1.2
  steps: [applyCrds, delete: {object: StatefulSet/db, cascade: orphan}, moveValue: {from: disk.size, to: size}]
- {from: 1.5.x, steps: [set: mode=new]}
allow:\n- {check: drift, reason: a, from: 1.5.0}\n- {check: drift, reason: b, from: <1}";
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.test}}";
    repository
        .write("driftsim.yaml", file)
        .gate("charts/app")
        .refuses("driftsim.yaml:3:11: app has nothing in a crds/ folder");
    let gate = repository.write("charts/app/crds/a.yaml", crd).gate("charts/app");
    let plans = gate.planned();
    let steps = |plan: &Plan| Vec::from_iter(plan.steps.iter().map(|step| step.name.as_str())).join(" ");
    assert_eq!(steps(&plans[0]), "install upgrade repeat rollback roll-forward uninstall");
    assert_eq!(
        Vec::from_iter(values(&plans[0]).iter().map(|tree| tree["mode"] == "new")),
        [false, true, true, false, true]
    );
    assert_eq!(steps(&plans[1]), "install notes-1 notes-2 upgrade repeat uninstall");
    assert_eq!(values(&plans[1]), [json!({"disk": {"size": "1Gi"}}), json!({"size": "1Gi"}), json!({"size": "1Gi"})]);
    assert_eq!(Vec::from_iter(plans.iter().map(|plan| plan.file.scenario.allow.len())), [1, 0, 0]);
    assert!(
        gate.remarks().ends_with("driftsim.yaml:7: no tested release is in `<1`, so this `allow` entry had no use.")
    );
}

#[test]
fn values_files_can_be_chosen_and_equal_ones_run_once() {
    let repository = history();
    repository
        .write("charts/app/ci/b-values.yaml", "disk:\n  size: 1Gi # again")
        .write("charts/app/ci/c-values.yaml", "");
    let gate = |ci: &[&str]| Gate {
        ci: ci.iter().map(ToString::to_string).collect(),
        ..repository.gate("charts/app").last_one()
    };
    assert_eq!(gate(&[]).names(), ["1.5.0 to 2.0.0, ci/a-values.yaml", "1.5.0 to 2.0.0, ci/c-values.yaml"]);
    assert!(gate(&[]).remarks().contains("ci/b-values.yaml` has the same inputs as"));
    for pattern in ["b", "ci/b-values.yaml", "b*"] {
        assert_eq!(gate(&[pattern]).names(), ["1.5.0 to 2.0.0, ci/b-values.yaml"]);
    }
    gate(&["d"]).refuses("unknown values file `d`");
}

#[test]
fn a_mistake_is_placed() {
    let repository = history();
    for (text, message) in [
        ("charts: {app: {versions: newest}}", "1:26: `newest` is no range"),
        ("charts: {app: {since: main}}", "cannot be set for one chart"),
        ("release: My App", "1:10: `My App` is not a valid release name"),
        ("cluster: existing", "a file cannot choose an existing cluster"),
        ("upgrades: [{from: <2, steps: [applyCRDs]}]", "did you mean `applyCrds`?"),
        ("upgrades: [{from: <2, after: [set: a=b]}]", "values cannot change after the upgrade"),
        ("upgrades: [{from: <2, steps: [apply: gone.yaml]}]", "gone.yaml"),
        ("upgrades: [{from: <2}]", "these notes ask for nothing"),
    ] {
        repository.write("driftsim.yaml", text).gate("charts/app").refuses(message);
    }
}
