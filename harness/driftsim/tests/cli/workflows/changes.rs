//! The gate on a change to a repository of charts.

use super::{
    gate::verdicts,
    history::{git, release},
};
use crate::support::{Project, config_map, deployment};

/// A Secret whose password is new in every rendering.
const RANDOM: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: NAME}\nstringData: {password: '{{ randAlphaNum 16 }}'}";

/// Releases the chart `app`, and makes that commit the target branch.
fn released(templates: &[&str]) -> Project {
    let project = Project::new();
    release(project.chart("charts/app", "1.0.0", templates), "app-1.0.0");
    git(&project, "update-ref refs/remotes/origin/main HEAD");
    project
}

/// Commits all files, and makes that commit the target branch.
fn merge(project: &Project) {
    for args in ["add --all", "commit --message=change", "update-ref refs/remotes/origin/main HEAD"] {
        git(project, args);
    }
}

#[test]
fn only_a_fault_that_the_change_brings_fails() {
    let old = RANDOM.replace("NAME", "old");
    let new = RANDOM.replace("NAME", "new");
    let project = released(&[&old]);
    project.chart("charts/app", "1.1.0", &[&old, &config_map("app", "{a: b}")]);
    let run = project.driftsim("gate --engine helm,flux --controllers model --format json --out out").exits(0);
    let known = run.findings().into_iter().filter(|finding| finding["released"] == "base").count();
    assert_eq!(known, 2, "{}", run.stdout);
    assert!(project.driftsim("merge out").exits(0).stdout.contains("2 passed"));
    assert!(project.driftsim("gate --strict").exits(1).stdout.contains("Secret/old"));
    let run = project.chart("charts/app", "1.1.0", &[&old, &new]).driftsim("gate --format json").exits(1);
    let errors: Vec<_> = run.summary().into_iter().filter(|line| line.starts_with("error")).collect();
    assert!(!errors.is_empty() && errors.iter().all(|line| line.contains("Secret/new")), "{errors:?}");
    // On the target branch itself there is no change to excuse anything.
    merge(project.chart("charts/app", "1.1.0", &[&old, ""]));
    git(&project, "checkout -B main");
    project.chart("charts/app", "1.2.0", &[]).driftsim("gate charts/app").exits(1);
}

#[test]
#[ignore = "nightly: it runs the gate several times, and other tests cover known faults and notes"]
fn a_break_fails_until_its_notes_are_steps_and_is_known_once_it_is_merged() {
    let relabelled = deployment("web").replace("app: web", "name: web");
    let project = released(&[&deployment("web")]);
    project.chart("charts/app", "2.0.0", &[&relabelled]).driftsim("gate").exits(1);
    project.write(
        "driftsim.yaml",
        "charts:\n  app:\n    upgrades: [{from: <2, steps: [delete: Deployment/web, delete: Job/none]}]",
    );
    assert!(project.driftsim("gate").exits(0).stdout.contains("a rollback to app 1.0.0"));
    project.driftsim("upgrade git+.#charts/app@app-1.0.0 charts/app --config driftsim.yaml").exits(0);

    merge(project.write("driftsim.yaml", ""));
    let run = project.chart("charts/app", "2.0.1", &[]).driftsim("gate --format json --out out").exits(0);
    assert_eq!(verdicts(&run), ["app 1.0.0 to 2.0.1 pass", "app 2.0.1 fresh install pass"]);
    assert_eq!(project.driftsim("merge out --format json").exits(0).findings(), run.findings());
    let run = project.chart("charts/app", "2.0.1", &[&relabelled, "{{ fail \"no\" }}"]).driftsim("gate --format json");
    assert_eq!(verdicts(&run.exits(1)), ["app 1.0.0 to 2.0.1 fail"]);
}

#[test]
fn a_failure_that_the_new_number_alone_causes_is_not_known() {
    let project = released(&[&deployment("web").replace("app: web", "version: '{{ .Chart.Version }}'")]);
    let run = project.chart("charts/app", "1.0.1", &[]).driftsim("gate --format json").exits(1);
    assert_eq!(run.summary()[0], "error failed-step Deployment/web upgrade");
}

