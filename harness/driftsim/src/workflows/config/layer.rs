//! One file of settings, or its overrides for one chart.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    config::{ConfigFile, NoteStep},
    plan::{check_namespace, check_release_name},
    scenario::ClusterKind,
    values, yaml,
};
use driftsim_host::sources::{Range, is_tracked_place};
use serde_json::json;

/// The checked keys of one file, or of its overrides for one chart. Paths in them start from the current folder.
#[derive(Clone, Debug)]
pub struct ConfigLayer {
    /// All keys but `charts`.
    pub keys: ConfigFile,
    /// The node that holds the keys.
    pub place: ConfigPlace,
    /// The entries under `charts`, which all copies of the layer share.
    charts: Arc<ChartEntries>,
}

/// The entries under `charts` in one file.
#[derive(Debug)]
struct ChartEntries {
    by_key: BTreeMap<String, ConfigFile>,
    /// The keys that are paths, by the canonical folder that they lead to.
    keys_by_folder: BTreeMap<PathBuf, Vec<String>>,
}

/// A node of a settings file, for errors to point at. It is shown as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigPlace {
    file: PathBuf,
    text: Arc<str>,
    /// The way to the node: keys and indexes, split by dots.
    path: String,
    confinement: Option<Arc<PathConfinement>>,
}

/// Keeps a file that a pull request has edited from naming this machine's other files.
#[derive(Debug, PartialEq)]
pub(super) struct PathConfinement {
    /// The repository's top folder, as a canonical path.
    pub root: PathBuf,
    /// The file's text on the target branch. A path that stands there is the maintainers' own.
    pub trusted: String,
}

impl ConfigLayer {
    /// The layer of `keys`, which have been checked.
    pub fn new(mut keys: ConfigFile, place: ConfigPlace) -> Self {
        let by_key = std::mem::take(&mut keys.charts);
        let mut keys_by_folder: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for key in by_key.keys() {
            if let Ok(folder) = place.dir().join(key).canonicalize() {
                keys_by_folder.entry(folder).or_default().push(key.clone());
            }
        }
        Self { keys, place, charts: ChartEntries { by_key, keys_by_folder }.into() }
    }

    /// Reads and checks `text`, which is the content of `file`.
    pub fn parse(file: &Path, text: String) -> Result<Self, InputError> {
        Self::amended(ConfigPlace::new(file, &text), |_| ())
    }

    /// Reads only the `allow` entries of `text`, and so opens no file that the text names.
    pub(super) fn only_allow(file: &Path, text: String) -> Result<Self, InputError> {
        Self::amended(ConfigPlace::new(file, &text), |keys| {
            *keys = ConfigFile { allow: std::mem::take(&mut keys.allow), ..ConfigFile::default() }
        })
    }

    /// Reads the keys at `place` and lets `amend` change them as they are written, before any is checked.
    pub(super) fn amended(place: ConfigPlace, amend: impl FnOnce(&mut ConfigFile)) -> Result<Self, InputError> {
        let mut keys = place.read()?;
        amend(&mut keys);
        check(&mut keys, &place)?;
        Ok(Self::new(keys, place))
    }

    /// The keys under `charts`.
    pub fn chart_keys(&self) -> impl Iterator<Item = &String> {
        self.charts.by_key.keys()
    }

    /// The keys under `charts` that mean the chart of this name, in this folder.
    pub fn keys_for(&self, name: &str, dir: Option<&Path>) -> BTreeSet<&String> {
        let ChartEntries { by_key, keys_by_folder } = &*self.charts;
        let dir = dir.and_then(|dir| dir.canonicalize().ok());
        let folder_name = dir.as_ref().and_then(|dir| dir.file_name()?.to_str());
        let names = [name].into_iter().chain(folder_name).filter_map(|name| Some(by_key.get_key_value(name)?.0));
        let paths = dir.as_ref().and_then(|dir| keys_by_folder.get(dir)).into_iter().flatten();
        names.chain(paths).collect()
    }

    /// The entries under `charts` that mean the chart of this name, in this folder.
    pub fn overrides(&self, name: &str, dir: Option<&Path>) -> Vec<Self> {
        let entry =
            |key: &String| Self::new(self.charts.by_key[key].clone(), self.place.below(&format!("charts.{key}")));
        self.keys_for(name, dir).into_iter().map(entry).collect()
    }
}

