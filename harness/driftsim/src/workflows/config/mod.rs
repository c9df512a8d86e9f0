//! driftsim.yaml: the settings of a repository's charts, and of each one.

mod change;
mod layer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use driftsim_core::{
    InputError,
    config::{AllowFrom, ConfigFile, Deny, Prerequisite, UpgradeNotes},
    plan::Selection,
    yaml,
};
use driftsim_host::sources::{Range, SourceMirror, Sources};
pub use layer::{ConfigLayer, ConfigPlace};
use semver::Version;

const NAMES: [&str; 4] = ["driftsim.yaml", "driftsim.yml", ".driftsim.yaml", ".driftsim.yml"];

/// Files and their overrides, from the most general to the nearest. A nearer key replaces the others, but values,
/// `mirrors`, `variables`, `allow` and `upgrades` add up.
#[derive(Clone, Debug, Default)]
pub struct Config(Vec<ConfigLayer>);

impl Config {
    /// The file `given`. Without one, those at the repository's root, in the folder above `chart`, and in `chart`.
    pub fn find(given: Option<&Path>, chart: Option<&Path>) -> Result<Self, InputError> {
        match (given, chart.and_then(|chart| chart.canonicalize().ok())) {
            (Some(file), _) => Self::read(&[file.into()]),
            (None, Some(chart)) => {
                Self::read(&files_around(chart.ancestors().find(|folder| folder.join(".git").exists()), &chart))
            }
            (None, None) => Ok(Self::default()),
        }
    }

    /// The same for a chart in a checkout.
    pub fn within(root: &Path, chart: &Path) -> Result<Self, InputError> {
        Self::read(&files_around(Some(root), chart))
    }

    fn read(files: &[PathBuf]) -> Result<Self, InputError> {
        files.iter().map(|file| ConfigLayer::parse(file, yaml::read_text(file)?)).collect::<Result<_, _>>().map(Self)
    }

    /// With the overrides for one chart, each right above its file.
    pub fn for_chart(&self, name: &str, dir: Option<&Path>) -> Self {
        let with_overrides = |layer: &ConfigLayer| std::iter::once(layer.clone()).chain(layer.overrides(name, dir));
        Self(self.0.iter().flat_map(with_overrides).collect())
    }

    pub fn over(mut self, lowest: Option<ConfigLayer>) -> Self {
        self.0.splice(..0, lowest);
        self
    }

    /// The same, but with the upgrade notes of `other`.
    pub fn with_notes_of(&self, other: &Self) -> Self {
        let mut own = self.0.clone();
        let mut other = other.0.clone();
        own.iter_mut().for_each(|layer| layer.keys.upgrades.clear());
        for ConfigLayer { keys, .. } in &mut other {
            *keys = ConfigFile { upgrades: std::mem::take(&mut keys.upgrades), ..ConfigFile::default() };
        }
        Self([own, other].concat())
    }

    /// Makes its mirrors count, after those of the command line.
    pub fn with_mirrors_in(self, sources: &Sources) -> Result<Self, InputError> {
        let mut mirrors = Vec::new();
        for ConfigLayer { keys, place } in &self.0 {
            for (from, to) in &keys.mirrors {
                mirrors
                    .push(SourceMirror::new(from, to, place.dir()).map_err(|error| place.below("mirrors").of(error))?);
            }
        }
        sources.add_mirrors(&mirrors);
        Ok(self)
    }

    pub fn layers(&self) -> &[ConfigLayer] {
        &self.0
    }

    /// The nearest setting of a key.
    pub fn get<T: Clone>(&self, key: impl Fn(&ConfigFile) -> &Option<T>) -> Option<T> {
        self.0.iter().rev().find_map(|layer| key(&layer.keys).clone())
    }

    /// The nearest list that is not empty, unless the flags have `given` one.
    pub fn list<T: Clone>(&self, given: &[T], key: impl Fn(&ConfigFile) -> &[T]) -> Vec<T> {
        let mut lists = std::iter::once(given).chain(self.0.iter().rev().map(|layer| key(&layer.keys)));
        lists.find(|list| !list.is_empty()).unwrap_or_default().to_vec()
    }

