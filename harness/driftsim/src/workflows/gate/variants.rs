//! The sets of values that a chart is tested with: one for each `ci/*-values.yaml`, as chart-testing has it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef, values, yaml};
use driftsim_host::sources::Sources;
use wildmatch::WildMatch;

use super::baselines::PastRelease;
use crate::runner::Runner;

/// The values files of an install and of its upgrade. No file stands for the chart's defaults.
#[derive(Clone, Default)]
pub(super) struct Variant {
    /// The end of the scenario's name.
    pub label: String,
    /// The values of the install.
    pub before: Option<PathBuf>,
    /// The values of the upgrade. `None` keeps the install's.
    pub after: Option<PathBuf>,
    /// The working tree's file, if that is what the upgrade ends with.
    pub ends_with: Option<PathBuf>,
}

/// The values of a fresh install.
#[derive(Clone, Default)]
pub(super) struct FreshValues {
    /// The end of the scenario's name.
    pub label: String,
    /// No file stands for the chart's defaults.
    pub file: Option<PathBuf>,
}

/// Finds the sets of values of one chart.
pub(super) struct Variants<'a> {
    pub runner: &'a Runner,
    /// The chart's folder in the working tree.
    pub dir: &'a Path,
    /// If there are any, only the files that fit one of these patterns count.
    pub patterns: Option<Vec<String>>,
    /// Whether a release's file that the working tree lacks is left untested.
    pub skips_missing: bool,
}

impl Variants<'_> {
    /// The working tree's files, each with its label, or else the defaults.
    pub fn own(&self) -> Result<Vec<FreshValues>, InputError> {
        let own: Vec<_> = self
            .chosen(self.dir)?
            .into_iter()
            .map(|path| FreshValues { label: format!(", {}", name(&path)), file: Some(path) })
            .collect();
        Ok(if own.is_empty() { vec![FreshValues::default()] } else { own })
    }

    /// The upgrades from `baseline`, and what they leave unchecked. `installs` tries a file that the release did not have.
    ///
    /// A file that has been edited since the release gives two: users who keep their values, and users who follow the edit.
    pub fn of(
        &self,
        baseline: &PastRelease,
        installs: impl Fn(&Path) -> Result<bool>,
    ) -> Result<(Vec<Variant>, Vec<String>)> {
        let runner = self.runner;
        let own = self.chosen(self.dir)?;
        let released = released_folder(runner.sources(), baseline).and_then(|folder| self.chosen(&folder).ok());
        let released: Vec<PathBuf> = released.into_iter().flatten().filter(|file| values::read(file).is_ok()).collect();
        let as_released = |file: &Path| -> Result<Variant> {
            let before = Some(runner.scratch_file(&yaml::read_text(file)?)?);
            Ok(Variant { label: format!(", {} as released", name(file)), before, ..Variant::default() })
        };
        let mut variants = Vec::new();
        let mut unchecked = Vec::new();
        for path in own.iter().cloned() {
            let now = values::read(&path)?;
            let label = format!(", {}", name(&path));
            match released.iter().find(|file| file.file_name() == path.file_name()) {
                Some(then) if values::read(then)? != now => {
                    let kept = as_released(then)?;
                    let before = kept.before.clone();
                    let after = Some(path.clone());
                    variants.extend([Variant { label, before, after, ends_with: Some(path) }, kept]);
                }
                None if !installs(&path)? => unchecked.push(format!(
                    "an upgrade from {} with {}: that release did not have the file, and cannot be installed with it",
                    baseline.version,
                    name(&path)
                )),
                _ => variants.push(Variant { label, before: Some(path.clone()), after: None, ends_with: Some(path) }),
            }
        }
        // With none of its own, the upgrade is still tested, with the values that the release was tested with.
        let is_untested = variants.is_empty() && !unchecked.is_empty();
        let is_missing =
            |file: &PathBuf| !self.skips_missing && own.iter().all(|own| own.file_name() != file.file_name());
        for file in released.iter().filter(|file| is_untested || is_missing(file)) {
            variants.push(as_released(file)?);
        }
        if variants.is_empty() || own.is_empty() {
            variants.insert(0, Variant::default());
        }
        Ok((variants, unchecked))
    }

    /// Whether `file`, which is absolute, is one of the working tree's that fits none of the patterns.
    pub fn leaves_out(&self, file: &Path) -> bool {
        let Ok(dir) = self.dir.canonicalize() else { return false };
        let has = |files: Result<Vec<PathBuf>, _>| files.is_ok_and(|files| files.iter().any(|own| own == file));
        has(files(&dir.join("ci"))) && !has(self.chosen(&dir))
    }

    /// The values files of the chart in this folder that fit the patterns.
    fn chosen(&self, chart: &Path) -> Result<Vec<PathBuf>, InputError> {
        let mut files = files(&chart.join("ci"))?;
        files.retain(|file| {
            self.patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| fits(pattern, file)))
        });
        Ok(files)
    }
}

/// Refuses a pattern that fits no file of these charts, if there are any.
pub(super) fn refuse_idle<'a>(patterns: &[String], charts: impl Iterator<Item = &'a Path>) -> Result<(), InputError> {
    let all = charts.map(|chart| files(&chart.join("ci"))).collect::<Result<Vec<_>, _>>()?;
    match patterns.iter().find(|pattern| !all.is_empty() && !all.iter().flatten().any(|file| fits(pattern, file))) {
        Some(pattern) => {
            let names: std::collections::BTreeSet<_> = all.iter().flatten().map(|file| name(file)).collect();
            Err(InputError::unknown("values file", pattern, names.iter().map(String::as_str)))
        }
        None => Ok(()),
    }
}

/// Whether a pattern of `--ci` names the file. The pattern may leave out `ci/` and `-values.yaml`.
fn fits(pattern: &str, file: &Path) -> bool {
    let pattern = WildMatch::new(pattern.trim_start_matches("ci/"));
    let name = name(file);
    let name = name.trim_start_matches("ci/");
    pattern.matches(name) || name.rsplit_once('-').is_some_and(|(short, _)| pattern.matches(short))
}

/// The file's path within its chart.
fn name(file: &Path) -> String {
    format!("ci/{}", file.file_name().unwrap_or_default().to_string_lossy())
}

/// The folder with a release's files: a checkout if there is one, since `.helmignore` often hides `ci/`.
fn released_folder(charts: &Sources, baseline: &PastRelease) -> Option<PathBuf> {
    match baseline.twin.as_ref().unwrap_or(&baseline.chart) {
        ChartRef::Git { repository, path, revision } => {
            let root = charts.checkout_part(repository, revision, Path::new(path)).ok()?;
            root.join(path).canonicalize().ok().filter(|folder| folder.starts_with(&root))
        }
        published => Some(charts.chart(published).ok()?.dir.clone()),
    }
}

/// The values files in a `ci/` folder, sorted.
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
