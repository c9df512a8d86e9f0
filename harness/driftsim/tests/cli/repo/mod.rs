//! `driftsim repo`, on git repositories that each test writes.

mod argocd;
mod drift;
mod flux;
mod guards;
mod helmfile;
mod kustomize_controller;
mod loading;
mod scoping;

use serde_json::Value;

use crate::{
    support::{Execution, Project},
    workflows::history::{git, release},
};

pub const ORIGIN: &str = "https://git.example.test/acme/platform.git";

/// Commits every file, with the tag `base`.
pub fn commit_base(project: &Project) {
    release(project, "base");
    git(project, &format!("remote add origin {ORIGIN}"));
}

/// Tests the working tree against the tag `base`.
fn change(project: &Project, flags: &str) -> Execution {
    project.driftsim(&format!("repo cluster --base base --controllers model --format json {flags}"))
}

/// Each unit of the first trial's last step, as `name status`.
fn unit_statuses(run: &Execution) -> Vec<String> {
    let trial = &run.trials()[0];
    let units = trial["steps"].as_array().unwrap().iter().rev().find_map(|step| step["units"].as_array()).unwrap();
    let line =
        |state: &Value| format!("{} {}", state["unit"]["name"].as_str().unwrap(), state["standing"].as_str().unwrap());
    units.iter().filter(|state| state["unit"]["kind"] != "Bootstrap").map(line).collect()
}

/// A Kustomization for the folder of its own name. `rest` is more of its spec, as the end of a flow mapping, such as `, prune: true`.
pub fn kustomization(name: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}
spec: {{interval: 1h, path: ./{name}, sourceRef: {{kind: GitRepository, name: flux-system}}{rest}}}\n"
    )
}

/// A bootstrap whose Kustomization `cluster` applies its own folder.
pub fn flux_bootstrap() -> String {
    format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: flux-system, namespace: flux-system}}
spec: {{interval: 1h, url: 'ssh://git@git.example.test/acme/platform', ref: {{branch: live}}}}\n{}",
        kustomization("cluster", ", prune: true")
    )
}

/// An Application with automated syncs. `source` is the inside of its `source`, as in a flow mapping.
pub fn application(name: &str, source: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application
metadata: {{name: {name}, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}}
spec:
  project: default
  destination: {{server: 'https://kubernetes.default.svc', namespace: {name}}}
  syncPolicy: {{automated: {{prune: true}}, syncOptions: [CreateNamespace=true]}}
  source: {{{source}}}\n"
    )
}

/// An Application for the folder of its own name.
pub fn folder(name: &str) -> String {
    application(name, &format!("repoURL: 'git@git.example.test:acme/platform', targetRevision: live, path: {name}"))
}
