//! A cluster that `--keep` left plays the user's own, and so does one that kind made with its default settings.

use std::{collections::BTreeSet, path::Path, process::Command};

use rustix::process::Signal;
use serde_json::Value;

use super::{ProjectWithCache, node_image, stop};
use crate::{
    cluster::{GADGETS, service, webhook},
    support::{Execution, Project, config_map, deployment},
};

/// Everything of the kinds that the trials make, as `UID version kind/name`.
pub fn inventory(kubeconfig: &Path) -> BTreeSet<String> {
    let paths = [
        "/api/v1/namespaces",
        "/api/v1/configmaps",
        "/api/v1/secrets",
        "/api/v1/services",
        "/apis/apps/v1/deployments",
        "/apis/example.com/v1/gadgets",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    ];
    #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let file = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        config.proxy_url = None;
        let client = kube::Client::try_from(config).unwrap();
        let mut lines = BTreeSet::new();
        for path in paths {
            let list: Value = match client.request(http::Request::get(path).body(Vec::new()).unwrap()).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => continue,
                reply => reply.unwrap(),
            };
            let metadata = list["items"].as_array().unwrap().iter().map(|item| &item["metadata"]);
            lines
                .extend(metadata.map(|fields| {
                    format!("{} {} {path} {}", fields["uid"], fields["resourceVersion"], fields["name"])
                }));
        }
        lines
    })
}

/// The cluster's other tenant has faults of its own: a dead webhook, and an object that is stuck in deletion.
const TENANT: &str = "version: 1
releases: {tenant: {namespace: shared}}
steps:
- install: tenant
- apply: {objects: [{apiVersion: example.com/v1, kind: Gadget, metadata: {name: stuck, finalizers: [example.com/hold]}}]}
- apply: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander, labels: {app.kubernetes.io/instance: app}}}]}
- delete: {object: Gadget/stuck}
- uninstall
allow:
- {check: unreachable-webhook, reason: planted}
- {check: stuck-deletion, reason: planted}
";

#[test]
fn a_trial_on_an_existing_cluster_sees_and_removes_only_its_own() {
    let project = ProjectWithCache::new();
    let dead = webhook("tenant", "service: {name: nobody, namespace: shared}");
    let hook = webhook("app", "service: {name: app, namespace: shared}").replace("key: gate", "key: app-gate");
    let hook = hook.replace("{name: app}\n", "{name: app, annotations: {helm.sh/hook: pre-install}}\n");
    let parts = GADGETS.replace("gadgets", "parts").replace("Gadget", "Part");
    (project.0.write("tenant.scenario.yaml", TENANT))
        .chart("tenant", "1.0.0", &[GADGETS, &dead, &deployment("tenant")])
        .chart("clash", "1.0.0", &[GADGETS])
        .chart("leaky", "1.0.0", &[&deployment("app"), &service("app"), &hook])
        .chart("v1", "1.0.0", &[&deployment("app"), &service("app"), &config_map("app", "{a: b}")])
        .chart("v2", "2.0.0", &[&deployment("app"), &service("app"), &config_map("app", "{a: c}")])
        .write("v1/crds/parts.yaml", &parts)
        .write("v2/crds/parts.yaml", &parts);

    let kept = project.driftsim("run tenant.scenario.yaml --keep").exits(0);
    assert!(kept.stdout.contains("step uninstall: left out for --keep"), "{}", kept.stdout);
    assert!(kept.stderr.contains("driftsim clean --kept"), "{}", kept.stderr);
    let kubeconfig = kept.stderr.lines().find_map(|line| line.trim().strip_prefix("export KUBECONFIG=")).unwrap();
    let before = inventory(kubeconfig.as_ref());
    assert!(before.iter().any(|line| line.ends_with(r#"gadgets "stuck""#)), "{before:?}");
    let there =
        format!("--cluster existing --kubeconfig {kubeconfig} --context driftsim --allow-changes --format json");
    let run = |args: &str, code: i32| {
        let run = project.driftsim(&format!("{args} {there}")).exits(code);
        assert_eq!(inventory(kubeconfig.as_ref()), before, "after {args}");
        run
    };

    let routine = run("upgrade v1 v2 --namespace shared", 0);
    assert_eq!(routine.summary(), ["note orphaned-crd CustomResourceDefinition/parts.example.com uninstall"]);
    assert!(!routine.stdout.contains("tenant") && !routine.stdout.contains("stuck"), "{}", routine.stdout);
    let leak = run("upgrade leaky leaky --namespace shared", 1);
    assert_eq!(leak.summary(), ["error leaked-webhook ValidatingWebhookConfiguration/app uninstall"]);

    let release = run("upgrade v1 v2 --namespace shared --release tenant", 3);
    assert!(release.stdout.contains("already holds release tenant; nothing was changed"), "{}", release.stdout);
    let crd = run("upgrade clash clash", 3);
    assert!(crd.stdout.contains("already holds CustomResourceDefinition/gadgets.example.com"), "{}", crd.stdout);
    // Argo CD 2 prunes whatever carries its Application's name as a label.
    let pruning = run("upgrade v1 v2 --namespace shared --engine argocd --argocd 2.12", 3);
    assert!(pruning.stdout.contains("refused to delete configmaps shared/bystander"), "{}", pruning.stdout);

    let waits = "version: 1\nreleases: {app: {namespace: shared}}\nsteps:\n- install: v1\n- wait: {object: ConfigMap/never, timeout: 5m}";
    project.0.write("waits.scenario.yaml", waits);
    stop(project.at_stage(&format!("run waits.scenario.yaml {there}"), "wait"), Signal::KILL);
    assert!(project.driftsim("clean").exits(3).stdout.contains("pass --allow-changes"));
    assert_ne!(inventory(kubeconfig.as_ref()), before);
    assert!(project.driftsim("clean --allow-changes").exits(0).stdout.contains("removed a trial's objects"));
    assert_eq!(inventory(kubeconfig.as_ref()), before);

    project.driftsim("clean --kept").exits(0);
    assert!(!Path::new(kubeconfig).exists());
}

/// A kind cluster with kind's default settings. Unlike driftsim's own clusters, it has a watch cache and client certificates.
struct PlainKind<'a>(&'a ProjectWithCache);

impl PlainKind<'_> {
    fn kind(&self, args: &str) -> Command {
        let cached = std::fs::read_dir(self.0.0.path().join("cache/programs")).unwrap().flatten();
        let cached = cached.map(|entry| entry.path().join("bin/kind")).find(|path| path.exists());
        let mut command = Command::new(cached.unwrap_or("kind".into()));
        command.args(args.split(' ')).arg(format!("--name=plain-{}", std::process::id()));
        command.arg("--kubeconfig=config").current_dir(self.0.0.path());
        command
    }
}

impl Drop for PlainKind<'_> {
    fn drop(&mut self) {
        let _ = self.kind("delete cluster").output();
    }
}

