//! The released versions of a chart.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use driftsim_core::chart_ref::ChartRef;
use semver::Version;

use super::{
    Sources,
    metadata::{self, Metadata},
    tags::version_in,
};

/// How deep a repository is searched for a chart that has moved.
const DEPTH: usize = 4;

/// What tells a chart's git tags from others.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// The name in Chart.yaml, if it is known.
    pub chart: Option<String>,
    /// What the chart's tags start with, if the user says so.
    pub prefix: Option<String>,
}

/// A listed version. Only [`Sources::locate`] tells whether a git tag holds the chart.
#[derive(Clone, Debug)]
pub struct Released {
    pub version: Version,
    pub chart: ChartRef,
    /// The tag is from before the repository's present way of tagging, and may not be the chart's.
    doubtful: bool,
}

impl Released {
    pub fn new(version: Version, chart: ChartRef) -> Self {
        Self { version, chart, doubtful: false }
    }
}

impl Sources {
    /// The versions beside `source`, from the lowest up. A folder or an archive has none.
    pub fn released(&self, source: &ChartRef, naming: &Naming) -> Result<Vec<Released>> {
        let release = |version: Version, name: &str, doubtful: bool| {
            Some(Released { version, chart: source.at(name).ok()?, doubtful })
        };
        let published = |name: String| release(version_in(&name.replace('_', "+"))?, &name, false);
        let mut released: Vec<Released> = match source {
            ChartRef::Local(_) | ChartRef::Release { .. } => Vec::new(),
            ChartRef::Http { repository, chart, .. } => {
                self.versions(repository, chart)?.into_iter().filter_map(published).collect()
            }
            ChartRef::Oci { chart, .. } => {
                let (repository, name) = chart.split_last().context("the address names no chart")?;
                let tags = self.versions(&repository, name)?;
                // A tag cannot hold `+`, so Helm writes `_`. Signatures and moving tags are no versions.
                let versions = tags.into_iter().map(|tag| tag.replace('_', "+"));
                versions
                    .filter(|tag| Version::parse(tag.trim_start_matches('v')).is_ok())
                    .filter_map(published)
                    .collect()
            }
            ChartRef::Git { repository, path, .. } => {
                let all = self.tag_index(repository)?;
                let folder = Path::new(path).file_name().map(|name| name.to_string_lossy().into());
                let names: Vec<String> = naming.chart.iter().cloned().chain(folder).collect();
                let own = all.releases(&names, naming.prefix.as_deref());
                own.into_iter().filter_map(|tag| release(tag.version, tag.name, tag.doubtful)).collect()
            }
        };

        released.sort_by(|a, b| (&a.version, a.doubtful).cmp(&(&b.version, b.doubtful)));
        released.dedup_by(|a, b| a.version == b.version);
        // Tags of another form count only for the time before the present form.
        let first_sure = released.iter().find(|one| !one.doubtful).map(|one| one.version.clone());
        released.retain(|one| !one.doubtful || first_sure.as_ref().is_none_or(|first| one.version < *first));
        Ok(released)
    }

    /// The chart of a release, also where it has moved since. `None` for a git tag that is no release of it.
    pub fn locate(&self, released: &Released, naming: &Naming) -> Result<Option<ChartRef>> {
        let ChartRef::Git { repository, path, revision } = &released.chart else {
            return Ok(Some(released.chart.clone()));
        };
        let failure = || format!("cannot check out tag {revision}");
        let mut root = self.checkout_part(repository, revision, Path::new(path)).with_context(failure)?;
        let usual = root.join(path);
        let found = match &naming.chart {
            _ if usual.is_file() || usual.join(metadata::FILE).is_file() => Some(usual),
            Some(name) => {
                root = self.checkout(repository, revision).with_context(failure)?;
                search(&root, name, DEPTH)
            }
            None => None,
        };
        let confirmed = |dir: &Path| {
            Metadata::in_folder(dir).is_some_and(|own| version_in(&own.version) == Some(released.version.clone()))
        };
        Ok(found.filter(|dir| !released.doubtful || confirmed(dir)).map(|dir| {
            let below = dir.strip_prefix(&root).unwrap_or(&dir).to_string_lossy();
            let path = if below.is_empty() { ".".into() } else { below.into() };
            ChartRef::Git { repository: repository.clone(), path, revision: revision.clone() }
        }))
    }
}

/// The least deep chart called `name`. Other charts' subcharts are not looked at.
fn search(dir: &Path, name: &str, depth: usize) -> Option<std::path::PathBuf> {
    if let Some(chart) = Metadata::in_folder(dir) {
        return (chart.name == name).then(|| dir.into());
    }
    let depth = depth.checked_sub(1)?;
    let folders = fs::read_dir(dir).ok()?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders
        .filter_map(|entry| search(&entry.path(), name, depth))
        .min_by_key(|path| (path.iter().count(), path.clone()))
}