impl ConfigPlace {
    /// The root node of a file with this text.
    pub fn new(file: &Path, text: &str) -> Self {
        Self { file: file.into(), text: text.into(), path: String::new(), confinement: None }
    }

    /// Makes [`Self::permit`] refuse paths that lead out of the repository.
    pub(super) fn confined(self, confinement: PathConfinement) -> Self {
        Self { confinement: Some(confinement.into()), ..self }
    }

    /// Refuses a path that a pull request has written, and that leads out of its repository.
    fn permit(&self, written: &Path) -> Result<(), InputError> {
        let Some(PathConfinement { root, trusted }) = self.confinement.as_deref() else { return Ok(()) };
        let leaves = self.dir().join(written).canonicalize().is_ok_and(|real| !is_tracked_place(root, &real));
        let is_trusted = || {
            trusted
                .split(|letter: char| letter.is_whitespace() || "[]{},'\"".contains(letter))
                .any(|word| Path::new(word) == written)
        };
        if leaves && !is_trusted() {
            let error = InputError::new(format!("{} leads out of the repository", written.display()));
            return Err(self.of(error.help("a pull request may name only the repository's own files")));
        }
        Ok(())
    }

    /// The node at the dotted `path` below this one.
    pub fn below(&self, path: &str) -> Self {
        Self { path: format!("{}.{path}", self.path).trim_start_matches('.').into(), ..self.clone() }
    }

    /// Gives `error` this position, unless it has one in another file.
    pub fn of(&self, error: InputError) -> InputError {
        match yaml::locate(&self.text, &self.path) {
            _ if error.has_position() => error,
            Some((line, column)) => error.nested().at(self.file.display(), line, column).quoting(&self.text),
            None => error.nested().in_file(self.file.display()),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The folder that the file's paths start from. A pipe is in no folder, so its paths start from the current one.
    pub(super) fn dir(&self) -> &Path {
        let is_file = self.file.is_file() && self.file != Path::new("/dev/stdin");
        self.file.parent().filter(|_| is_file).unwrap_or(Path::new(""))
    }

    /// Parses the file's keys without checking them.
    pub(super) fn read(&self) -> Result<ConfigFile, InputError> {
        let keys = yaml::parse(&self.file.display().to_string(), &self.text);
        let mut keys = keys.map_err(|error| error.quoting(&self.text))?.unwrap_or_default();
        self.restore_digits(&mut keys);
        Ok(keys)
    }

    /// Gives versions back the digits that they were written with, since YAML reads 1.30 as the number 1.3.
    fn restore_digits(&self, keys: &mut ConfigFile) {
        for (name, versions) in
            [("helm", &mut keys.helm), ("argocd", &mut keys.argocd), ("kubernetes", &mut keys.kubernetes)]
        {
            versions.restore_digits(&self.text, &self.below(name).path);
        }
        for (key, own) in &mut keys.charts {
            self.below(&format!("charts.{key}")).restore_digits(own);
        }
    }
}

impl fmt::Display for ConfigPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some((line, _)) = yaml::locate(&self.text, &self.path) {
            write!(f, ":{line}")?;
        }
        Ok(())
    }
}

