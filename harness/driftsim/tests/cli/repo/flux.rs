//! `driftsim repo` on repositories of Flux Kustomizations.

use super::{change, commit_base, flux_bootstrap, kustomization, unit_statuses};
use crate::{
    support::{Project, config_map},
    workflows::history::{claim, git},
};

/// One Kustomization for each name, with a ConfigMap in a namespace of that name.
fn units(names: &[&str]) -> Project {
    let project = Project::new();
    project.write("cluster/sync.yaml", flux_bootstrap());
    for name in names {
        let unit = kustomization(name, &format!(", prune: true, targetNamespace: {name}"));
        project.write(&format!("cluster/{name}.yaml"), unit);
        project.write(&format!("{name}/settings.yaml"), config_map(name, "{colour: red}"));
    }
    project
}

#[test]
fn a_change_to_nothing_deployed_passes_without_a_trial() {
    let project = units(&["shop"]);
    commit_base(&project);
    let resaved = format!("\u{feff}# Reviewed.\n---\n{}", config_map("shop", "{colour: red}")).replace('\n', "\r\n");
    project.write("README.md", "Words.").write("shop/settings.yaml", resaved);
    let run = change(&project, "").exits(0);
    assert!(run.trials().is_empty() && run.json()["unchanged"] == true, "{}", run.stdout);
    assert_eq!(run.accounting(), ["README.md deploys_nothing", "shop/settings.yaml deploys_nothing"]);
}

#[test]
fn what_the_base_branch_has_gained_since_is_not_the_changes_doing() {
    let project = units(&["shop"]);
    commit_base(&project);
    project.write("shop/claim.yaml", claim(""));
    for args in ["checkout -b trunk", "add --all", "commit --message=more", "checkout -b change base"] {
        git(&project, args);
    }
    project.write("README.md", "Words.");
    let run = project.driftsim("repo cluster --base trunk --format json").exits(0);
    assert_eq!(run.accounting(), ["README.md deploys_nothing"]);
}

#[test]
fn a_unit_that_follows_the_base_branch_gets_the_working_tree() {
    let project = units(&["shop"]);
    let source = flux_bootstrap()
        .split("---")
        .next()
        .unwrap()
        .replace("name: flux-system", "name: site")
        .replace("live", "trunk");
    let unit = kustomization("shop", ", targetNamespace: shop").replace("name: flux-system}", "name: site}");
    project.write("sources/site.yaml", source);
    project.write("cluster/shop.yaml", unit + &kustomization("sources", ""));
    commit_base(&project);
    git(&project, "branch trunk");
    project.write("shop/settings.yaml", format!("# Reviewed.\n{}", config_map("shop", "{colour: red}")));
    let run = project.driftsim("repo cluster --base trunk --format json").exits(0);
    assert_eq!(run.json()["accounting"][0]["reason"], "Kustomization/flux-system/shop delivers the same as before");
}

#[test]
#[ignore = "nightly: unit tests cover what a change leaves in doubt"]
fn a_removed_unit_that_never_loaded_and_a_changed_deployer_are_untested() {
    let project = units(&["shop", "wiki"]);
    let chart = |version: &str| {
        format!(
            "apiVersion: helm.k0sproject.io/v1beta1\nkind: Chart\nmetadata: {{name: db}}\nspec: {{version: {version}}}\n"
        )
    };
    project.write("wiki/kustomization.yaml", "resources: [/etc/hostname]").write("shop/db.yaml", chart("1.0.0"));
    commit_base(&project);
    project.write("cluster/wiki.yaml", "").write("shop/db.yaml", chart("2.0.0"));
    project.write("shop/settings.yaml", config_map("shop", "{colour: blue}"));
    let expected = [
        "cluster/wiki.yaml untested",
        "shop/db.yaml untested",
        "shop/settings.yaml tested",
        "Chart/shop/db untested",
        "Kustomization/flux-system/cluster tested",
        "Kustomization/flux-system/shop tested",
        "Kustomization/flux-system/wiki untested",
    ];
    assert_eq!(change(&project, "").exits(3).accounting(), expected);
}