#[test]
#[ignore = "nightly: it runs the gate several times, and other tests cover known faults and notes"]
fn a_new_strategy_is_explained_and_the_patch_of_its_remedy_works() {
    let project = released(&[&deployment("web")]);
    project.chart("charts/app", "1.1.0", &[&(deployment("web") + "  strategy: {type: Recreate}\n")]);
    assert!(project.driftsim("gate --strict").exits(1).stdout.contains("(strategy changed)"));
    let patch = "{object: Deployment/web, merge: {spec: {strategy: {type: Recreate, rollingUpdate: null}}}}";
    project
        .write("driftsim.yaml", format!("upgrades: [{{from: 1.0.0, steps: [patch: {patch}]}}]"))
        .driftsim("gate")
        .exits(0);
}

#[test]
#[ignore = "nightly: a table test covers orphaned pods"]
fn an_orphaning_deletion_keeps_the_pods() {
    let project = Project::new();
    project.chart("app", "1.0.0", &[&deployment("web")]);
    let steps =
        "[install: app, delete: {object: Deployment/web, cascade: orphan}, assert: {object: Pod/web-*, count: 1}]";
    project.run(&format!("{{version: 1, releases: {{app: }}, steps: {steps}}}"), "").exits(0);
}

#[test]
#[ignore = "nightly: unit tests cover which trials the gate plans"]
fn values_that_give_no_object_pass_only_beside_some_that_do() {
    let project = Project::new();
    release(project.write("README.md", ""), "start");
    git(&project, "update-ref refs/remotes/origin/main HEAD");
    project.chart(
        "charts/app",
        "1.1.0",
        &[&format!("{{{{ if .Values.wanted }}}}\n{}{{{{ end }}}}", config_map("app", "{}"))],
    );
    project.write("charts/app/ci/default-values.yaml", "").write("charts/app/ci/other-values.yaml", "wanted: true");
    // The chart is new, which leaves the fresh installs.
    assert!(project.driftsim("gate --shard 1/2").exits(0).stdout.contains("default-values.yaml: with these"));
    project.write("charts/app/ci/other-values.yaml", "wanetd: true").driftsim("gate --shard 1/2").exits(3);
}

#[test]
#[ignore = "nightly: table tests cover the needs"]
fn a_new_chart_needs_neither_another_projects_crd_nor_its_namespace_nor_its_controller() {
    let project = released(&[]);
    let theirs = "apiVersion: example.test/v1\nkind: Probe\nmetadata: {name: a, namespace: theirs, finalizers: [example.test/own]}";
    let run = project
        .chart("charts/new", "0.1.0", &[theirs])
        .write("charts/new/Chart.yaml", "{apiVersion: v2, name: new, version: 0.1.0}")
        .driftsim("gate --format json")
        .exits(0);
    assert_eq!((verdicts(&run), run.summary()), (vec!["new 0.1.0 fresh install pass".into()], Vec::new()));
}

#[test]
#[ignore = "nightly: another test merges shards"]
fn shards_may_be_empty_and_still_merge() {
    let project = released(&[&config_map("app", "{a: b}")]);
    let all = |name: &str| {
        for index in 1..=2 {
            project.driftsim(&format!("gate --shard {index}/2 --out {name}/{index}")).exits(0);
        }
        project.driftsim(&format!("merge {name}")).exits(0).stdout
    };
    assert!(all("none").contains("No chart has changed"));
    let listed =
        project.chart("charts/app", "1.1.0", &[]).driftsim("gate --dry-run --engine helm,argocd --format json");
    assert_eq!(listed.exits(0).trials()[1]["name"], "app 1.0.0 to 1.1.0 [argocd]");
    assert!(all("one").contains("1 passed"));
    project.driftsim("merge one/2").exits(3);
}

/// The chart is the repository's top folder, and the cache holds more than a chart may.
#[test]
#[ignore = "nightly: it takes a whole gate for one detail"]
fn a_cache_inside_the_checkout_is_no_part_of_the_chart_or_of_the_change() {
    let project = Project::new();
    release(project.chart(".", "1.0.0", &[]), "v1.0.0");
    project.chart(".", "1.1.0", &[]).write(".cache/large", "");
    std::fs::File::create(project.path().join(".cache/large")).unwrap().set_len(150 << 20).unwrap();
    let mut gate = project.command("gate --since HEAD --dry-run --format json");
    let run = crate::support::Execution::of(gate.env("DRIFTSIM_CACHE", ".cache")).exits(0);
    assert_eq!(run.accounting(), ["Chart.yaml tested"]);
}