/// Makes the paths start from the current folder, and refuses what cannot work.
fn check(keys: &mut ConfigFile, place: &ConfigPlace) -> Result<(), InputError> {
    let refuse = |at: &str, message: &str| Err(place.below(at).of(InputError::new(message)));
    if keys.cluster.contains(&ClusterKind::Existing) {
        return refuse("cluster", "a file cannot choose an existing cluster; pass --cluster existing");
    }
    if let Some(release) = &keys.release {
        check_release_name(release).map_err(|error| place.below("release").of(error))?;
    }
    if let Some(namespace) = &keys.namespace {
        check_namespace(namespace).map_err(|error| place.below("namespace").of(error))?;
    }
    let leaves = |path: &&String| driftsim_host::sources::below(Path::new(""), Path::new(path)).is_none();
    if let Some(path) = keys.bootstraps.keys().find(leaves) {
        return refuse("bootstraps", &format!("{path} leads out of the repository"));
    }
    if let Some(range) = &keys.versions {
        check_range(range, &place.below("versions"))?;
    }
    if let Some(file) = &mut keys.ct_config {
        anchor(file, &place.below("ctConfig"))?;
    }
    for file in &mut keys.values_files.0 {
        anchor(file, &place.below("valuesFiles"))?;
    }
    for file in &mut keys.old_values_files.0 {
        anchor(file, &place.below("oldValuesFiles"))?;
    }
    for file in keys.objects.iter_mut().flat_map(|files| &mut files.0) {
        anchor(file, &place.below("objects"))?;
    }
    for (key, expressions) in [("set", &keys.set), ("oldSet", &keys.old_set)] {
        for expression in expressions.iter() {
            values::set(&mut json!({}), expression, false).map_err(|error| place.below(key).of(error))?;
        }
    }
    keys.upgrade_flags().check().map_err(|(key, error)| place.below(&key).of(error))?;
    for (index, entry) in keys.prerequisites.iter_mut().flatten().enumerate() {
        let place = place.below(&format!("prerequisites.{index}"));
        match (&mut entry.chart, &mut entry.objects) {
            (Some(chart), None) => {
                place
                    .below("chart")
                    .permit(Path::new(chart.trim_start_matches("git+").trim_start_matches("file://")))?;
                let parsed = ChartRef::parse(chart, place.dir(), None);
                *chart = parsed.map_err(|error| place.below("chart").of(error))?.expose();
            }
            (None, Some(file)) => anchor(file, &place.below("objects"))?,
            _ => return Err(place.of(InputError::new("a prerequisite has either `chart` or `objects`"))),
        }
        entry.values_files.0.iter_mut().try_for_each(|file| anchor(file, &place.below("valuesFiles")))?;
    }
    for (index, entry) in keys.allow.iter().enumerate() {
        if entry.reason.trim().is_empty() {
            return refuse(&format!("allow.{index}.reason"), "the reason is empty");
        }
        if let Some(range) = &entry.from {
            check_range(range, &place.below(&format!("allow.{index}.from")))?;
        }
    }
    for (index, notes) in keys.upgrades.iter_mut().enumerate() {
        let place = place.below(&format!("upgrades.{index}"));
        check_range(&notes.from, &place.below("from"))?;
        if notes.steps.is_empty() && notes.after.is_empty() {
            return Err(place.of(InputError::new("these notes ask for nothing").help("add `steps`")));
        }
        for (list, steps) in [("steps", &mut notes.steps), ("after", &mut notes.after)] {
            for (index, step) in steps.iter_mut().enumerate() {
                check_step(step, list == "after", &place.below(&format!("{list}.{index}")))?;
            }
        }
    }
    for (key, own) in &mut keys.charts {
        if !own.charts.is_empty() || own.all.is_some() || own.since.is_some() || own.ct_config.is_some() {
            return refuse(
                &format!("charts.{key}"),
                "`charts`, `all`, `since` and `ctConfig` cannot be set for one chart",
            );
        }
        check(own, &place.below(&format!("charts.{key}")))?;
    }
    Ok(())
}

/// Refuses a step of the upgrade notes that cannot work. `is_after` says that the step is listed under `after`.
fn check_step(step: &mut NoteStep, is_after: bool, place: &ConfigPlace) -> Result<(), InputError> {
    let refuse = |message: &str, help: &str| Err(place.of(InputError::new(message).help(help)));
    match step {
        _ if is_after && step.changes_values() => {
            refuse("values cannot change after the upgrade", "move this to `steps`")
        }
        NoteStep::Configure(_) if is_after => {
            refuse("settings cannot change after the upgrade", "move this to `steps`")
        }
        NoteStep::Apply(step) if step.file.is_none() && step.objects.is_empty() => {
            refuse("there is no object to apply", "give `file` or `objects`")
        }
        NoteStep::Apply(step) => step.file.iter_mut().try_for_each(|file| anchor(file, place)),
        NoteStep::Patch(step) if step.merge.is_some() == step.json.is_some() => {
            refuse("the step does not say exactly what to change", "give one of `merge` and `json`")
        }
        _ => step.edit(&mut json!({})).map_err(|error| place.of(error)),
    }
}

/// Refuses text that is no range of versions.
fn check_range(range: &str, place: &ConfigPlace) -> Result<(), InputError> {
    let refuse = |help| place.of(InputError::new(format!("`{range}` is no range of versions")).help(help));
    range.parse::<Range>().map(drop).map_err(refuse)
}

/// Makes the path of a file that the settings name start from the current folder, and checks that the file can be read.
fn anchor(file: &mut PathBuf, place: &ConfigPlace) -> Result<(), InputError> {
    place.permit(file)?;
    *file = place.dir().join(&file);
    yaml::read_text(file).map(drop).map_err(|error| place.of(error))
}
