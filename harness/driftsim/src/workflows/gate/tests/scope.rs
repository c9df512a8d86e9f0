//! Which charts of a repository are tested.

use super::*;

pub(super) fn depends(name: &str, version: &str, repository: &str) -> String {
    format!("dependencies: [{{name: {name}, version: '{version}', repository: '{repository}'}}]")
}

/// The charts `a` and `b`, released and pushed.
pub(super) fn two_charts() -> TestRepository {
    let repository = TestRepository::new();
    repository.named("charts/a", "1.0.0", "").named("charts/b", "1.0.0", "").push("main");
    repository.git("tag a-1.0.0").git("tag b-1.0.0");
    repository
}

#[test]
fn a_change_reaches_its_chart_whether_it_is_committed_staged_or_new() {
    let repository = two_charts();
    assert!(
        repository.write("README.md", "").changed().remarks().starts_with("No chart has changed since origin/main")
    );
    assert_eq!(repository.write("charts/b/templates/é new.yaml", "").changed().chosen(), ["b"]);
    assert_eq!(repository.named("charts/b", "1.1.0", "").commit().changed().names(), ["b 1.0.0 to 1.1.0"]);
    assert_eq!(Gate { since: Some("HEAD".into()), ..repository.changed() }.chosen(), [""; 0]);
    assert_eq!(Gate { all: true, ..repository.changed() }.names(), ["a 1.0.0 fresh install", "b 1.0.0 to 1.1.0"]);
    Gate { since: Some("gone".into()), ..repository.changed() }.refuses("no commit `gone`");
}

#[test]
fn what_the_target_branch_has_changed_since_is_not_the_changes() {
    let repository = two_charts();
    repository.named("charts/a", "2.0.0", "").push("main").git("reset --hard HEAD~").named("charts/b", "1.1.0", "");
    assert_eq!(repository.changed().chosen(), ["b"]);
    repository.git("update-ref -d refs/remotes/origin/main").changed().refuses("fetch-depth: 0");
}

#[test]
fn a_new_chart_is_installed_a_deleted_one_is_not_and_an_untagged_one_starts_from_the_target_branch() {
    let repository = two_charts();
    repository.named("charts/c", "0.1.0", "").git("rm -r charts/a");
    assert_eq!(repository.changed().names(), ["c 0.1.0 fresh install"]);
    assert_eq!(repository.gate("charts/c").names(), ["c 0.1.0 fresh install"]);
    let gate = repository.push("main").named("charts/c", "0.2.0", "").changed();
    assert_eq!(gate.names(), ["c 0.1.0 to 0.2.0"]);
    assert!(gate.remarks().contains("c is upgraded from origin/main, since there is no release"));
}

#[test]
fn dependants_are_reached_at_any_depth_and_get_the_working_trees_copy() {
    let repository = TestRepository::new();
    let remote = "oci://registry.example.test/charts";
    repository.named("lib/common", "1.0.0", "type: library").named("charts/db", "1.0.0", "");
    repository.named("charts/mid", "1.0.0", &depends("common", "1.x", "file://../../lib/common"));
    repository.named("charts/top", "1.0.0", &depends("mid", "*", "file://../mid"));
    for (chart, on, range) in [("published", "common", "1.x"), ("pinned", "common", "1.0.0"), ("stack", "db", "1.x")] {
        repository.named(&format!("charts/{chart}"), "1.0.0", &depends(on, range, remote));
        repository.named(&format!("charts/{chart}/charts/{on}"), "1.0.0", "");
    }
    repository.write("charts/mid/Chart.lock", &depends("common", "1.0.0", "file://../../lib/common")).push("main");
    repository.named("lib/common", "1.1.0", "type: library").named("charts/db", "1.1.0", "");
    assert_eq!(repository.changed().chosen(), ["db", "mid", "published", "top"]);

    let gate = repository.write("charts/stack/values.yaml", "").changed();
    let runner = runner();
    let planned = PlannedGate::of(&gate, &runner).unwrap();
    let subcharts = |name: &str| {
        let trial = planned.trials.iter().find(|trial| trial.name().starts_with(name)).unwrap();
        let chart = &trial.plan.deliveries().last().unwrap().source.as_chart().unwrap().chart;
        let chart = runner.sources().chart(chart).unwrap();
        Vec::from_iter(
            chart
                .files()
                .filter(|(path, _)| path.ends_with("Chart.yaml"))
                .skip(1)
                .map(|(path, _)| path.display().to_string()),
        )
    };
    assert_eq!(subcharts("published"), ["charts/common-1.1.0/Chart.yaml"]);
    assert_eq!(subcharts("stack"), ["charts/db-1.1.0/Chart.yaml"]);
    assert_eq!(subcharts("top")[1], "charts/mid-1.0.0/charts/common-1.1.0/Chart.yaml");
}

