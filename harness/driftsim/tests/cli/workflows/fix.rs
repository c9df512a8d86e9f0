//! `driftsim fix` finds steps that work when they are pasted, and offers none that would lose data.

use std::{os::unix::fs::symlink, process::Command};

use driftsim_host::programs::{Program, Programs};
use serde_json::json;

use super::history::claim;
use crate::{
    clusters::ProjectWithCache,
    support::{Execution, Project, deployment},
};

const SECRET: &str = "apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ .Values.password | default (randAlphaNum 20) | b64enc }} }
";

/// Writes two versions of a chart. 2.0.0 changes a selector and a CRD in `crds/`, and renames a value. Both versions make up a password.
fn breaking(project: &Project) {
    for (version, labels, field, value) in
        [("1.0.0", "", "size", "site.motto"), ("2.0.0", ", tier: front", "count", "web.motto")]
    {
        let web = deployment("web").replace("{app: web}", &format!("{{app: web{labels}}}"));
        let map = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: web}}\ndata:\n  motto: {{{{ quote .Values.{value} }}}}\n"
        );
        let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}, field: {"type": "integer"}}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "pools.example.test"},
            "spec": {
                "group": "example.test", "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        (project.chart(version, version, &[&web, &map, SECRET]))
            .write(&format!("{version}/values.yaml"), format!("{}: none", value.replace('.', ":\n  ")))
            .write(&format!("{version}/crds/pool.json"), crd.to_string());
    }
}

/// Returns a function that runs a script with the kubectl and Helm that trials use, and gives what it printed.
fn shell(project: &Project, kubeconfig: &str) -> impl Fn(&str) -> String {
    let programs = Programs::from_env(false, Default::default()).unwrap();
    let bin = project.path().join("bin");
    std::fs::create_dir(&bin).unwrap();
    for (name, program) in [("kubectl", Program::Kubectl), ("helm", Program::Helm)] {
        symlink(programs.get(program, None).unwrap().path, bin.join(name)).unwrap();
    }
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    move |script| {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", &path).env("HOME", project.path()).env("KUBECONFIG", kubeconfig);
        Execution::of(shell.current_dir(project.path()).args(["-c", script])).exits(0).stdout
    }
}

#[test]
fn the_printed_commands_get_a_kept_cluster_through_the_upgrade() {
    let cached = ProjectWithCache::new();
    let project = &cached.0;
    let upgrade = "1.0.0 2.0.0 --set site.motto=not-for-print --format json";
    breaking(project);
    // The limit spares the trials that would show each step to be needed.
    let found = cached.driftsim(&format!("fix {upgrade} --limit 3 --save fixed.scenario.yaml")).exits(0).json();
    let route = &found["fix"][0]["route"];
    assert!(!route.to_string().contains("not-for-print") && route["downtime"] == json!([]), "{route:#}");
    cached.driftsim("validate fixed.scenario.yaml").exits(0);
    project.write("driftsim.yaml", route["config"].as_str().unwrap());
    cached.driftsim(&format!("upgrade {upgrade} --config driftsim.yaml")).exits(0);

    let old = "{version: 1, releases: {app: }, steps: [install: {chart: 1.0.0, set: site.motto=not-for-print}]}";
    project.write("old.scenario.yaml", old);
    let kept = cached.driftsim("run old.scenario.yaml --keep").exits(0);
    let run =
        shell(project, kept.stderr.lines().find_map(|line| line.trim().strip_prefix("export KUBECONFIG=")).unwrap());
    let get = |object: &str, field: &str| run(&format!("kubectl get {object} -n app -o 'jsonpath={{{field}}}'"));
    let password = get("secret/login", ".data.password");
    let blocks = route["steps"].as_array().unwrap().iter().flat_map(|step| step["blocks"].as_array().unwrap());
    for block in blocks {
        run(block["text"].as_str().unwrap());
    }
    assert!(run("helm list -n app --deployed").contains("app-2.0.0"));
    assert_eq!(get("pods", ".items[*].spec.containers[0].image"), "example.invalid/web:2.0.0");
    assert_eq!(get("configmap/web", ".data.motto"), "not-for-print");
    assert_eq!(get("secret/login", ".data.password"), password);
    assert!(get("crd/pools.example.test", ".spec").contains("count"));
}

#[test]
#[ignore = "nightly: unit tests cover the search and its refusals"]
fn no_route_is_claimed_where_the_workload_would_start_on_an_empty_claim() {
    let project = Project::new();
    for (version, name) in [("1.0.0", "data"), ("2.0.0", "files")] {
        let web = deployment("web")
            + &format!("      volumes: [{{name: a, persistentVolumeClaim: {{claimName: {name}}}}}]\n");
        project.chart(version, version, &[&web, &claim("").replace("name: data", &format!("name: {name}"))]);
    }
    let said = project.driftsim("fix 1.0.0 2.0.0").exits(1).stdout;
    assert!(said.contains("No route was found") && !said.contains("kubectl"), "{said}");
    assert!(said.contains("2. mark `PersistentVolumeClaim/data` to be kept: data-loss on"), "{said}");
    for flags in ["--format html", "--repeat 2", "--limit 0", "--save 1.0.0/Chart.yaml"] {
        project.driftsim(&format!("fix 1.0.0 2.0.0 {flags}")).exits(2);
    }
    let next =
        &project.driftsim("upgrade 1.0.0 2.0.0 -n shop --set token=hunter2 --format json").exits(1).json()["next"];
    let command = "`driftsim fix 1.0.0 2.0.0 --namespace shop`. Add your own --set";
    assert!(next[0].as_str().unwrap().contains(command) && !next.to_string().contains("hunter2"), "{next}");
}
