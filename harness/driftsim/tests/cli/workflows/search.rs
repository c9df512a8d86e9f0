//! `driftsim bisect` and `driftsim path` on a chart's tags.

use serde_json::json;

use super::history::{claim, release};
use crate::support::{Project, config_map};

/// A chart with eight tagged releases. 2.0.0 drops a claim, and 2.1.0 brings it back. Only 1.1.1 tells Helm to keep it.
fn history() -> Project {
    let project = Project::new();
    for version in ["1.0.0", "1.0.1", "1.1.0", "1.1.1", "2.0.0", "2.0.1", "2.1.0", "2.1.1"] {
        let claim = match version {
            "1.1.1" => claim("helm.sh/resource-policy: keep"),
            "2.0.0" | "2.0.1" => String::new(),
            _ => claim(""),
        };
        release(project.chart("app", version, &[&config_map("app", "{a: b}"), &claim]), &format!("v{version}"));
    }
    project
}

#[test]
fn bisect_finds_a_planted_fault_and_its_fix() {
    let run = history().driftsim("bisect app --check data-loss --format json").exits(0);
    let changes = run.json()["bisect"]["changes"].as_array().unwrap().clone();
    let told: Vec<_> = changes.iter().map(|change| [&change["change"], &change["version"]]).collect();
    assert_eq!(json!(told), json!([["appears", "2.0.0"], ["disappears", "2.1.0"]]));
    assert_eq!(run.trials().len(), 6);
}

#[test]
fn path_finds_the_patch_release_to_go_through() {
    let project = history();
    let run = project.driftsim("path git+.#app@v1.0.0 @2.0.1 --save route.scenario.yaml").exits(0);
    assert!(run.stdout.contains("data-loss on PersistentVolumeClaim/data, on the way to 2.0.1"), "{}", run.stdout);
    assert!(run.stdout.ends_with("A route without errors: 1.0.0 → 1.1.1 → 2.0.1\n"), "{}", run.stdout);
    assert!(project.read("route.scenario.yaml").contains("git+.#app@v1.1.1"));
}

#[test]
#[ignore = "nightly: two other tests run the searches"]
fn versions_that_cannot_be_judged_give_no_answer() {
    let project = Project::new();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        let chart = format!("{{apiVersion: v2, name: app, version: {version}, dependencies: [{{name: gone}}]}}");
        release(project.write("app/Chart.yaml", chart), version);
    }
    project.chart("app", "2.0.0", &[]);
    let found = project.driftsim("bisect app --format json").exits(3).json();
    assert_eq!(
        (&found["bisect"]["changes"], &found["bisect"]["versions"][1]["finding"]),
        (&json!([]), &json!("inconclusive"))
    );
    assert!(project.driftsim("path app@1.0.0 1.2.0 --format json").exits(3).json()["path"]["route"].is_null());
    for (line, message) in
        [("path app@1.2.0 @1.0.0", "lower version first"), ("bisect app @1.5.0", "no released version")]
    {
        assert!(project.driftsim(line).exits(2).stderr.contains(message), "{line}");
    }
}