#[test]
fn a_link_carries_a_change_into_a_chart() {
    let repository = two_charts();
    repository.write("shared/values.yaml", "");
    std::os::unix::fs::symlink("../../shared/values.yaml", repository.path("charts/a/values.yaml")).unwrap();
    assert_eq!(repository.push("main").write("shared/values.yaml", "a: 1").changed().chosen(), ["a"]);
}

#[test]
fn ct_yaml_chooses_charts_as_ct_does() {
    let repository = two_charts();
    repository.named("stable/c", "1.0.0", "").named("stable/old", "1.0.0", "deprecated: true");
    repository.write("stable/c/.helmignore", "docs/").push("live");
    for file in ["charts/a/x", "charts/b/x", "stable/c/docs/x", "stable/old/x"] {
        repository.write(file, "");
    }
    for (text, expected) in [
        ("", "a b"),
        ("chart-dirs: charts,stable/\nexcluded-charts: [a]", "b c old"),
        ("chart-dirs: [stable]\nexclude-deprecated: true", "c"),
        ("chart-dirs: [stable]\nuse-helmignore: true", "old"),
        ("charts: [stable/c]\nexcluded-charts: [c]", "c"),
    ] {
        let text = format!("\u{feff}---\r\n# Ours.\r\ntarget-branch: live\r\n{text}");
        assert_eq!(repository.write(".ct/ct.yml", &text).changed().chosen().join(" "), expected, "{text}");
    }
    repository
        .write("ct.yaml", "remote: upstream\ntarget-branch: live")
        .changed()
        .refuses("upstream/live is not in this clone");
    repository.write("ct.yaml", "chart-dirs: [helm]").changed().refuses("there is no chart in");
    repository.write("ct.yaml", "\nall: maybe").changed().refuses("ct.yaml:2:6: `all` is `true` or `false`");
}

#[test]
fn the_file_that_a_workflow_installs_with_gives_the_release_and_names_what_is_not_honoured() {
    let repository = two_charts();
    let steps = "- run: ct lint --config lint.yaml\n    - run: |\n        ct install \\\n          --config=./.github/install.yaml";
    repository.write(".github/workflows/test.yml", &format!("jobs:\n  test:\n    steps:\n    {steps}"));
    let file = "namespace: shop\nrelease-name: mine\nvalidate-yaml: true\nhelm-extra-args: --timeout 9m
helm-extra-set-args: --set=a=1 --set-string b=2 --set-file c=key.pem";
    repository.write("lint.yaml", "namespace: wrong").write(".github/install.yaml", file);
    let gate = repository.named("charts/a", "1.1.0", "").changed();
    let plan = gate.planned().remove(0);
    assert_eq!(plan.namespaces, [("mine".into(), "shop".into())].into());
    assert!(plan.deliveries().all(|delivery| *delivery.source.values().unwrap().tree() == json!({"a": 1, "b": "2"})));
    assert!(gate.remarks().ends_with("install.yaml: `--set-file` in `helm-extra-set-args`, `helm-extra-args`."));
}

#[test]
fn under_ct_a_values_file_that_is_gone_is_still_upgraded_with() {
    let repository = two_charts();
    repository
        .write("charts/a/ci/old-values.yaml", "a: 1")
        .named("charts/a", "1.1.0", "")
        .push("main")
        .git("tag a-1.1.0");
    repository.git("rm charts/a/ci/old-values.yaml").named("charts/a", "1.2.0", "");
    let names = |text| repository.write("ct.yaml", text).changed().last_one().names();
    assert_eq!(names(""), ["a 1.1.0 to 1.2.0", "a 1.1.0 to 1.2.0, ci/old-values.yaml as released"]);
    assert_eq!(names("skip-missing-values: true"), ["a 1.1.0 to 1.2.0"]);
}
