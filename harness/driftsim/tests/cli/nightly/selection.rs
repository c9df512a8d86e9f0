//! Which trials a command takes, and what `merge` refuses. No cluster starts.

use std::fs;

use super::without_programs;
use crate::support::{Execution, Project, config_map};

const SCENARIO: &str = "version: 1\nreleases: {app: }\nsteps:\n- install: ../chart\n";

fn project() -> Project {
    let project = Project::new();
    project
        .chart("chart", "1.0.0", &[&config_map("settings", "{a: b}")])
        .write("scenarios/a.scenario.yaml", format!("{SCENARIO}matrix: {{engine: [helm, flux], helm: [3, 4]}}\n"))
        .write("scenarios/b.scenario.yaml", format!("{SCENARIO}tags: [slow]\nmatrix: {{cluster: [local, kind]}}\n"))
        .write("scenarios/c.scenario.yaml", format!("{SCENARIO}cluster: kind\n"));
    project
}

fn names(run: &Execution) -> Vec<String> {
    run.trials().iter().map(|trial| trial["name"].as_str().unwrap().replace("scenarios/", "")).collect()
}

#[test]
fn filters_choose_trials_and_what_needs_docker_is_listed_as_not_run() {
    let project = project();
    let run = |args: &str| without_programs(&project, &format!("run --format json {args}"));
    assert_eq!(names(&run("--name a*-4]")), ["a [helm-4]"]);
    assert_eq!(names(&run("--name flux --name /b")), ["a [flux]", "b [helm]"]);
    assert_eq!(names(&run("--tag slow")), ["b [helm]"]);
    assert!(run("--name nothing").exits(2).stderr.contains("no trial's name holds `nothing`"));
    let reasons = |run: Execution| {
        let entries = run.json()["not_run"].as_array().unwrap().clone();
        entries
            .iter()
            .map(|entry| format!("{} {}", entry["scenario"], entry["reason"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let docker = "needs Docker; pass --cluster kind";
    assert_eq!(reasons(run("")), [format!("scenarios/b [helm,kind] {docker}"), format!("scenarios/c {docker}")]);
    assert_eq!(reasons(run("--cluster local")), ["scenarios/c it runs on none of the chosen clusters"]);
}

#[test]
fn shards_are_the_same_in_any_order_and_merge_takes_only_a_whole_run() {
    let project = project();
    let shard = |args: &str| names(&without_programs(&project, &format!("run --format json {args}")).exits(3));
    let mut first = shard("--shard 1/2 --out all/one");
    assert_eq!(first, ["a [helm-4]", "a [flux]"]);
    assert_eq!(shard("scenarios/b.scenario.yaml scenarios --cluster local --shard 1/2"), first);
    assert_eq!(project.driftsim("list --shard 1/2 --format json").exits(0).json()["scenarios"][0]["cells"][1], "flux");
    assert!(without_programs(&project, "run --shard 5/5").exits(2).stderr.contains("shard 5/5 is empty"));
    let merge = |args: &str| project.driftsim(&format!("merge --format json {args}"));
    assert_eq!(merge("all").exits(3).json()["inconclusive"][0], "shard 2/2 is missing, with 2 trials");

    first.extend(shard("--shard 2/2 --out all/two"));
    assert_eq!(names(&merge("all --out all/merged").exits(3)), ["a [helm-3]", "a [helm-4]", "a [flux]", "b [helm]"]);
    assert_eq!(names(&merge("all").exits(3)).len(), first.len(), "a merged result is passed over");
    shard("--shard 2/2 --out again");
    shard("--shard 2/2 --helm 3 --out foreign");
    project.write("cut/report.json", &project.read("again/report.json")[..100]).write("empty/readme", "");
    for (args, cause) in [
        ("all again", "shard 2/2 is in all/two/report.json too"),
        ("all/one foreign", "not a shard of the same run"),
        ("all/one cut", "cut/report.json: not a whole JSON report"),
        ("empty", "there is no report.json"),
        ("all --against lost.json", "lost.json: cannot read it"),
        ("all --out all/one", "holds a result that is being merged"),
    ] {
        let run = merge(args).exits(2);
        assert!(run.stderr.contains(cause), "{args}: {}", run.stderr);
    }
    fs::remove_file(project.path().join("all/one/scenarios_a_flux.jsonl")).unwrap();
    assert!(
        merge("all").exits(3).json()["inconclusive"][0].as_str().unwrap().contains("[flux] (saved as inconclusive)")
    );
}

#[test]
#[ignore = "nightly: another test runs shards"]
fn a_command_without_a_scenario_file_is_sharded_and_repeated_too() {
    let run = without_programs(&project(), "upgrade chart chart --helm 3,4 --shard 2/2 --repeat 2 --format json");
    assert_eq!(names(&run), ["app 1.0.0 to itself [helm-4,run-1]", "app 1.0.0 to itself [helm-4,run-2]"]);
}
