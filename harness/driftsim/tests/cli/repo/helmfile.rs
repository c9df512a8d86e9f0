//! A helmfile as the repository, read by the real Helmfile.

use super::commit_base;
use crate::{
    support::{Project, config_map},
    workflows::history::claim,
};

const HELMFILE: &str = "environments:
  live: {values: [claim: till]}
---
repositories: [{name: hub, url: hub.example.test/charts, oci: true}]
releases:
- {name: shop, namespace: shop, chart: ./shop, needs: [data/store], values: [shop.yaml.gotmpl], secrets: [private/shop.yaml]}
- {name: store, namespace: data, chart: ./store, values: [store.yaml]}
- {name: wiki, namespace: wiki, chart: hub/wiki, version: 1.0.0, values: [wiki.yaml]}
";

/// A committed repository with three releases, of which the chart of `wiki` cannot be had.
fn repository() -> Project {
    let project = Project::new();
    project.chart("shop", "1.0.0", &[&claim("").replace("name: data", "name: '{{ .Values.claim }}'")]);
    project.chart("store", "1.0.0", &[&config_map("store", "{colour: '{{ .Values.colour }}'}")]);
    project
        .write("helmfile.yaml.gotmpl", HELMFILE)
        .write("shop.yaml.gotmpl", "claim: {{ .Values | get \"claim\" \"none\" }}");
    project.write("store.yaml", "colour: red").write("wiki.yaml", "password: ref+vault://kv/wiki#/password");
    commit_base(&project);
    project
}

const RUN: &str = "repo --base base --allow-exec --format json --mirror hub.example.test=nowhere";

#[test]
fn a_helmfile_runs_only_if_it_is_allowed_to() {
    let project = repository();
    project.write("shop.yaml.gotmpl", format!("a: {{{{ exec \"touch\" (list {:?}) }}}}", project.path().join("ran")));
    let run = project.driftsim("repo --base base").exits(2);
    assert!(run.stderr.contains("--allow-exec") && !project.path().join("ran").exists(), "{}", run.stderr);
}

#[test]
fn an_environments_value_that_renames_a_claim_loses_it() {
    let project = repository();
    project.write("helmfile.yaml.gotmpl", HELMFILE.replace("till", "box")).write("nowhere/README.md", "");
    let run = project.driftsim(RUN).exits(1);
    assert_eq!(run.summary(), ["error data-loss PersistentVolumeClaim/till upgrade shop"]);
    let steps =
        Vec::from_iter(run.trials()[0]["steps"].as_array().unwrap().iter().map(|step| step["name"].to_string()));
    assert_eq!(steps.concat(), r#""base of store""base of shop""upgrade shop""#);
    assert!(run.accounting().contains(&"Release/shop/shop in live tested".into()), "{:?}", run.accounting());
}

#[test]
fn a_release_that_is_dropped_stays_and_one_without_its_chart_is_untested() {
    let project = repository();
    let without_shop = String::from_iter(HELMFILE.split_inclusive('\n').filter(|line| !line.contains("name: shop")));
    project
        .write("helmfile.yaml.gotmpl", without_shop)
        .write("store.yaml", "# The same.\ncolour: red")
        .write("nowhere/README.md", "");
    let run = project.driftsim(RUN).exits(0);
    assert!(run.trials().is_empty() && run.json()["next"].to_string().contains("`installed: false`"), "{}", run.stdout);
    project.write("wiki.yaml", "password: ref+vault://kv/other#/password");
    let run = project.driftsim(RUN).exits(3);
    assert!(run.accounting().contains(&"wiki.yaml untested".into()), "{:?}", run.accounting());
}

#[test]
fn a_file_of_a_folder_is_tested_in_the_environment_that_has_it() {
    let project = Project::new();
    let releases = |name: &str| format!("releases: [{{name: {name}, chart: ../{name}}}]\n");
    for name in ["shop", "wiki"] {
        project.chart(name, "1.0.0", &[&config_map(name, "{colour: red}")]);
    }
    project.write("helmfile.d/shop.yaml", releases("shop"));
    project.write("helmfile.d/wiki.yaml", format!("environments: {{live: {{}}}}\n---\n{}", releases("wiki")));
    commit_base(&project);
    project.chart("shop", "1.0.0", &[&config_map("shop", "{colour: blue}")]);
    let run = project.driftsim("repo --base base --allow-exec --format json").exits(0);
    assert!(run.accounting().contains(&"Release/default/shop tested".into()), "{:?}", run.accounting());
}