    pub fn prerequisites(&self) -> Vec<(&Prerequisite, ConfigPlace)> {
        let nearest = self.0.iter().rfind(|layer| layer.keys.prerequisites.is_some());
        placed(nearest, "prerequisites", |keys| keys.prerequisites.as_deref().unwrap_or_default())
    }

    pub fn allow(&self) -> Vec<(&AllowFrom, ConfigPlace)> {
        placed(&self.0, "allow", |keys| &keys.allow)
    }

    pub fn upgrades(&self) -> Vec<(&UpgradeNotes, ConfigPlace)> {
        placed(&self.0, "upgrades", |keys| &keys.upgrades)
    }

    /// Those that the flags have `given` win.
    pub fn variables(&self, given: &[(String, String)]) -> BTreeMap<String, String> {
        self.0.iter().flat_map(|layer| layer.keys.variables.clone()).chain(given.iter().cloned()).collect()
    }

    /// What the command line has `chosen` wins over the files.
    pub fn selection(&self, chosen: &Selection) -> Selection {
        Selection {
            engines: self.list(&chosen.engines, |keys| &keys.engine),
            helm: self.list(&chosen.helm, |keys| &keys.helm),
            argocd: self.list(&chosen.argocd, |keys| &keys.argocd),
            kubernetes: self.list(&chosen.kubernetes, |keys| &keys.kubernetes),
            clusters: self.list(&chosen.clusters, |keys| &keys.cluster),
            controllers: chosen.controllers.or(self.get(|keys| &keys.controllers)),
            deny_warnings: chosen.deny_warnings || self.get(|keys| &keys.deny) == Some(Deny::Warnings),
        }
    }

    /// For a command that moves no platform. The files serve all commands, so their ranges count as their ends.
    pub fn selection_at_rest(&self, chosen: &Selection) -> Selection {
        if chosen.has_range() { self.selection(chosen) } else { self.selection(chosen).after_moves() }
    }

    /// For a command whose manifests say which engine they are for.
    pub fn selection_but_engines(&self, chosen: &Selection) -> Selection {
        Selection { engines: chosen.engines.clone(), ..self.selection(chosen) }
    }
}

/// For a range of a file that has been read, and so is valid.
pub fn holds(range: &str, version: &Version) -> bool {
    range.parse::<Range>().is_ok_and(|range| range.holds(version))
}

/// The path from the current folder, if it is below that.
pub fn shown(path: &Path) -> PathBuf {
    let below = std::env::current_dir().ok().and_then(|here| Some(path.strip_prefix(here).ok()?.to_owned()));
    below.map_or(path.into(), |below| if below.as_os_str().is_empty() { ".".into() } else { below })
}

fn files_around(root: Option<&Path>, chart: &Path) -> Vec<PathBuf> {
    folders_around(root, chart).into_iter().filter_map(file_in).collect()
}

fn folders_around<'a>(root: Option<&'a Path>, chart: &'a Path) -> Vec<&'a Path> {
    // Above a repository's root, a file is somebody else's.
    let above = chart.parent().filter(|_| root != Some(chart));
    let mut folders: Vec<&Path> = root.into_iter().chain(above).chain([chart]).collect();
    folders.dedup();
    folders
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    NAMES.map(|name| shown(&folder.join(name))).into_iter().find(|file| file.is_file())
}

fn placed<'a, T>(
    layers: impl IntoIterator<Item = &'a ConfigLayer>,
    name: &str,
    key: impl Fn(&'a ConfigFile) -> &'a [T],
) -> Vec<(&'a T, ConfigPlace)> {
    let entries = |layer: &'a ConfigLayer| {
        let all = key(&layer.keys).iter().enumerate();
        all.map(move |(index, entry)| (entry, layer.place.below(&format!("{name}.{index}"))))
    };
    layers.into_iter().flat_map(entries).collect()
}
