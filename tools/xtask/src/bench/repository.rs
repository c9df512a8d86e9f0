//! The GitOps repository that is timed.

use std::{fs, path::Path, process::Command};

use anyhow::Result;

use super::{inputs, measure::run};

/// The GitRepository and the Kustomization that deliver the folder `apps`.
const BOOTSTRAP: &str = "apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m, url: 'https://git.example.test/platform.git', ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 10m, path: ./apps, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
";

/// The Namespace and the HelmRelease for the chart `name`.
fn release(name: &str) -> String {
    format!(
        "apiVersion: v1
kind: Namespace
metadata: {{name: {name}}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: web, namespace: {name}}}
spec:
  interval: 10m
  chart: {{spec: {{chart: charts/{name}, sourceRef: {{kind: GitRepository, name: flux-system, namespace: flux-system}}}}}}
"
    )
}

/// Commits HelmReleases that each have a namespace and a chart, and then gives one chart its next version.
pub fn write(dir: &Path, releases: usize) -> Result<()> {
    let chart = |name: &str, version| inputs::chart(&dir.join("charts").join(name), version, 1, "example.invalid/web");
    ["cluster", "apps"].iter().try_for_each(|folder| fs::create_dir_all(dir.join(folder)))?;
    fs::write(dir.join("cluster/sync.yaml"), BOOTSTRAP)?;
    for name in (0..releases).map(|number| format!("app-{number}")) {
        fs::write(dir.join(format!("apps/{name}.yaml")), release(&name))?;
        chart(&name, inputs::VERSIONS[0])?;
    }
    commit(dir)?;
    chart("app-0", inputs::VERSIONS[1])
}

/// Commits `units` units of `engine` that each have a folder, and then edits a comment in one, so that a run ends with its
/// planning. `salt` makes the files differ from those of any earlier run.
pub fn write_units(dir: &Path, engine: &str, units: usize, salt: &str) -> Result<()> {
    let settings = |name: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{salt: '{salt}'}}}}\n")
    };
    ["cluster", "apps"].iter().try_for_each(|folder| fs::create_dir_all(dir.join(folder)))?;
    fs::write(
        dir.join("cluster/sync.yaml"),
        if engine == "flux" { BOOTSTRAP.into() } else { application("root", "apps") },
    )?;
    for name in (0..units).map(|number| format!("app-{number}")) {
        let path = format!("units/{name}");
        let unit = if engine == "flux" { kustomization(&name, &path) } else { application(&name, &path) };
        fs::write(dir.join(format!("apps/{name}.yaml")), unit)?;
        fs::create_dir_all(dir.join(&path))?;
        fs::write(dir.join(path).join("settings.yaml"), settings(&name))?;
    }
    commit(dir)?;
    Ok(fs::write(dir.join("units/app-0/settings.yaml"), format!("# A remark.\n{}", settings("app-0")))?)
}

fn kustomization(name: &str, path: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec: {{interval: 10m, path: {path}, prune: true, targetNamespace: {name}, sourceRef: {{kind: GitRepository, name: flux-system}}}}
"
    )
}

fn application(name: &str, path: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {name}, namespace: argocd}}
spec:
  project: default
  source: {{repoURL: 'https://git.example.test/platform.git', path: {path}}}
  destination: {{name: in-cluster, namespace: {name}}}
  syncPolicy: {{automated: {{prune: true}}}}
"
    )
}

fn commit(dir: &Path) -> Result<()> {
    for args in ["init", "add .", "-c user.name=bench -c user.email=bench@example.invalid commit --message=base"] {
        run(Command::new("git").args(args.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(dir))?;
    }
    Ok(())
}
