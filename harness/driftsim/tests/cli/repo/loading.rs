//! Repositories that need more than their PATH to be applied: other deployers, variables, plugins and work by hand.

use super::{ORIGIN, application, change, commit_base, flux_bootstrap, kustomization, unit_statuses};
use crate::{
    support::{Project, config_map},
    workflows::history::claim,
};

const SET: &str =
    "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: stores, namespace: flux-system}
spec:
  inputs: [{store: The Ledger, size: 1}]
  resources:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: '<< inputs.store | slugify >>', namespace: default}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: '<< inputs.size >>Gi'}}}\n";

#[test]
fn without_a_path_a_claim_that_a_resource_set_or_a_helm_chart_renames_is_lost_at_its_file() {
    let mirror = Project::new();
    mirror.chart("app", "1.0.0", &[&claim("").replace("name: data", "name: '{{ .Values.claim }}'")]);
    let chart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: shop, namespace: kube-system}
spec: {repo: 'https://charts.example.test', chart: app, version: 1.0.0, targetNamespace: default, set: {claim: till}}\n";
    let project = Project::new();
    project
        .write("cluster/sync.yaml", flux_bootstrap())
        .write("cluster/set.yaml", SET)
        .write("cluster/chart.yaml", chart);
    commit_base(&project);
    project
        .write("cluster/set.yaml", SET.replace("Ledger", "Books"))
        .write("cluster/chart.yaml", chart.replace("till", "box"));
    let flags = format!("--controllers model --mirror charts.example.test={}", mirror.path().display());
    let run = project.driftsim(&format!("repo --base base --format json --out out {flags}")).exits(1);
    let mut errors = run.summary();
    errors.sort();
    assert_eq!(
        errors,
        ["the-ledger", "till"].map(|name| format!("error data-loss PersistentVolumeClaim/{name} upgrade"))
    );
    assert!(run.accounting().iter().all(|line| line.ends_with(" tested")), "{:?}", run.accounting());
    let comment = project.read("out/report.md");
    for piece in
        ["The bootstrap is cluster, because", "cluster/set.yaml:1", "object: PersistentVolumeClaim/default/till"]
    {
        assert!(comment.contains(piece), "{piece}: {comment}");
    }
}

#[test]
fn a_broken_unit_hides_no_other_units_error_and_the_bootstrap_has_its_own_variables() {
    let project = Project::new();
    let bootstrap = flux_bootstrap().replace("prune: true", "prune: true, postBuild: {substitute: {STAGE: live}}");
    let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: 'puller-${STAGE}', namespace: flux-system}\n";
    let units = ["shop", "wiki"].map(|name| kustomization(name, &format!(", prune: true, targetNamespace: {name}")));
    let front = |port: u16| {
        format!(
            "apiVersion: v1\nkind: Service\nmetadata: {{name: front}}\nspec: {{ports: [port: {port}]}}\n---
apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: front}}
spec:\n  defaultBackend:\n    service: {{name: front, port: {{number: 80}}}}\n"
        )
    };
    project.write("cluster/sync.yaml", bootstrap + &units.concat()).write("cluster/account.yaml", account);
    project.write("shop/front.yaml", front(80)).write("wiki/settings.yaml", config_map("wiki", "{}"));
    commit_base(&project);
    project.write("shop/front.yaml", front(81)).write("wiki/settings.yaml", config_map("Not_A_Name", "{}"));
    let run = change(&project, "--out out").exits(1);
    let found = run.summary();
    assert!(found.contains(&"error broken-reference Ingress/front upgrade".into()), "{found:?}");
    assert!(!found.iter().any(|line| line.ends_with(" install")), "{found:?}");
    let comment = project.read("out/report.md");
    assert!(comment.contains("the 2 faults below") && comment.contains("shop/front.yaml:11"), "{comment}");
}

