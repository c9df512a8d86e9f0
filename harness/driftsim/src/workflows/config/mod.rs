//! driftsim.yaml: the settings of a repository's charts, and of each one.

mod change;
mod layer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use change::GatedSettings;
use driftsim_core::{
    InputError,
    config::{AllowFrom, ConfigFile, Deny, Prerequisite, UpgradeNotes},
    plan::Selection,
    scenario::ByHand,
    yaml,
};
use driftsim_host::sources::{Range, SourceMirror, Sources, below};
pub use layer::{ConfigLayer, ConfigPlace};
use semver::Version;
use wildmatch::WildMatch;

/// The names that a settings file may have. The first that exists in a folder counts.
const NAMES: [&str; 4] = ["driftsim.yaml", "driftsim.yml", ".driftsim.yaml", ".driftsim.yml"];

/// Files and their overrides, from the most general to the nearest. A nearer key replaces the others, but values,
/// `mirrors`, `registries`, `variables`, `bootstraps`, `undeployed`, `allow` and `upgrades` add up.
#[derive(Clone, Debug, Default)]
pub struct Config(Vec<ConfigLayer>);

impl Config {
    /// Reads the file `given`. Without one, reads the files at the repository's root, in the folder above `chart`, and
    /// in `chart`.
    pub fn find(given: Option<&Path>, chart: Option<&Path>) -> Result<Self, InputError> {
        match (given, chart.and_then(|chart| chart.canonicalize().ok())) {
            (Some(file), _) => Self::read(&[file.into()]),
            (None, Some(chart)) => {
                Self::read(&files_around(chart.ancestors().find(|folder| folder.join(".git").exists()), &chart))
            }
            (None, None) => Ok(Self::default()),
        }
    }

    /// Reads the files around a chart in the checkout at `root`.
    pub fn within(root: &Path, chart: &Path) -> Result<Self, InputError> {
        Self::read(&files_around(Some(root), chart))
    }

    /// Reads and checks `files`, which are in order from the most general to the nearest.
    fn read(files: &[PathBuf]) -> Result<Self, InputError> {
        files.iter().map(|file| ConfigLayer::parse(file, yaml::read_text(file)?)).collect::<Result<_, _>>().map(Self)
    }

    /// These settings with the overrides for one chart, each right above the file that holds it.
    pub fn for_chart(&self, name: &str, dir: Option<&Path>) -> Self {
        let with_overrides = |layer: &ConfigLayer| std::iter::once(layer.clone()).chain(layer.overrides(name, dir));
        Self(self.0.iter().flat_map(with_overrides).collect())
    }

    /// Puts `lowest` under all other layers, so that any of them wins over it.
    pub fn over(mut self, lowest: Option<ConfigLayer>) -> Self {
        self.0.splice(..0, lowest);
        self
    }

    /// These settings, but with the upgrade notes of `other`.
    pub fn with_notes_of(&self, other: &Self) -> Self {
        let mut own = self.0.clone();
        let mut other = other.0.clone();
        own.iter_mut().for_each(|layer| layer.keys.upgrades.clear());
        for ConfigLayer { keys, .. } in &mut other {
            *keys = ConfigFile { upgrades: std::mem::take(&mut keys.upgrades), ..ConfigFile::default() };
        }
        Self([own, other].concat())
    }

