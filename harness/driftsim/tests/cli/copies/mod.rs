//! Commands that start from a copy of a running cluster. A cluster that `--keep` left plays the user's.

mod release;
mod repository;

use crate::{clusters::ProjectWithCache, support::Execution};

/// Runs a scenario, and returns the flags that name the cluster which it leaves.
fn running(project: &ProjectWithCache, scenario: &str) -> String {
    project.0.write("history.scenario.yaml", scenario);
    let kept = project.driftsim("run history.scenario.yaml --keep --helm 3").exits(0);
    let kubeconfig = kept.stderr.lines().find_map(|line| line.trim().strip_prefix("export KUBECONFIG="));
    format!("--kubeconfig {} --context driftsim", kubeconfig.unwrap())
}

/// The message of a run's first finding.
fn message(run: &Execution) -> String {
    run.findings()[0]["message"].as_str().unwrap().into()
}