#[test]
fn a_folder_for_kubectl_is_a_repository() {
    let project = Project::new();
    project.write("cluster/kustomization.yaml", "resources: [settings.yaml]");
    project.write("cluster/settings.yaml", config_map("shop", r#"{a.json: '{"a": 1}'}"#));
    commit_base(&project);
    project.write("cluster/settings.yaml", config_map("shop", r#"{a.json: '{"a": 1,}'}"#));
    let run = change(&project, "").exits(0);
    assert_eq!(unit_statuses(&run), ["kubectl-apply ready"]);
    assert_eq!(run.summary(), ["warning broken-reference ConfigMap/shop upgrade"]);
}

#[test]
fn a_chart_bootstraps_a_set_whose_cluster_plugin_and_early_hook_need_help() {
    let set = "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: {{ .Values.set }}}
spec:
  generators: [clusters: {selector: {matchLabels: {stage: live}}}]
  template:
    metadata: {name: shop}
    spec:
      project: default
      source: {repoURL: REPOSITORY, path: '{{ `{{metadata.annotations.folder}}` }}', plugin: {name: inflate}}
      destination: {server: '{{ `{{server}}` }}', namespace: default}
      syncPolicy: {automated: {prune: true}}\n";
    let hook =
        "apiVersion: batch/v1\nkind: Job\nmetadata: {name: load, annotations: {argocd.argoproj.io/hook: PreSync}}
spec:\n  template:\n    spec:\n      restartPolicy: Never\n      containers: [{name: main, image: example.invalid/load}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n";
    let settings = format!(
        "bootstraps:\n  cluster:\n    values: {{set: shops}}\n    placeholders: {{REPOSITORY: '{ORIGIN}'}}
    clusters: {{in-cluster: {{labels: {{stage: live}}, annotations: {{folder: shop}}}}}}\n"
    );
    let project = Project::new();
    project.chart("cluster", "1.0.0", &[set]).write("driftsim.yaml", settings);
    project
        .write("argocd/values.yaml", "configs: {cmp: {plugins: {inflate: {generate: {command: [kustomize, build]}}}}}");
    project.write("shop/kustomization.yaml", "resources: [claim.yaml, hook.yaml, settings.yaml]");
    project.write("shop/claim.yaml", claim("")).write("shop/hook.yaml", hook);
    project.write("shop/settings.yaml", config_map("shop", "{colour: red}"));
    commit_base(&project);
    project.write("shop/settings.yaml", config_map("shop", "{colour: blue}"));
    let run = project.driftsim("repo --base base --format json").exits(0);
    assert_eq!(run.summary(), ["warning failed-step Application/shop install"]);
    assert!(run.stdout.contains("Job/load needs PersistentVolumeClaim/data"), "{}", run.stdout);
    assert_eq!(run.accounting(), ["shop/settings.yaml tested", "Application/shop tested"]);
}

#[test]
fn a_root_with_placeholders_is_told_what_to_add() {
    let project = Project::new();
    project.write("cluster/root.yaml", application("root", "repoURL: '${repository}', path: 'clusters/${name}'"));
    project.write("clusters/hub/settings.yaml", config_map("hub", "{colour: red}"));
    commit_base(&project);
    project.write("clusters/hub/settings.yaml", config_map("hub", "{colour: blue}"));
    let advice = change(&project, "--offline").exits(3).json()["next"].to_string();
    assert!(advice.contains("{cluster: {placeholders: {'${name}': VALUE, '${repository}': VALUE}}}"), "{advice}");
}

#[test]
fn an_api_that_is_off_by_default_is_served_once_the_settings_name_it() {
    let policy = "apiVersion: admissionregistration.k8s.io/v1beta1\nkind: MutatingAdmissionPolicyBinding
metadata: {name: labels}\nspec: {policyName: labels}\n";
    let project = Project::new();
    project.write("cluster/sync.yaml", flux_bootstrap()).write("cluster/policy.yaml", policy);
    let run = || project.driftsim("repo cluster --controllers model");
    let refused = run().exits(1);
    assert!(refused.stdout.contains("[admissionregistration.k8s.io/v1beta1]"), "{}", refused.stdout);
    let settings =
        "apiServer: {apis: [admissionregistration.k8s.io/v1beta1], featureGates: {MutatingAdmissionPolicy: true}}";
    project.write("driftsim.yaml", settings);
    run().exits(0);
}

#[test]
fn kustomizations_that_are_built_together_keep_their_own_objects_and_errors() {
    let project = Project::new();
    let names = ["a", "b", "c", "d", "e"];
    let units =
        names.map(|name| kustomization(name, &format!(", prune: true, targetNamespace: default, nameSuffix: -{name}")));
    project.write("cluster/sync.yaml", flux_bootstrap() + &units.concat());
    for name in names {
        project.write(&format!("{name}/settings.yaml"), config_map("shop", "{}"));
    }
    project.write("d/kustomization.yaml", "resources: [settings.yaml]\npatches: [patch: nonsense]");
    // The second run finds the first one's builds in the cache.
    for _ in 0..2 {
        let run = project.driftsim("repo cluster --controllers model --format json").exits(1);
        assert_eq!(unit_statuses(&run), ["a ready", "b ready", "c ready", "cluster ready", "d failed", "e ready"]);
    }
}

#[test]
fn the_bases_node_ports_show_how_far_the_clusters_range_goes() {
    let service = |name: &str, port: u16| {
        format!(
            "---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}, namespace: default}}
spec: {{type: NodePort, ports: [{{port: 80, nodePort: {port}}}]}}\n"
        )
    };
    let project = Project::new();
    project.write("cluster/sync.yaml", flux_bootstrap()).write("cluster/game.yaml", service("game", 27_000));
    commit_base(&project);
    project.write("cluster/more.yaml", service("chat", 28_000) + &service("web", 443));
    let run = change(&project, "").exits(1);
    assert_eq!(run.summary(), ["error failed-step Service/web upgrade"]);
}

#[test]
fn an_object_that_argo_cd_leaves_out_of_the_base_too_is_no_fault_of_the_change() {
    let slice = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: nas}\naddressType: IPv4\nendpoints: []\n";
    let project = Project::new();
    project.write("cluster/shop.yaml", super::folder("shop")).write("shop/slice.yaml", slice);
    project.write("shop/settings.yaml", config_map("shop", "{colour: red}"));
    commit_base(&project);
    project.write("shop/settings.yaml", config_map("shop", "{colour: blue}"));
    change(&project, "").exits(0);
}

#[test]
fn a_bump_from_a_withdrawn_chart_version_is_no_pass() {
    let mirror = Project::new();
    mirror.chart("app", "2.0.0", &[&config_map("shop", "{}")]);
    let shop = application("shop", "repoURL: 'https://charts.example.test', chart: app, targetRevision: 1.0.0");
    let project = Project::new();
    project.write("cluster/shop.yaml", &shop);
    commit_base(&project);
    project.write("cluster/shop.yaml", shop.replace("1.0.0", "2.0.0"));
    let run = change(&project, &format!("--mirror charts.example.test={}", mirror.path().display())).exits(3);
    assert!(run.stdout.contains("installed but not upgraded"), "{}", run.stdout);
    assert!(run.accounting().contains(&"cluster/shop.yaml untested".into()), "{:?}", run.accounting());
}

#[test]
#[ignore = "nightly: it takes a whole repository for one detail"]
fn a_remark_in_a_chart_that_only_makes_applications_is_a_pass() {
    let project = Project::new();
    project.write("cluster/apps.yaml", super::folder("apps")).write("shop/all.yaml", config_map("shop", "{}"));
    project.chart("apps", "1.0.0", &[&super::folder("shop")]);
    commit_base(&project);
    project.chart("apps", "1.0.0", &[&format!("# A remark.\n{}", super::folder("shop"))]);
    change(&project, "").exits(0);
}
