//! Ranges, which move the platform under a release. The bundled scenarios have a fault and a twin for each kind.

use serde_json::{Value, json};

use crate::{
    repo::{commit_base, folder},
    support::{Execution, Project, config_map, deployment, repository},
};

/// A Deployment with this many replicas. `pod` is further lines of the pod's spec.
fn replicated(name: &str, replicas: u8, pod: &str) -> String {
    let text = deployment(name).replace("spec:\n  selector", &format!("spec:\n  replicas: {replicas}\n  selector"));
    format!("{text}{pod}")
}

fn budget(name: &str, rule: &str) -> String {
    let spec = format!("{{{rule}, selector: {{matchLabels: {{app: {name}}}}}}}");
    format!("apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: {name}}}\nspec: {spec}")
}

fn moves(run: &Execution) -> Vec<Value> {
    run.findings().iter().map(|finding| finding["moves"].clone()).collect()
}

#[test]
fn a_drain_is_blocked_only_by_a_budget_that_lets_no_pod_go_and_the_finding_names_its_move() {
    let apart = "      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: spread}}}]}}\n";
    let together = "      nodeSelector: {kubernetes.io/hostname: driftsim-b}\n";
    let set = replicated("set", 3, together).replace("Deployment", "StatefulSet");
    let bare = "apiVersion: v1\nkind: Pod\nmetadata: {name: bare}\nspec: {containers: [{name: a, image: a.invalid/a}]}";
    let templates = [
        &*replicated("spread", 3, apart),
        &budget("spread", "maxUnavailable: 1"),
        &set,
        &budget("set", "minAvailable: 2"),
        &deployment("lone"),
        &budget("lone", "minAvailable: 1"),
        bare,
        &config_map("random", "{a: a{{ randAlpha 9 }} }"),
    ];
    let project = Project::new();
    project.chart("chart", "1.0.0", &templates);
    let run = project.driftsim("upgrade chart chart --kubernetes 1.32..1.34 --helm 4..3 --format json --out out");
    let run = run.exits(1);
    assert_eq!(
        run.summary(),
        [
            "error downtime PodDisruptionBudget/lone platform",
            "warning endless-upgrade ConfigMap/random install",
            "warning downtime Pod/bare platform"
        ]
    );
    let kubernetes = json!(["Kubernetes 1.32 to 1.34"]);
    assert_eq!(moves(&run), [kubernetes.clone(), Value::Null, kubernetes]);
    let trial = &run.trials()[0];
    let replayed = project.driftsim(&format!("replay out/{} --format json", trial["recording"].as_str().unwrap()));
    assert_eq!(replayed.exits(1).trials(), run.trials(), "the saved control trials give the same moves");
    assert_eq!(trial["inconclusive"], json!([]));
    assert_eq!(trial["programs"]["kube-apiserver"], "1.32.3..1.34.3");
}

#[test]
#[ignore = "nightly: it upgrades a cluster several times, and another test does so once"]
fn fix_upgrades_the_chart_before_the_cluster_and_a_bundle_keeps_the_move() {
    let project = Project::new();
    let charts = repository().join("scenarios/kubernetes-removes-flowschema/charts");
    let flags = "--kubernetes 1.31..1.32 --format json --save saved.scenario.yaml";
    let run = project.driftsim(&format!("fix {0}/from {0}/to {flags}", charts.display())).exits(0);
    let steps = run.json()["fix"][0]["route"]["steps"].clone();
    assert_eq!([&steps[0]["text"], &steps[1]["text"]], ["Upgrade.", "Only then move from Kubernetes 1.31 to 1.32."]);
    project.driftsim("bundle saved.scenario.yaml --output saved.tar.gz").exits(0);
    let listed = project.driftsim("list saved.tar.gz").exits(0).stdout;
    assert!(listed.contains("k8s-1.31.4..1.32.3"), "{listed}");
}

#[test]
#[ignore = "nightly: the sample of the bundled scenarios moves Argo CD under a chart"]
fn a_repository_needs_no_base_to_move_to_another_argocd() {
    let project = Project::new();
    project.write("cluster/root.yaml", folder("wiki")).write("wiki/settings.yaml", config_map("wiki", "{a: b}"));
    commit_base(&project);
    let run = project.driftsim("repo cluster --argocd 2.12..3.4 --format json").exits(0);
    let trials = run.trials();
    assert_eq!([&trials[0]["cell"], &trials[1]["cell"]], ["argocd-2.12..3.4", "argocd-3.4"]);
    // The ConfigMap changes, because it gets the new tracking annotation.
    assert_eq!(trials[0]["effects"][0]["changed"][0]["name"], "wiki");
    let refused = project.driftsim("repo cluster --engine argocd..flux").exits(2);
    assert!(refused.stderr.contains("written for one engine"), "{}", refused.stderr);
}

#[test]
fn a_move_that_cannot_be_made_or_would_test_nothing_is_refused_before_a_cluster_starts() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("app", "{a: b}")]);
    project.write("still.scenario.yaml", "version: 1\nreleases: {app: }\nsteps: [install: chart]");
    project.write("moving.scenario.yaml", "version: 1\nreleases: {app: }\nsteps: [install: chart, platform]");
    for (command, words) in [
        ("upgrade chart chart --kubernetes 1.33..1.34 --cluster kind", "cannot upgrade Kubernetes on `kind`"),
        ("upgrade chart chart --kubernetes 1.34..1.33", "a minor version and a later one"),
        ("upgrade chart chart --helm 3..9", "no package of helm 9"),
        ("upgrade chart chart --helm 3..", "no range of versions"),
        ("upgrade chart chart --argocd 2.12..3.4", "`--argocd` for argocd"),
        ("upgrade chart chart --engine flux..helm", "helm..argocd"),
        ("drift chart --helm 3..4", "no `platform` step"),
        ("run still.scenario.yaml --helm 3..4", "no `platform` step"),
        ("run moving.scenario.yaml", "has a range for its platform"),
    ] {
        let said = project.driftsim(command).exits(2).stderr;
        assert!(said.contains(words), "{command}: {said}");
    }
}
