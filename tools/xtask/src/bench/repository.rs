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
    for args in ["init", "add .", "-c user.name=bench -c user.email=bench@example.invalid commit --message=base"] {
        run(Command::new("git").args(args.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(dir))?;
    }
    chart("app-0", inputs::VERSIONS[1])
}
