//! `repo --live` and `bump --live`, on a cluster that has the CRDs and the objects of an engine.

use super::{message, running};
use crate::{
    clusters::ProjectWithCache,
    repo::{commit_base, flux_bootstrap, folder, kustomization},
    support::{config_map, deployment},
};

/// The CRD of one of an engine's kinds, which takes any spec.
fn crd(group: &str, version: &str, kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:
  - {{name: {version}, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}\n"
    )
}

/// A HelmRelease whose values need the variable COLOUR. Its Kustomization gives it its namespace.
fn helm_release(rest: &str) -> String {
    format!(
        "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: app}}
spec:
  interval: 1h
  chart: {{spec: {{chart: chart, sourceRef: {{kind: GitRepository, name: flux-system, namespace: flux-system}}}}}}
  values: {{colour: '${{COLOUR}}'{rest}}}\n"
    )
}

/// A Deployment that reads this key of the Secret `login`, which only the cluster has.
fn reader(key: &str) -> String {
    let variable = format!("env: [{{name: KEY, valueFrom: {{secretKeyRef: {{name: login, key: {key}}}}}}}]");
    deployment("app").replace("{{ .Chart.Version }}'", &format!("1', {variable}"))
}

const LOGIN: &str = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: shop}\nstringData: {user: planted-by-hand}\n";

fn namespace(name: &str) -> String {
    format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n")
}

#[test]
fn a_flux_change_meets_the_variables_and_the_secrets_of_the_cluster() {
    let project = ProjectWithCache::new();
    let unit = kustomization(
        "shop",
        ", prune: true, targetNamespace: shop, postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}",
    );
    let labels = "labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux-system}";
    let installed = [
        crd("helm.toolkit.fluxcd.io", "v2", "HelmRelease"),
        crd("kustomize.toolkit.fluxcd.io", "v1", "Kustomization"),
        namespace("flux-system"),
        LOGIN.into(),
    ];
    let objects = [
        config_map("settings, namespace: flux-system", "{COLOUR: blue}"),
        unit.clone(),
        helm_release("").replace("{name: app}", &format!("{{name: app, namespace: shop, {labels}}}")),
    ];
    let page = config_map("page", "{colour: '{{ .Values.colour }}{{ .Values.shade }}'}");
    (project.0.chart("chart", "1.0.0", &[&reader("{{ .Values.key | default \"user\" }}"), &page]))
        .write("history/installed.yaml", installed.concat())
        .write("history/objects.yaml", objects.concat())
        .write("cluster/sync.yaml", flux_bootstrap() + &unit)
        .write("shop/release.yaml", helm_release(""))
        .write(".gitignore", "/cache\n/history*\n");
    let history = "version: 1\nreleases: {app: {namespace: shop}}
steps: [apply: {file: history/installed.yaml}, apply: {file: history/objects.yaml}, install: {chart: chart, values: {colour: blue}}]";
    let source = running(&project, history);
    commit_base(&project.0);
    let change = |command: &str, values: &str| {
        project.0.write("shop/release.yaml", helm_release(values));
        project.driftsim(&format!("{command} --base base --live {source} --controllers model --format json"))
    };

    let keyless = change("repo cluster", ", key: token").exits(1);
    assert_eq!(keyless.trials().len(), 1, "no empty cluster is started");
    assert!(message(&keyless).contains("token"), "{}", keyless.stdout);
    assert!(!keyless.stdout.contains("planted"));
    let sound = change("bump shop", ", shade: ish").exits(0);
    assert!(sound.findings().is_empty() && sound.stdout.contains("blueish"), "{}", sound.stdout);
}

#[test]
#[ignore = "nightly: it starts Argo CD several times, and another test runs a repository on a copy"]
fn an_application_keeps_its_objects_and_meets_a_policy_that_came_after_it() {
    let project = ProjectWithCache::new();
    let policy = "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {name: owners}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]}
  validations: [{expression: \"has(object.metadata.labels) && 'owner' in object.metadata.labels\", message: name an owner}]
---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\nmetadata: {name: owners}
spec: {policyName: owners, validationActions: [Deny]}\n";
    let installed = [crd("argoproj.io", "v1alpha1", "Application"), namespace("argocd"), LOGIN.into()];
    (project.0.chart("chart", "1.0.0", &[&reader("user")]))
        .write("history/installed.yaml", installed.concat())
        .write("history/objects.yaml", folder("shop") + policy)
        .write("cluster/shop.yaml", folder("shop"))
        .write("shop/app.yaml", reader("user"))
        .write(".gitignore", "/cache\n/history*\n");
    let history = "version: 1\nreleases: {app: {namespace: shop}}
steps: [apply: {file: history/installed.yaml}, install: chart, apply: {file: history/objects.yaml}]";
    let source = running(&project, history);
    commit_base(&project.0);
    project.0.write("shop/app.yaml", reader("user").replace("app:1", "app:2"));
    let run = project.driftsim(&format!("repo cluster --base base --live {source} --format json")).exits(1);
    let errors = Vec::from_iter(run.findings().into_iter().filter(|finding| finding["severity"] == "error"));
    assert!(errors.len() == 1 && errors[0].to_string().contains("name an owner"), "{}", run.stdout);
}
