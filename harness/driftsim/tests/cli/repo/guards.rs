//! A pull request is a stranger's input.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{ORIGIN, application, change, commit_base, flux_bootstrap, folder, kustomization, unit_statuses};
use crate::support::{Project, config_map};

const OUTSIDE: &str = "{word: planted-outside}";

#[test]
fn under_argo_cd_no_plugin_runs_no_generator_calls_out_and_no_path_leaves() {
    let project = Project::new();
    let outside = Project::new();
    outside.write("private.yaml", config_map("private", OUTSIDE));
    let private = outside.path().join("private.yaml");
    let ran = outside.path().join("ran");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let reviews = format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: reviews, namespace: argocd}}
spec:
  generators: [{{pullRequest: {{gitea: {{owner: a, repo: b, api: 'http://{}'}}}}}}]
  template:
    metadata: {{name: 'review-{{{{number}}}}'}}
    spec: {{project: default, source: {{repoURL: '{ORIGIN}', path: fine}}, destination: {{name: in-cluster}}}}\n",
        listener.local_addr().unwrap()
    );
    let plugin = application("plugin", &format!("repoURL: '{ORIGIN}', path: fine, plugin: {{name: own}}"));
    let options = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm, namespace: argocd}
data: {kustomize.buildOptions: --enable-alpha-plugins --enable-exec --load-restrictor LoadRestrictionsNone}\n";
    let function = "apiVersion: example.test/v1\nkind: Run
metadata: {name: run, annotations: {config.kubernetes.io/function: '{exec: {path: ./run}}'}}\n";
    project
        .write("cluster/all.yaml", ["exec", "fine", "link", "path"].map(folder).concat() + &plugin + &reviews + options)
        .write("fine/settings.yaml", config_map("fine", "{a: b}"))
        .write("path/kustomization.yaml", format!("resources: [{}]", private.display()))
        .write("link/kustomization.yaml", "resources: [private.yaml]")
        .write("exec/kustomization.yaml", "generators: [function.yaml]")
        .write("exec/function.yaml", function)
        .write("exec/run", format!("#!/bin/sh\ntouch {}\n", ran.display()));
    std::fs::set_permissions(project.path().join("exec/run"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(&private, project.path().join("link/private.yaml")).unwrap();
    commit_base(&project);
    let run = project.driftsim("repo cluster --format json");
    let ready: Vec<_> = unit_statuses(&run).into_iter().filter(|line| line.ends_with(" ready")).collect();
    assert!(ready == ["fine ready"] && matches!(run.code, Some(1 | 3)), "{:?} {run:?}", unit_statuses(&run));
    assert!(!ran.exists() && listener.accept().is_err() && !run.stdout.contains("planted"), "{}", run.stdout);
}

#[test]
fn under_flux_no_path_leaves_and_the_changes_own_mirrors_do_not_count() {
    let project = Project::new();
    let outside = Project::new();
    outside.write("private.yaml", config_map("private", OUTSIDE));
    outside.chart("app", "1.0.0", &[&config_map("private", OUTSIDE)]);
    project.write("cluster/sync.yaml", flux_bootstrap());
    commit_base(&project);
    let release =
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: team, namespace: flux-system}
spec: {interval: 1h, url: 'https://charts.example.test'}
---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: mirrored, namespace: flux-system}
spec: {interval: 1h, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: team}}}}\n";
    project
        .write(
            "cluster/more.yaml",
            release.to_string() + &kustomization("path", ", prune: true, targetNamespace: default"),
        )
        .write("path/kustomization.yaml", format!("resources: [{}/private.yaml]", outside.path().display()))
        .write("driftsim.yaml", format!("mirrors: {{charts.example.test: {}}}", outside.path().display()));
    crate::workflows::history::release(&project, "change");
    let run = change(&project, "--offline").exits(3);
    assert_eq!(unit_statuses(&run), ["mirrored not_loaded", "cluster ready", "path not_loaded"]);
    assert!(!run.stdout.contains("planted"), "{}", run.stdout);
}

#[test]
fn bad_input_is_named() {
    let project = Project::new();
    project.write("plain/a.yaml", config_map("a", "{}")).write("broken/a.yaml", "kind: [\n");
    commit_base(&project);
    for (args, cause) in [
        ("plain", "holds no Application"),
        ("broken", "broken/a.yaml:"),
        ("absent", "absent"),
        ("plain --base nowhere", "nowhere"),
        ("plain --mirror a=absent", "does not exist"),
    ] {
        let error = project.driftsim(&format!("repo {args}")).exits(2).stderr;
        assert!(error.contains(cause), "{args}: {error}");
    }
    for flag in [
        "--var sesame",
        "--mirror https://me:sesame@r.test",
        "--mirror r.test=https://me:sesame@r.test:port",
        "--mirror r.test=https:/me:sesame@r.test",
        "--mirror https://r.test?token=sesame",
    ] {
        let error = project.driftsim(&format!("repo plain {flag}")).exits(2).stderr;
        assert!(error.contains("invalid value for '--") && !error.contains("sesame"), "{error}");
    }
}

/// The bootstrap is built before any cluster starts.
#[test]
fn a_server_on_this_machine_is_asked_only_as_a_mirror() {
    let project = Project::new();
    let listener = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    project.write("base/kustomization.yaml", format!("resources: ['{server}/all.yaml']"));
    project.chart("chart", "1.0.0", &[]).write("chart/values.schema.json", format!(r#"{{"$ref": "{server}/a.json"}}"#));
    project.write("copies/all.yaml", config_map("a", "{}"));
    commit_base(&project);
    for bootstrap in ["base", "chart"] {
        let error = project.driftsim(&format!("repo {bootstrap}")).exits(3).stderr;
        assert!(error.contains("is on this machine"), "{error}");
    }
    assert!(listener.accept().is_err());
    let run =
        project.driftsim(&format!("repo base --controllers model --format json --mirror {server}=copies")).exits(0);
    assert_eq!(unit_statuses(&run), ["kubectl-apply ready"]);
}

#[test]
fn a_run_that_ends_early_leaves_no_report_that_came_with_the_checkout() {
    let project = Project::new();
    commit_base(project.write("out/report.md", "All is well."));
    project.driftsim("repo absent --out out").exits(2);
    assert!(!project.path().join("out/report.md").exists());
}

#[test]
fn no_report_and_no_saved_scenario_holds_a_secret_variable() {
    let project = Project::new();
    let rest = ", prune: true, targetNamespace: default, postBuild: {substitute: {API_TOKEN: sesame-one}}";
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: hook}\nstringData: {address: 'to ${HOOK}'}\n---\n";
    let settings = config_map("settings", "{header: '${API_TOKEN} x', loud: '${HOOK^^}', colour: '${COLOUR}'}");
    project.write("cluster/sync.yaml", flux_bootstrap() + &kustomization("shop", rest));
    project.write("shop/all.yaml", hook.to_string() + &settings);
    let variables = "--var HOOK=sesame-two --var COLOUR=dark-red";
    project.driftsim(&format!("repo cluster --controllers model {variables} --out out --save saved")).exits(0);
    for folder in ["out", "saved"] {
        let files = std::fs::read_dir(project.path().join(folder)).unwrap().flatten();
        let texts: String = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
        assert!(texts.contains("dark-red") && !texts.to_lowercase().contains("sesame"), "{folder}");
    }
}