#[test]
#[ignore = "nightly, with Docker: another test covers an existing cluster"]
fn on_kind_with_its_defaults_an_existing_clusters_new_and_changed_crds_leave_no_gap() {
    let project = ProjectWithCache::new();
    let cluster = PlainKind(&project);
    Execution::of(&mut cluster.kind(&format!("create cluster --image={}", node_image()))).exits(0);
    let changed = GADGETS.replace("{type: object}", "{type: object, description: changed}");
    (project.0.write("gadget.yaml", "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: mine}}"))
        .chart("v1", "1.0.0", &[GADGETS])
        .chart("v2", "2.0.0", &[&changed])
        .chart("v3", "3.0.0", &[&config_map("app", "{a: b}")]);
    let there = format!("--cluster existing --kubeconfig config --context kind-plain-{}", std::process::id());
    let run = |args: &str| {
        project.driftsim(&format!("upgrade {args} --objects gadget.yaml {there} --allow-changes --format json"))
    };

    run("v1 v2 --engine helm,argocd,flux").exits(0);
    let lossy = run("v1 v3").exits(1);
    assert!(lossy.summary().iter().any(|line| line.starts_with("error data-loss")), "{}", lossy.stdout);
    assert!(lossy.stdout.contains("Gadget/mine"), "{}", lossy.stdout);
}

#[test]
fn an_existing_cluster_must_be_named_and_confirmed() {
    let project = Project::new();
    let kubeconfig = "contexts: [{name: staging, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]";
    project.chart("chart", "1.0.0", &[]).write("config", kubeconfig).write("broken", "users: [token: sesame");
    for (args, refusal) in [
        ("--cluster existing", "needs --kubeconfig FILE and --context NAME"),
        ("--cluster existing --kubeconfig config --allow-changes", "needs --kubeconfig FILE and --context NAME"),
        ("--cluster existing --kubeconfig config --context staging", "pass --allow-changes"),
        ("--cluster existing --kubeconfig config --context stagin --allow-changes", "`staging`"),
        ("--cluster existing --kubeconfig broken --context staging --allow-changes", "broken: it is no kubeconfig"),
        ("--kubeconfig config --context staging --allow-changes", "add --cluster existing"),
    ] {
        let mut command = project.command(&format!("upgrade chart chart {args}"));
        let run = crate::support::Execution::of(command.env("KUBECONFIG", "config")).exits(2);
        assert!(run.stderr.contains(refusal) && !run.stderr.contains("sesame"), "{args}: {}", run.stderr);
    }
}
