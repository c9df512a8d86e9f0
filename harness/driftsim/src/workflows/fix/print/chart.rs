//! How commands get at a chart. Addresses are without their credentials.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{chart_ref::ChartRef, yaml};

use super::UpgradeTarget;
use crate::workflows::fix::markup::{path_word, word};

/// The commands that must come first, and the arguments by which Helm knows the chart.
pub fn for_helm(chart: &ChartRef, has_subcharts: bool) -> (Vec<String>, String) {
    match chart {
        ChartRef::Local(path) => (Vec::new(), path_word(path)),
        ChartRef::Oci { version, .. } if version.starts_with("sha256:") => (Vec::new(), word(chart)),
        ChartRef::Oci { chart, version } => (Vec::new(), format!("{} --version {}", word(chart), word(version))),
        ChartRef::Http { repository, chart, version } => {
            (Vec::new(), format!("{} --repo {} --version {}", word(chart), word(repository), word(version)))
        }
        // Helm does not note where a release's chart came from.
        ChartRef::Release { .. } => (Vec::new(), "\"$chart\"".into()),
        ChartRef::Git { repository, path, revision } => {
            let dir = if path.is_empty() { "\"$source\"".into() } else { format!("\"$source\"/{}", word(path)) };
            let mut commands = vec![
                "source=$(mktemp -d)".into(),
                format!("git clone --quiet --no-checkout {} \"$source\"", word(repository)),
                format!("git -C \"$source\" checkout --quiet {}", word(revision)),
            ];
            if has_subcharts && !path.ends_with(".tgz") {
                commands.push(format!("helm dependency build {dir}"));
            }
            (commands, dir)
        }
    }
}

/// The commands that must come first, and the path of a folder that holds a release of the target's chart with its
/// subcharts' `crds/` folders.
pub fn unpacked(release: &ChartRef, target: &UpgradeTarget) -> (Vec<String>, String) {
    let (mut commands, chart) = for_helm(release, target.has_subcharts);
    let (is_archive, is_complete) = match release {
        ChartRef::Local(path) => (path.is_file(), target.crd_folders.iter().all(|folder| path.join(folder).is_dir())),
        ChartRef::Git { path, .. } => (
            path.ends_with(".tgz"),
            !path.ends_with(".tgz") && target.crd_folders.iter().all(|folder| folder == "crds"),
        ),
        _ => (false, false),
    };
    if is_complete {
        return (commands, chart);
    }
    commands.push("chart=$(mktemp -d)".into());
    match release {
        ChartRef::Oci { .. } | ChartRef::Http { .. } => {
            commands.push(format!("helm pull {chart} --untar --untardir \"$chart\""))
        }
        _ if is_archive => commands.push(format!("tar -xzf {chart} -C \"$chart\"")),
        _ => commands.extend([
            format!("helm package {chart} --destination \"$chart\""),
            "tar -xzf \"$chart\"/*.tgz -C \"$chart\"".into(),
        ]),
    }
    (commands, format!("\"$chart\"/{}", word(&target.chart_name)))
}

/// The folders of `crd_files`, where a packaged chart has them: each subchart is there under its own name.
pub fn crd_folders<'a>(
    crd_files: impl Iterator<Item = &'a String>,
    texts: &BTreeMap<String, String>,
) -> BTreeSet<String> {
    let name_in = |dir: String| {
        let metadata = yaml::documents("", texts.get(&format!("{dir}/Chart.yaml"))?).ok()?;
        Some(metadata.first()?.value["name"].as_str()?.to_string())
    };
    let folder = |file: &String| {
        let parts: Vec<&str> = file.split('/').collect();
        let depth = parts.iter().step_by(2).take_while(|part| **part == "charts").count();
        let name = |level: usize| name_in(parts[..level * 2].join("/")).unwrap_or(parts[level * 2 - 1].into());
        String::from_iter((1..=depth).map(|level| format!("charts/{}/", name(level)))) + "crds"
    };
    crd_files.map(folder).collect()
}
