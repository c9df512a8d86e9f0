//! The sets of values that a chart is tested with: one for each `ci/*-values.yaml`, as chart-testing has it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    scenario::{Deliver, OneOrMany},
    values,
};

use super::baselines::Baseline;
use crate::charts::Charts;

/// The values of the install and of the upgrade. The upgrade keeps the install's if it has none.
#[derive(Default)]
pub(super) struct Variant {
    /// The end of the scenario's name.
    pub label: String,
    pub before: Deliver,
    pub after: Deliver,
}

/// A file that has been edited since the release gives two: users who keep their values, and users who follow the edit.
pub(super) fn of(charts: &Charts, dir: &Path, baseline: &Baseline) -> Result<Vec<Variant>> {
    let released = released_folder(charts, baseline);
    let mut variants = Vec::new();
    for path in files(&dir.join("ci"))? {
        let name = format!("ci/{}", path.file_name().unwrap_or_default().to_string_lossy());
        let (now, own) = (values::read(&path)?, Deliver { values_files: OneOrMany(vec![path]), ..Deliver::default() });
        let then = released.as_ref().and_then(|folder| values::read(&folder.join(&name)).ok());
        let Some(then) = then.filter(|then| *then != now) else {
            variants.push(Variant { label: format!(", {name}"), before: own, after: Deliver::default() });
            continue;
        };
        let before = Deliver { values: then.as_object().cloned(), ..Deliver::default() };
        variants.push(Variant { label: format!(", {name}"), before: before.clone(), after: own });
        variants.push(Variant { label: format!(", {name} as released"), before, after: Deliver::default() });
    }
    Ok(if variants.is_empty() { vec![Variant::default()] } else { variants })
}

/// A checkout if there is one, since `.helmignore` often hides `ci/`.
fn released_folder(charts: &Charts, baseline: &Baseline) -> Option<PathBuf> {
    match baseline.twin.as_ref().unwrap_or(&baseline.chart) {
        ChartRef::Git { repository, path, revision } => {
            let root = charts.checkout(repository, revision).ok()?;
            root.join(path).canonicalize().ok().filter(|folder| folder.starts_with(&root))
        }
        published => Some(charts.get(published).ok()?.dir.clone()),
    }
}

fn files(ci: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !ci.is_dir() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(ci).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(ci.display()))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with("-values.yaml") || name.ends_with("-values.yml"))
    });
    paths.sort();
    Ok(paths)
}
