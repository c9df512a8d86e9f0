//! Verdicts that depend on the real programs' words or on a saved recording, and the bundled scenarios' twins.

use std::{collections::BTreeSet, fs, path::Path};

use driftsim_core::scenario::{ClusterKind, ScenarioFile};

use crate::{
    sample,
    support::{Project, config_map, deployment, repository},
};

#[test]
fn the_sample_of_the_bundled_scenarios_expects_every_check_that_any_of_them_expects() {
    let expected_checks = |fault: &Path| {
        let entries = ScenarioFile::read("fault", fault).unwrap().scenario.expect;
        entries.into_iter().map(|entry| entry.check.to_string())
    };
    let scenarios = repository().join("scenarios");
    let sampled_faults = sample::FOLDERS.iter().map(|folder| scenarios.join(folder).join("fault.scenario.yaml"));
    let sampled: BTreeSet<String> = sampled_faults.flat_map(|fault| expected_checks(&fault)).collect();
    let faults = fs::read_dir(&scenarios).unwrap().map(|entry| entry.unwrap().path().join("fault.scenario.yaml"));
    let runs_locally =
        |fault: &Path| ScenarioFile::read("fault", fault).unwrap().scenario.clusters() != [ClusterKind::Kind];
    let all: BTreeSet<String> = faults
        .filter(|fault| fault.exists() && runs_locally(fault))
        .flat_map(|fault| expected_checks(&fault))
        .collect();
    assert_eq!(sampled, all);
}

#[test]
fn a_fixed_twin_runs_under_every_engine_that_its_fault_runs_under() {
    let engines = |path: &Path| ScenarioFile::read("twin", path).unwrap().scenario.matrix.engine.0;
    let folders = fs::read_dir("../../scenarios").unwrap().map(|entry| entry.unwrap().path());
    let pairs: Vec<_> = folders.filter(|folder| folder.join("fault.scenario.yaml").exists()).collect();
    assert!(!pairs.is_empty());
    for folder in pairs {
        let fault = engines(&folder.join("fault.scenario.yaml"));
        let fixed = engines(&folder.join("fixed.scenario.yaml"));
        assert!(fault.iter().all(|engine| fixed.contains(engine)), "{}", folder.display());
    }
}

#[test]
fn another_projects_crd_is_not_stood_in_for_if_a_later_release_may_bring_it() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &["apiVersion: example.test/v1\nkind: Alarm\nmetadata: {name: app}"]);
    let scenario = "version: 1
releases: {app: , other: }
steps: [install: {release: app, chart: chart}, install: {release: other, chart: chart}]";
    let run = project.run(scenario, "").exits(3);
    assert_eq!(run.summary(), [""; 0]);
    assert!(run.trials()[0]["inconclusive"].to_string().contains("the CRD of Alarm (example.test/v1)"));
}

#[test]
fn a_past_releases_fault_fails_nothing_when_it_is_judged_again_either() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[&config_map("app", "{a: a{{ randAlpha 9 }} }")]);
    project.chart("new", "2.0.0", &[&config_map("app", "{a: b}")]);
    let scenario =
        "version: 1\nreleases: {app: {}}\nsteps: [install: {chart: old, released: true}, upgrade: new, rollback]";
    let run = project.run(scenario, "--deny warnings --out out").exits(0);
    assert_eq!(run.summary(), ["warning endless-upgrade ConfigMap/app install"]);
    assert_eq!(run.findings()[0]["released"], "app 1.0.0");
    assert_eq!(project.driftsim("merge out --format json").exits(0).findings(), run.findings());
}

#[test]
fn the_effect_has_the_fewest_endpoints_that_the_strategy_allows_and_a_rename_leaves_a_gap() {
    let service =
        "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {app: web}, ports: [port: 80]}";
    let web = deployment("web").replace("spec:\n  selector", "spec:\n  replicas: 8\n  selector");
    let renamed = web.replace("metadata: {name: web}", "metadata: {name: front}");
    let project = Project::new();
    project.chart("a", "1.0.0", &[service, &web]).chart("b", "1.1.0", &[service, &web]);
    project.chart("c", "2.0.0", &[service, &renamed]);
    let scenario = "version: 1\nreleases: {app: }\nsteps: [install: a, upgrade: b, upgrade: {name: rename, chart: c}]";
    let run = project.run(scenario, "--out out").exits(0);
    let fewest = [0, 1].map(|step| run.trials()[0]["effects"][step]["endpoints"][0]["fewest"].clone());
    assert_eq!(fewest, [6, 0]);
    assert_eq!(run.summary(), ["warning downtime Service/web rename"]);
    assert!(project.read("out/report.txt").contains("Service/web 6 of 8"));
    assert!(project.read("out/report.html").contains("falls from 8 to 0"));
}