#[test]
fn only_what_a_change_reaches_runs_and_the_comment_shows_its_fields() {
    let project = units(&["shop", "wiki"]);
    commit_base(&project);
    project.write("shop/settings.yaml", config_map("shop", "{colour: '```</details>'}"));
    let run = change(&project, "--out out").exits(0);
    assert_eq!(unit_statuses(&run), ["cluster ready", "shop ready", "wiki left_out"]);
    assert_eq!(run.json()["not_run"][0]["scenario"], "cluster on an empty cluster");
    let comment = project.read("out/report.md");
    assert!(comment.contains("| Kustomization/flux-system/shop |  |  |  |  | ConfigMap/shop |"), "{comment}");
    assert!(comment.contains("- data.colour: \"red\"\n+ data.colour: \"```</details>\"\n```\n"), "{comment}");
    assert!(comment.contains("Kustomization/flux-system/wiki"), "what is left out is listed: {comment}");
    let (unfolded, _) = comment.split_once("<details>").unwrap();
    assert!(unfolded.len() < 600 && !comment.contains("### Simulated"), "{comment}");
    assert_eq!(comment.matches("<details>").count(), comment.matches("\n</details>\n").count(), "{comment}");
}

#[test]
fn a_fault_of_the_base_is_shown_apart_and_fails_only_a_run_without_a_base() {
    let project = units(&["shop", "wiki"]);
    project.write("wiki/settings.yaml", config_map("Not_A_Name", "{}"));
    let dependent = kustomization("shop", ", prune: true, targetNamespace: shop, dependsOn: [{name: wiki}]");
    project.write("cluster/shop.yaml", dependent);
    commit_base(&project);
    project.write("shop/settings.yaml", config_map("shop", "{colour: blue}"));
    let run = change(&project, "--all --out out").exits(0);
    assert_eq!(run.summary(), ["warning failed-step Kustomization/wiki install"]);
    assert!(project.read("out/report.md").contains("<summary>Faults that the base has already"));
    assert!(run.stdout.contains("1 unit (not tried on an empty cluster, for a fault"), "{}", run.stdout);
    assert!(!run.stdout.contains("not reached by the change"), "{}", run.stdout);
    let fresh = project.driftsim("repo cluster --controllers model --format json").exits(1);
    assert!(fresh.findings()[0]["message"].as_str().unwrap().contains("Not_A_Name"), "{}", fresh.stdout);
}

#[test]
fn a_fault_of_the_base_does_not_excuse_a_dependency_that_the_change_removes() {
    let project = units(&["shop", "wiki"]);
    project.write("shop/settings.yaml", config_map("Not_A_Name", "{}"));
    project.write(
        "cluster/shop.yaml",
        kustomization("shop", ", prune: true, targetNamespace: shop, dependsOn: [{name: wiki}]"),
    );
    commit_base(&project);
    let run = change(project.write("cluster/wiki.yaml", ""), "").exits(1);
    assert!(run.summary().contains(&"error failed-step Kustomization/shop upgrade".into()), "{:?}", run.summary());
    assert!(run.stdout.contains("it depends on Kustomization/flux-system/wiki, which the change removes"));
}

#[test]
fn an_encrypted_secret_and_another_projects_resource_need_no_set_up() {
    let project = units(&["shop"]);
    let rest = ", prune: true, wait: true, targetNamespace: shop, decryption: {provider: sops, secretRef: {name: age}}";
    project.write("cluster/shop.yaml", kustomization("shop", rest)).write(
        "shop/more.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: db}
stringData: {password: 'ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]'}
sops: {mac: 'ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]', version: 3.9.0}
---\napiVersion: monitoring.example.test/v1\nkind: Probe\nmetadata: {name: shop}\nspec: {every: 5s}
---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, image: example.invalid/shop, env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: password}}}]}]}
",
    );
    commit_base(&project);
    let run = project.driftsim("repo cluster --controllers model --format markdown").exits(0);
    let simulated = run.stdout.split("<summary>Simulated").nth(1).unwrap();
    assert!(simulated.contains("monitoring.example.test") && simulated.contains("it is encrypted"), "{simulated}");
}

#[test]
fn a_changed_submodule_that_a_unit_may_read_does_not_pass() {
    let project = units(&["shop"]);
    let point =
        |digit: &str| git(&project, &format!("update-index --add --cacheinfo 160000,{},vendor", digit.repeat(40)));
    commit_base(&project);
    std::fs::create_dir(project.path().join("vendor")).unwrap();
    point("1");
    assert!(change(&project, "").exits(0).trials().is_empty());
    project.write("shop/kustomization.yaml", "resources: [../vendor/base]");
    assert!(change(&project, "").exits(3).stderr.contains("the submodule vendor has changed"));
}

#[test]
#[ignore = "nightly: it takes a whole repository for one detail"]
fn the_bootstraps_namespace_may_be_declared_by_a_later_unit() {
    let project = units(&["shop"]);
    project.write("shop/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system}\n");
    project.write("cluster/shop.yaml", kustomization("shop", ", prune: true")).write("shop/settings.yaml", "");
    let run = project.driftsim("repo cluster --controllers model --format json").exits(0);
    assert_eq!(unit_statuses(&run), ["cluster ready", "shop ready"]);
}
