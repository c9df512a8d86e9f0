//! One chart's releases and values.

use super::*;

#[test]
fn releases_are_chosen_by_version_and_a_breaking_bump_is_not_skipped() {
    let repository = TestRepository::new();
    for version in ["1.2.0", "1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1", "4.0.0"] {
        repository.release("charts/app", version, &format!("v{version}"));
    }
    repository.git("tag other-2.5.0").chart("charts/app", "3.0.0");
    assert_eq!(repository.gate("charts/app").names(), ["2.0.0 to 3.0.0", "1.10.0 to 3.0.0", "1.9.0 to 3.0.0"]);
    assert_eq!(Gate { prereleases: true, ..repository.gate("charts/app") }.last_one().names(), ["3.0.0-rc.1 to 3.0.0"]);
    assert_eq!(repository.gate("charts/app").within("<1.10").names(), ["1.9.0 to 3.0.0", "1.2.0 to 3.0.0"]);
    repository.gate("charts/app").within("7.x").refuses("none is in --versions");
    let steps: Vec<_> = repository.gate("charts/app").planned()[0].steps.iter().map(|step| step.name.clone()).collect();
    assert_eq!(
        steps,
        ["install", "upgrade", "repeat", "rollback", "roll-forward", "uninstall", "fresh-install", "fresh-uninstall"]
    );
}

#[test]
fn a_release_that_is_the_working_tree_is_no_baseline() {
    let repository = TestRepository::new();
    repository.chart("app", "1.0.0").commit().gate("app").refuses("there is no release of app");
    repository.git("tag 1.0.0").gate("app").refuses("1.0.0 is the same chart");
    assert_eq!(repository.write("app/values.yaml", "a: 1").gate("app").names(), ["1.0.0 to its changed copy"]);
}

#[test]
fn a_chart_is_followed_through_a_move_and_a_new_way_of_tagging() {
    let repository = TestRepository::new();
    repository.commit().git("tag v0.1.0");
    repository.release("chart", "1.0.0", "v1.0.0").git("mv chart app").release("app", "1.1.0", "chart/v1.1.0");
    repository.release("app", "1.1.1", "v1.7.0").chart("app", "2.0.0");
    assert_eq!(repository.gate("app").names(), ["1.1.0 to 2.0.0", "1.0.0 to 2.0.0"]);
}

#[test]
fn tags_that_number_the_application_still_give_baselines() {
    let repository = TestRepository::new();
    repository.release("app", "0.0.1", "v0.1.0");
    repository.release("app", "0.1.0", "v5.0.0").release("app", "0.1.0", "v5.1.0").chart("app", "0.2.0");
    assert_eq!(repository.gate("app").names(), ["5.1.0 to 0.2.0", "0.1.0 to 0.2.0"]);
}

#[test]
fn a_shallow_clone_asks_its_remote() {
    let repository = TestRepository::new();
    repository.release("app", "1.0.0", "app-1.0.0").chart("app", "1.1.0").commit();
    repository.git(&format!("clone --depth=1 --no-tags file://{} clone", repository.dir.path().display()));
    assert_eq!(repository.gate("clone/app").names(), ["1.0.0 to 1.1.0"]);
    repository.git("-C clone remote remove origin").gate("clone/app").refuses("fetch-depth: 0");
}

#[test]
fn an_edited_values_file_is_tested_as_released_too() {
    let repository = TestRepository::new();
    let released = "size: 1 # as it was\n";
    repository
        .write("app/.helmignore", "ci/")
        .write("app/ci/ha-values.yaml", released)
        .write("app/ci/old-values.yml", "");
    repository
        .release("app", "1.0.0", "v1.0.0")
        .write("app/ci/ha-values.yaml", "size: 2")
        .write("app/ci/notes.yaml", "");
    let mut gate = repository.chart("app", "1.1.0").gate("app");
    gate.release.set.push("a=b".into());
    let plans = gate.planned();
    let sizes = |plan: &Arc<Plan>| {
        plan.deliveries().map(|one| one.source.values().unwrap().tree()["size"].clone()).collect::<Value>()
    };
    let expected = [json!([1, 2, 2, 1, 2, 2]), json!([1, 1, 1, 1, 1]), json!([null, null, null, null, null, null])];
    assert_eq!(plans.iter().map(sizes).collect::<Vec<_>>(), expected);
    assert!(plans.iter().flat_map(|plan| plan.deliveries()).all(|one| one.source.values().unwrap().tree()["a"] == "b"));
    assert_eq!(plans[1].deliveries().next().unwrap().source.values().unwrap().files(), [released.into()]);
}

#[test]
fn the_fresh_install_gets_its_own_cluster_where_an_uninstall_may_leave_something() {
    let repository = TestRepository::new();
    repository.write("app/crds/a.yaml", "").release("app", "1.0.0", "v1.0.0").git("rm -r app/crds");
    repository.release("app", "1.1.0", "v1.1.0").chart("app", "1.2.0");
    assert_eq!(repository.gate("app").last_one().names(), ["1.1.0 to 1.2.0"]);
    assert_eq!(repository.gate("app").within("1.0.0").names(), ["1.0.0 to 1.2.0", "1.2.0 fresh install"]);
    repository.write("app/templates/hook.yaml", "helm.sh/hook: pre-install");
    assert_eq!(repository.gate("app").last_one().names(), ["1.1.0 to 1.2.0", "1.2.0 fresh install"]);
}

#[test]
fn a_library_is_neither_tested_nor_tested_against() {
    let repository = TestRepository::new();
    repository.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0, type: library}");
    repository.commit().gate("app").refuses("is a library chart");
    repository.git("tag v1.0.0").chart("app", "2.0.0").gate("app").refuses("1.0.0 is a library chart");
}

#[test]
fn the_config_file_is_checked_and_fitted_to_the_run() {
    let repository = TestRepository::new();
    repository.release("app", "1.0.0", "v1.0.0").chart("app", "1.1.0");
    let allow = "allow:\n- {check: drift, reason: a, engine: flux}\n- {check: stale-crd, reason: b, step: rollback}\n";
    repository.write("driftsim.yaml", &format!("\u{feff}engine: [helm, flux]\r\n{allow}"));
    let allowed = |engines: &[EngineKind]| {
        let mut gate = repository.gate("app");
        gate.selection.engines = engines.iter().map(|engine| (*engine).into()).collect();
        gate.planned()[0].file.scenario.allow.len()
    };
    assert_eq!((allowed(&[]), allowed(&[EngineKind::ArgoCd])), (2, 1));
    for (text, message) in [
        ("prerequisite: []", "driftsim.yaml:1:1: unknown key `prerequisite`"),
        ("prerequisites:\n- chart: gone", "driftsim.yaml:2:"),
        ("prerequisites:\n- chart: .", "two releases are named `app`"),
        ("allow: [{check: drift, reason: a, step: upgarde}]", "did you mean `upgrade`?"),
    ] {
        repository.write("app/driftsim.yaml", text).gate("app").refuses(message);
    }
}