    /// Adds the files' registries and mirrors to `sources`. Those mirrors come after the command line's.
    pub fn with_mirrors_in(self, sources: &Sources) -> Result<Self, InputError> {
        let mut mirrors = Vec::new();
        for ConfigLayer { keys, place, .. } in &self.0 {
            sources.add_registries(&keys.registries);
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

    /// The nearest list of prerequisites, each with its place.
    pub fn prerequisites(&self) -> Vec<(&Prerequisite, ConfigPlace)> {
        let nearest = self.0.iter().rfind(|layer| layer.keys.prerequisites.is_some());
        placed(nearest, "prerequisites", |keys| keys.prerequisites.as_deref().unwrap_or_default())
    }

    /// The `allow` entries of all layers, each with its place.
    pub fn allow(&self) -> Vec<(&AllowFrom, ConfigPlace)> {
        placed(&self.0, "allow", |keys| &keys.allow)
    }

    /// The upgrade notes of all layers, each with its place.
    pub fn upgrades(&self) -> Vec<(&UpgradeNotes, ConfigPlace)> {
        placed(&self.0, "upgrades", |keys| &keys.upgrades)
    }

    /// The variables of all layers. A variable that the flags have `given` wins.
    pub fn variables(&self, given: &[(String, String)]) -> BTreeMap<String, String> {
        self.0.iter().flat_map(|layer| layer.keys.variables.clone()).chain(given.iter().cloned()).collect()
    }

    /// The bootstraps of all layers, by their paths from the repository's top folder.
    pub fn bootstraps(&self) -> BTreeMap<PathBuf, ByHand> {
        let entries = self.0.iter().flat_map(|layer| &layer.keys.bootstraps);
        let entry = |(path, by_hand): (&String, &Option<ByHand>)| {
            Some((below(Path::new(""), Path::new(path))?, by_hand.clone().unwrap_or_default()))
        };
        entries.filter_map(entry).collect()
    }

    /// Whether `undeployed` names this file of the repository, or a folder above it.
    pub fn is_undeployed(&self, file: &Path) -> bool {
        let names_it = |pattern: &String| {
            let pattern = WildMatch::new(pattern.trim_start_matches("./").trim_end_matches('/'));
            file.ancestors().any(|path| pattern.matches(&path.to_string_lossy()))
        };
        self.0.iter().flat_map(|layer| &layer.keys.undeployed).any(names_it)
    }

    /// The matrix to run. What the command line has `chosen` wins over the files.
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

    /// The matrix for a command that moves no platform. The files serve all commands, so a range in them counts as its
    /// last version.
    pub fn selection_at_rest(&self, chosen: &Selection) -> Selection {
        if chosen.has_range() { self.selection(chosen) } else { self.selection(chosen).after_moves() }
    }

    /// The matrix without the files' engines, for a command whose manifests say which engine they are for.
    pub fn selection_but_engines(&self, chosen: &Selection) -> Selection {
        Selection { engines: chosen.engines.clone(), ..self.selection(chosen) }
    }
}

/// Whether `version` is in `range`. The range comes from a file that has been checked, and so is valid.
pub fn holds(range: &str, version: &Version) -> bool {
    range.parse::<Range>().is_ok_and(|range| range.holds(version))
}

/// The path as messages show it: relative to the current folder, if it is below that.
pub fn shown(path: &Path) -> PathBuf {
    let below = std::env::current_dir().ok().and_then(|here| Some(path.strip_prefix(here).ok()?.to_owned()));
    below.map_or(path.into(), |below| if below.as_os_str().is_empty() { ".".into() } else { below })
}

/// The settings files that bear on a chart, from the most general to the nearest.
fn files_around(root: Option<&Path>, chart: &Path) -> Vec<PathBuf> {
    folders_around(root, chart).into_iter().filter_map(file_in).collect()
}

/// The repository's root, the folder above the chart and the chart's own, each once.
fn folders_around<'a>(root: Option<&'a Path>, chart: &'a Path) -> Vec<&'a Path> {
    // Above a repository's root, a file is somebody else's.
    let above = chart.parent().filter(|_| root != Some(chart));
    let mut folders: Vec<&Path> = root.into_iter().chain(above).chain([chart]).collect();
    folders.dedup();
    folders
}

/// The settings file in `folder`, if it has one.
fn file_in(folder: &Path) -> Option<PathBuf> {
    NAMES.map(|name| shown(&folder.join(name))).into_iter().find(|file| file.is_file())
}

/// The entries of the list `name` in each of `layers`, each with its place.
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
