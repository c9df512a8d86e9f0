//! The charts and scenarios that are timed.

use std::{fs, path::Path};

use anyhow::Result;

/// The old and the new version of each chart. They share a major version, because chart-testing tries no upgrade across
/// one.
pub const VERSIONS: [&str; 2] = ["1.0.0", "1.1.0"];

/// What the name of each ConfigMap in a large chart begins with.
pub const ITEM: &str = "item-";

/// The image of a pod that never runs.
pub const NO_IMAGE: &str = "example.invalid/web";

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {version: '{{ .Chart.Version }}'}
    spec:
      containers: [{name: main, image: '{{ .Values.image }}', imagePullPolicy: Never}]
";

/// Writes a chart with one Deployment, and as many ConfigMaps as bring it to `objects`. An upgrade changes every one of
/// them.
pub fn chart(dir: &Path, version: &str, objects: usize, image: &str) -> Result<()> {
    fs::create_dir_all(dir.join("templates"))?;
    fs::write(dir.join("Chart.yaml"), format!("apiVersion: v2\nname: app\nversion: {version}\n"))?;
    fs::write(dir.join("values.yaml"), format!("image: {image}\n"))?;
    let item = |number| {
        let data = "{version: '{{ .Chart.Version }}'}";
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {ITEM}{number}}}\ndata: {data}\n")
    };
    Ok(fs::write(dir.join("templates/all.yaml"), DEPLOYMENT.to_string() + &(1..objects).map(item).collect::<String>())?)
}

/// Writes the two versions of a chart, as `NAME/old` and `NAME/new` in `dir`.
pub fn pair(dir: &Path, name: &str, objects: usize) -> Result<()> {
    pair_with(dir, name, objects, NO_IMAGE)
}

fn pair_with(dir: &Path, name: &str, objects: usize, image: &str) -> Result<()> {
    let mut versions = ["old", "new"].into_iter().zip(VERSIONS);
    versions.try_for_each(|(age, version)| chart(&dir.join(name).join(age), version, objects, image))
}

/// Writes `count` scenarios into `dir/suite`, each with the steps of `driftsim upgrade` and charts of its own.
pub fn suite(dir: &Path, count: usize, image: &str) -> Result<()> {
    for number in 0..count {
        let name = format!("suite/{number}");
        pair_with(dir, &name, 1, image)?;
        let steps = "[install: old, upgrade: new, upgrade: new, uninstall]";
        fs::write(
            dir.join(name).join("a.scenario.yaml"),
            format!("version: 1\nreleases: {{app: }}\nsteps: {steps}\n"),
        )?;
    }
    Ok(())
}
