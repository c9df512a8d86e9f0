//! `new`: a scenario to start from.

use std::path::{Path, PathBuf};

use anyhow::Result;
use driftsim_core::chart_ref::ChartRef;
use driftsim_host::sources::refuse_library;

use super::{
    draft::release_name,
    save::{self, chart_from, scalar},
};

/// The scenario's template. Its three `$` stand for the release's name and the two charts.
const SCENARIO: &str = include_str!("scenario.yaml.in");
/// The one template of the small charts that are written if the user names none.
const WORKLOAD: &str = include_str!("deployment.yaml.in");

/// What `driftsim new` is asked to write.
#[derive(Debug)]
pub struct NewScenario {
    /// The folder to write the scenario in, or the file's own name.
    pub path: PathBuf,
    /// The chart to install.
    pub from: Option<String>,
    /// The chart to upgrade to, or just @VERSION.
    pub to: Option<String>,
}

impl NewScenario {
    /// Writes the scenario, and two small charts if none was named. Returns the files that it wrote, the scenario
    /// first.
    pub fn write(&self) -> Result<Vec<PathBuf>> {
        let file =
            if save::is_file_name(&self.path) { self.path.clone() } else { self.path.join("repro.scenario.yaml") };
        let from = self.from.as_deref().map(|from| ChartRef::parse(from, Path::new(""), None)).transpose()?;
        let to = self.to.as_deref().map(|to| ChartRef::parse(to, Path::new(""), from.as_ref())).transpose()?;
        from.iter().chain(&to).try_for_each(refuse_library)?;
        let mut files = Vec::new();
        for (side, version) in [("from", "1.0.0"), ("to", "2.0.0")].into_iter().filter(|_| from.is_none()) {
            let chart = file.with_file_name("charts").join(side);
            save::refuse_existing(&chart)?;
            files.push((chart.join("Chart.yaml"), format!("apiVersion: v2\nname: app\nversion: {version}\n")));
            files.push((chart.join("values.yaml"), "replicas: 1\n".into()));
            files.push((chart.join("templates/deployment.yaml"), WORKLOAD.into()));
        }
        let dir = save::prepare(std::slice::from_ref(&file))?;
        let written = |chart: &Option<ChartRef>, own: &str| {
            scalar(&chart.as_ref().map_or_else(|| own.into(), |chart| chart_from(&dir, chart)))
        };
        let words = [
            scalar(&from.as_ref().map_or("app".into(), name)),
            written(&from, "charts/from"),
            written(&to, "charts/to"),
        ];
        // Each `$` in the template takes the next word.
        let text =
            SCENARIO.split('$').zip(words.iter().map(String::as_str).chain([""])).flat_map(|(part, word)| [part, word]);
        files.insert(0, (file.clone(), text.collect()));
        for (path, text) in &files {
            save::create(path, text)?;
        }
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }
}

/// The chart's name as far as its reference tells, since nothing is fetched.
fn name(chart: &ChartRef) -> String {
    let last = |path: &str| path.rsplit('/').next().map(String::from);
    let name = match chart {
        ChartRef::Local(path) => driftsim_core::values::read(&path.join("Chart.yaml"))
            .ok()
            .and_then(|fields| fields["name"].as_str().map(String::from)),
        ChartRef::Oci { chart, .. } => last(chart.path()),
        ChartRef::Release { name, .. } => Some(name.clone()),
        ChartRef::Http { chart: path, .. } | ChartRef::Git { path, .. } => last(path),
    };
    name.map(|name| release_name(&name)).filter(|name| !name.is_empty()).unwrap_or_else(|| "app".into())
}
