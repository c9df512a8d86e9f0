//! `driftsim repo` on repositories of Argo CD Applications.

use super::{application, change, commit_base, folder, unit_statuses};
use crate::{
    repro::{assert_no_secret, unpacked},
    support::{Project, config_map},
    workflows::history::claim,
};

/// A root Application over the folder `apps`.
fn app_of_apps(apps: &str) -> Project {
    let project = Project::new();
    project.write("cluster/root.yaml", folder("apps")).write("apps/all.yml", apps);
    project
}

#[test]
#[ignore = "nightly: it starts Argo CD several times, and other tests run it on a repository"]
fn a_removed_application_loses_its_claim_and_the_run_can_be_saved_bundled_and_replayed() {
    let project = app_of_apps(&(folder("shop") + &folder("wiki")));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: planted-in-git}\n";
    project.write("shop/claim.yaml", claim("")).write("shop/secret.yaml", secret);
    project.write("wiki/settings.yaml", config_map("wiki", "{a: b}")).write(".gitignore", "/out\n/saved\n*.tar.gz\n");
    commit_base(&project);
    project.write("apps/all.yml", folder("wiki"));
    let run = change(&project, "--out out --save saved").exits(1);
    assert_eq!(run.summary(), ["error data-loss PersistentVolumeClaim/data upgrade"]);
    assert!(run.findings()[0]["message"].as_str().unwrap().contains("because Application/shop is removed"));
    assert_eq!(unit_statuses(&run), ["apps ready", "shop removed", "wiki left_out"]);
    assert_no_secret("the report", &(run.stdout.clone() + &project.read("out/report.md")));

    let file = |dir: &str, ending: &str| {
        let names =
            project.path().join(dir).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        format!("{dir}/{}", names.into_iter().find(|name| name.contains("since") && name.ends_with(ending)).unwrap())
    };
    let recording = file("out", ".jsonl");
    assert_no_secret("the recording", &project.read(&recording));
    assert_eq!(project.driftsim(&format!("replay {recording} --format json")).exits(1).summary(), run.summary());
    project.driftsim(&format!("bundle {} --output fault.tar.gz", file("saved", ".yaml"))).exits(0);
    let bundle = project.path().join("fault.tar.gz");
    unpacked(&bundle).iter().for_each(|(name, text)| assert_no_secret(name, text));
    let again = Project::new().driftsim(&format!("run {} --format json", bundle.display())).exits(1);
    assert_eq!(again.summary(), run.summary());
}

