//! Makes a scenario's paths start from the folder that it is saved in.

use std::path::{Component, Path, PathBuf};

use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    scenario::{Scenario, WrittenStep, engines::ArgoCdOptions},
};

/// Rewrites a scenario's paths to start from the canonical folder `dir`. Addresses lose their credentials.
pub(super) fn move_to(scenario: &mut Scenario, dir: &Path) -> Result<(), InputError> {
    let chart = |text: &mut String| {
        if !text.starts_with('@') {
            *text = chart_from(dir, &ChartRef::parse(text, Path::new(""), None)?);
        }
        Ok(())
    };
    let sources = |options: &mut Option<ArgoCdOptions>| {
        let mut sources = options.iter_mut().flat_map(|options| options.sources.iter_mut().flatten());
        sources.try_for_each(|source| chart(&mut source.chart))
    };
    scenario.snapshot.iter_mut().for_each(|file| *file = relative(dir, file));
    scenario.releases.values_mut().try_for_each(|release| sources(&mut release.argocd))?;
    for step in &mut scenario.steps {
        match step {
            WrittenStep::Install(step) | WrittenStep::Upgrade(step) => {
                step.chart.iter_mut().chain(&mut step.same_as).try_for_each(chart)?;
                step.values_files.0.iter_mut().for_each(|file| *file = relative(dir, file));
                step.repository
                    .iter_mut()
                    .flat_map(|repository| &mut repository.root)
                    .for_each(|root| *root = relative(dir, root));
                sources(&mut step.argocd)?;
            }
            WrittenStep::Apply(step) => step.file.iter_mut().for_each(|file| *file = relative(dir, file)),
            _ => {}
        }
    }
    Ok(())
}

/// The reference as a file in the canonical folder `dir` writes it.
pub fn chart_from(dir: &Path, chart: &ChartRef) -> String {
    match chart {
        ChartRef::Local(path) => relative(dir, path).display().to_string(),
        ChartRef::Git { repository, path, revision } if repository.scheme() == "file" => {
            let folder = percent_encoding::percent_decode_str(repository.path()).decode_utf8_lossy();
            format!("git+{}#{path}@{revision}", relative(dir, Path::new(&*folder)).display())
        }
        remote => remote.to_string(),
    }
}

/// The way from the canonical folder `dir` to `path`.
fn relative(dir: &Path, path: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let shared = dir.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = dir.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    if relative.as_os_str().is_empty() { ".".into() } else { relative }
}