#[test]
#[ignore = "nightly: it starts Argo CD several times, and other tests run it on a repository"]
fn a_chart_comes_from_its_mirror_and_without_one_its_change_does_not_pass() {
    let mirror = Project::new();
    // Its CRD is stood in for only if driftsim's own Helm gets the schema from the mirror too.
    let foreign = "apiVersion: other.example.test/v1\nkind: Probe\nmetadata: {name: app}\n";
    mirror.chart("one", "1.0.0", &[&claim(""), foreign]).chart("app", "2.0.0", &[foreign]).write("any.json", "{}");
    mirror.write("one/values.schema.json", r#"{"$ref": "https://charts.example.test/team/any.json"}"#);
    let shop = |version: &str| {
        application(
            "shop",
            &format!("repoURL: 'https://charts.example.test/team', chart: app, targetRevision: {version}"),
        )
    };
    let project = app_of_apps(&shop("1.0.0"));
    commit_base(&project);
    project.write("apps/all.yml", shop("2.0.0"));
    let mirrored = change(&project, &format!("--mirror charts.example.test/team={}", mirror.path().display())).exits(1);
    assert_eq!(mirrored.summary(), ["error data-loss PersistentVolumeClaim/data upgrade"]);
    let offline = change(&project, "--offline").exits(3);
    assert!(
        offline.stdout.contains("Application/shop was not tested") && offline.stdout.contains("charts.example.test")
    );
}

#[test]
#[ignore = "nightly: it starts Argo CD several times, and other tests run it on a repository"]
fn a_bumped_dependency_of_an_umbrella_chart_is_fetched_anew() {
    let project = app_of_apps(&folder("shop"));
    let mirror = Project::new();
    mirror.chart("one", "1.0.0", &[&claim("")]).chart("two", "2.0.0", &[&config_map("app", "{a: b}")]);
    let umbrella = |version: &str| {
        let dependency = format!("{{name: app, version: {version}, repository: 'https://charts.example.test'}}");
        project.write(
            "shop/Chart.yaml",
            format!("apiVersion: v2\nname: shop\nversion: 0.1.0\ndependencies: [{dependency}]\n"),
        )
    };
    commit_base(umbrella("1.0.0"));
    let run = change(umbrella("2.0.0"), &format!("--mirror charts.example.test={}", mirror.path().display())).exits(1);
    assert_eq!(run.summary(), ["error data-loss PersistentVolumeClaim/data upgrade"]);
}

#[test]
fn of_four_applications_that_drop_a_claim_only_the_one_that_prunes_loses_it() {
    let project = Project::new();
    let inherited = "[{name: url, value: $ARGOCD_APP_SOURCE_REPO_URL}, {name: branch, value: '${ARGOCD_APP_SOURCE_TARGET_REVISION}'}]";
    let root = folder("apps").replace("path: apps", &format!("path: apps, helm: {{parameters: {inherited}}}"));
    let child = |name: &str| {
        application(
            name,
            &format!("repoURL: '{{{{ .Values.url }}}}', targetRevision: '{{{{ .Values.branch }}}}', path: {name}"),
        )
    };
    let namesake = |name: &str| {
        let placed =
            child(name).replace(&format!("name: {name}, namespace: argocd"), &format!("name: web, namespace: {name}"));
        placed.replace("project: default", "project: teams")
    };
    let teams = "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: teams, namespace: argocd}
spec:
  sourceRepos: ['*']
  sourceNamespaces: ['*']
  destinations: [{name: in-cluster, namespace: '*'}]
  clusterResourceWhitelist: [{group: '', kind: Namespace}]\n";
    let children = [
        teams.into(),
        namesake("keeps").replace("prune: true", "prune: false"),
        namesake("prunes"),
        child("manual").replace("automated: {prune: true}, ", ""),
        child("skipped")
            .replace("finalizers:", "annotations: {argocd.argoproj.io/skip-reconcile: 'true'}, finalizers:"),
    ];
    project.write("cluster/root.yaml", root).chart("apps", "1.0.0", &[&children.concat()]);
    let names = ["keeps", "prunes", "manual", "skipped"];
    let own_claim = |name: &str| claim("").replace("name: data", &format!("name: {name}"));
    for name in names {
        project.write(&format!("{name}/all.yaml"), config_map(name, "{a: b}") + "\n---\n" + &own_claim(name));
    }
    commit_base(&project);
    for name in names {
        project.write(&format!("{name}/all.yaml"), config_map(name, "{a: b}"));
    }
    let mut errors = change(&project, "--offline").exits(1).summary();
    errors.retain(|line| line.starts_with("error"));
    assert_eq!(errors, ["error data-loss PersistentVolumeClaim/prunes upgrade"]);
}

#[test]
#[ignore = "nightly: it starts Argo CD several times, and other tests run it on a repository"]
fn an_application_fails_that_its_crd_refuses_or_whose_project_the_repository_lacks() {
    let team =
        "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: team, namespace: argocd}\nspec: {}\n";
    let project = app_of_apps(team);
    project.write("shop/settings.yaml", config_map("shop", "{a: b}"));
    commit_base(&project);
    let counted = folder("wiki").replace("path: wiki", "path: wiki, helm: {parameters: [{name: size, value: 2}]}");
    let stranger = folder("shop").replace("project: default", "project: others");
    let run = change(project.write("apps/new.yaml", counted + &stranger), "--offline").exits(1);
    for words in ["parameters[0].value in body must be of type string", "its project others is not in the repository"] {
        assert!(run.stdout.contains(words), "{words}: {}", run.stdout);
    }
}

#[test]
fn a_set_that_would_make_too_many_applications_is_refused_before_anything_starts() {
    let list = format!("{{list: {{elements: [{}]}}}}", ["{a: b}"; 100].join(", "));
    let project = Project::new();
    project.write(
        "cluster/set.yaml",
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: many, namespace: argocd}}
spec: {{generators: [{{matrix: {{generators: [{list}, {list}]}}}}]}}\n"
        ),
    );
    let run = project.driftsim("repo cluster --offline").exits(2);
    assert!(
        run.stderr.contains("ApplicationSet/many would make more Applications than the limit of 5000"),
        "{}",
        run.stderr
    );
}
