//! The files of a repository that building one of its folders may read.
//!
//! They tell whether a change reaches the folder. They also keep a stranger's kustomization from reading this machine's
//! files, which neither `kustomize` nor `flux build` prevents by itself.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_core::{
    object::{items, text},
    yaml,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{manifests::KUSTOMIZATIONS, paths::below, tree::Tree};

/// The keys of a kustomization whose text is content, or a place in an object. Any other text in one may be a path.
const NO_PATHS: [&str; 16] = [
    "annotations",
    "commonAnnotations",
    "commonLabels",
    "fieldPath",
    "fieldPaths",
    "fieldSpecs",
    "fields",
    "images",
    "labels",
    "literals",
    "metadata",
    "options",
    "patch",
    "target",
    "value",
    "valuesInline",
];
/// The keys of a kustomization whose entries configure Kustomize's plugins, which may read further files.
const PLUGINS: [&str; 3] = ["generators", "transformers", "validators"];
/// The keys of a kustomization whose entries may be folders of other repositories.
const BASES: [&str; 3] = ["bases", "components", "resources"];

/// The files of a tree that a build may read, gathered by following kustomizations and charts.
#[derive(Clone, Debug)]
pub struct Inputs {
    tree: Arc<Tree>,
    files: BTreeSet<PathBuf>,
    /// The folders that have been looked at, each with whether it held the settings of plugins.
    seen: BTreeSet<(PathBuf, bool)>,
    /// At most how many YAML documents the files hold.
    documents: usize,
    /// The search goes on past whatever keeps the folder from being built.
    is_lenient: bool,
    /// A kustomization names something that the tree lacks, which its build may fetch.
    may_fetch: bool,
}

/// Why a folder will not be built.
type BuildRefusal = String;

impl Inputs {
    pub fn new(tree: &Arc<Tree>) -> Self {
        Self {
            tree: tree.clone(),
            files: BTreeSet::new(),
            seen: BTreeSet::new(),
            documents: 0,
            is_lenient: false,
            may_fetch: false,
        }
    }

    /// The files that a file or folder leads to, as far as that can be told, even if it is not safe to build.
    pub fn despite_refusals(tree: &Arc<Tree>, path: &Path) -> Self {
        let mut inputs = Self { is_lenient: true, ..Self::new(tree) };
        let _ = inputs.add(path, ".");
        inputs
    }

    /// Adds a file, or a folder with all that it leads to. One that does not exist is left to the program that builds.
    pub fn add(&mut self, from: &Path, path: &str) -> Result<(), BuildRefusal> {
        let added = self.resolve(from, path).and_then(|path| path.map_or(Ok(()), |path| self.visit(&path, false)));
        if self.is_lenient { Ok(()) } else { added }
    }

    /// Adds what settings in the form of a kustomization name, from the folder `from`.
    pub fn add_settings(&mut self, from: &Path, settings: &Value) -> Result<(), BuildRefusal> {
        self.settings(from, "", settings)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    pub fn has(&self, file: &Path) -> bool {
        self.files.contains(file)
    }

    /// Whether one of the inputs is `file` of `repository`, in its place or where an artifact has moved it to.
    pub fn has_copy_of(&self, repository: &Tree, file: &Path) -> bool {
        let is_moved = |id| {
            self.files.iter().any(|own| self.tree.files.get(own) == Some(id) && !repository.files.contains_key(own))
        };
        self.has(file) || (self.tree.commit != repository.commit && repository.files.get(file).is_some_and(is_moved))
    }

    /// Whether the files are all that a build reads, so that equal digests mean equal builds at any time.
    pub fn is_complete(&self) -> bool {
        !self.may_fetch
    }

    /// Whether `repository` has each of the files, with the same content.
    pub fn is_part_of(&self, repository: &Tree) -> bool {
        self.files.iter().all(|file| self.tree.files.get(file) == repository.files.get(file))
    }

    /// Whether `file` is in the folder of a chart among the inputs.
    pub fn has_chart_around(&self, file: &Path) -> bool {
        file.ancestors().any(|folder| self.has(&folder.join("Chart.yaml")))
    }

    /// A digest that is equal for equal files.
    pub fn digest(&self) -> String {
        let line = |path: &PathBuf| format!("{path:?} {:?}\n", self.tree.files.get(path));
        hex::encode(Sha256::digest(self.files.iter().map(line).collect::<String>()))
    }

    /// Whether both have equal files. That is much quicker to tell than their digests.
    pub fn equals(&self, other: &Self) -> bool {
        self.files == other.files
            && self.files.iter().all(|path| self.tree.files.get(path) == other.tree.files.get(path))
    }

    /// The text of each file that is not binary.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.files.iter().filter_map(|path| self.tree.text(path))
    }

    /// The path in the tree that `path` leads to from the folder `from`, through any links. `None` if nothing is there.
    fn resolve(&mut self, from: &Path, path: &str) -> Result<Option<PathBuf>, BuildRefusal> {
        let outside =
            || format!("{path}, named in {}, leads out of the repository", Path::new(".").join(from).display());
        let inside = below(from, Path::new(path)).ok_or_else(outside)?;
        let Ok(real) =
            self.tree.dir.join(from).join(path).canonicalize().or_else(|_| self.tree.dir.join(&inside).canonicalize())
        else {
            return Ok(None);
        };
        // A link may come to point elsewhere.
        self.files.extend(inside.ancestors().filter(|part| self.tree.files.contains_key(*part)).map(Into::into));
        Ok(Some(real.strip_prefix(&self.tree.dir).map_err(|_| outside())?.into()))
    }

    /// Adds a file, or all that a folder leads to. With `of_plugins`, the files hold the settings of plugins.
    fn visit(&mut self, path: &Path, of_plugins: bool) -> Result<(), BuildRefusal> {
        if !self.seen.insert((path.into(), of_plugins)) {
            return Ok(());
        }
        let tree = self.tree.clone();
        let dir = path.parent().unwrap_or(path);
        if tree.dir.join(path).is_file() {
            self.files.insert(path.into());
            self.documents += if self.is_lenient { 0 } else { tree.documents_in(path)? };
            if self.documents > yaml::MAX_DOCUMENTS {
                return Err(format!(
                    "with {}, its files hold more than the limit of {} documents",
                    path.display(),
                    yaml::MAX_DOCUMENTS
                ));
            }
            return if of_plugins {
                self.read(path)?.iter().try_for_each(|settings| self.plugin(dir, settings))
            } else {
                Ok(())
            };
        }
        let is_chart = tree.dir.join(path).join("Chart.yaml").is_file();
        let kustomizations =
            KUSTOMIZATIONS.map(|name| path.join(name)).into_iter().filter(|file| tree.dir.join(file).is_file());
        let kustomizations: Vec<PathBuf> = kustomizations.collect();
        for file in &kustomizations {
            self.add(Path::new(""), &file.to_string_lossy())?;
            self.read(file)?.iter().try_for_each(|document| self.kustomization(path, document, of_plugins))?;
        }
        if !kustomizations.is_empty() && !is_chart {
            // Argo CD reads these beside a kustomization.
            let overrides = tree.files_under(path).filter(|file| file.parent() == Some(path));
            self.files.extend(overrides.filter(|file| file.to_string_lossy().contains(".argocd-source")).cloned());
            return Ok(());
        }
        for file in
            ["Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"].into_iter().filter(|_| is_chart)
        {
            let documents = self.read(&path.join(file)).unwrap_or_default();
            let dependencies = documents.iter().flat_map(|document| items(&document["dependencies"]));
            let mut folders =
                dependencies.filter_map(|dependency| text(&dependency["repository"]).strip_prefix("file://"));
            folders.try_for_each(|folder| self.add(path, folder))?;
        }
        let names: BTreeSet<_> =
            tree.files_under(path).filter_map(|file| file.strip_prefix(path).ok()?.iter().next()).collect();
        names.into_iter().try_for_each(|name| self.add(path, &name.to_string_lossy()))
    }

    fn read(&self, file: &Path) -> Result<Vec<Value>, BuildRefusal> {
        let name = file.display().to_string();
        let bytes = fs::read(self.tree.dir.join(file)).map_err(|error| format!("cannot read {name}: {error}"))?;
        let documents = yaml::decode(&name, &bytes).and_then(|text| yaml::documents(&name, &text));
        Ok(documents.map_err(|error| error.to_string())?.into_iter().map(|document| document.value).collect())
    }

    /// Adds what one kustomization in `dir` names.
    fn kustomization(&mut self, dir: &Path, file: &Value, of_plugins: bool) -> Result<(), BuildRefusal> {
        let plugins = self.plugins_and_charts(dir, file, of_plugins);
        plugins.and(self.settings(dir, "", file))
    }

    /// Adds what a kustomization's plugins read, and the folder of the charts that it inflates.
    fn plugins_and_charts(&mut self, dir: &Path, file: &Value, of_plugins: bool) -> Result<(), BuildRefusal> {
        for (key, value) in file.as_object().into_iter().flatten() {
            let key = key.to_lowercase();
            if PLUGINS.contains(&&*key) || (of_plugins && key == "resources") {
                items(value).iter().try_for_each(|entry| self.plugins(dir, text(entry)))?;
            } else if of_plugins && !["apiversion", "kind"].contains(&&*key) {
                return Err(format!(
                    "{} builds the settings of Kustomize's plugins, which could read any file",
                    dir.display()
                ));
            } else if key.starts_with("helmchart") {
                self.add(dir, "charts")?;
            }
        }
        Ok(())
    }

    /// Adds what one entry of a list of plugins reads. The entry is a path, or the settings themselves.
    fn plugins(&mut self, dir: &Path, entry: &str) -> Result<(), BuildRefusal> {
        match (self.resolve(dir, entry).ok().flatten(), yaml::documents("", entry)) {
            (Some(path), _) => {
                // Their paths start from the kustomization that uses them.
                let before = self.files.clone();
                self.visit(&path, true)?;
                let added: Vec<PathBuf> = self.files.difference(&before).cloned().chain([path]).collect();
                let documents = added.iter().flat_map(|file| self.read(file).unwrap_or_default());
                let documents: Vec<Value> = documents.filter(|document| document["apiVersion"] == "builtin").collect();
                documents.iter().try_for_each(|document| self.settings(dir, "", document))
            }
            (None, Ok(inline)) if inline.iter().all(|document| document.value.is_object()) => {
                inline.iter().try_for_each(|document| self.plugin(dir, &document.value))
            }
            _ => Err(format!("{} takes the settings of a Kustomize plugin from outside the repository", dir.display())),
        }
    }

    /// Adds what one of Kustomize's built-in plugins reads, and refuses any other plugin.
    fn plugin(&mut self, dir: &Path, settings: &Value) -> Result<(), BuildRefusal> {
        match text(&settings["apiVersion"]) {
            "builtin" => self.settings(dir, "", settings),
            _ => Err(format!("it uses the Kustomize plugin {}, and driftsim runs no plugin", text(&settings["kind"]))),
        }
    }

    /// Adds every file that a text below `value` may name. `key` is the key that `value` stands under.
    fn settings(&mut self, dir: &Path, key: &str, value: &Value) -> Result<(), BuildRefusal> {
        match value {
            _ if NO_PATHS.contains(&key) => Ok(()),
            _ if key.eq_ignore_ascii_case("configHome") => {
                Err("it sets Helm's `configHome`, from which Helm would run plugins".into())
            }
            Value::Object(map) => map.iter().try_for_each(|(key, item)| self.settings(dir, key, item)),
            Value::Array(list) => list.iter().try_for_each(|item| self.settings(dir, key, item)),
            Value::String(word) if word.to_lowercase().contains("file://") && !word.contains('\n') => {
                Err(format!("{word} leads out of the repository"))
            }
            Value::String(word) if word.is_empty() || word.contains('\n') => Ok(()),
            Value::String(word) => {
                let is_base = BASES.iter().any(|own| key.eq_ignore_ascii_case(own));
                self.may_fetch |= word.contains("://") || (is_base && !self.tree.dir.join(dir).join(word).exists());
                // A generator's entry may be `KEY=PATH`.
                let of_entry = word.split_once('=').map(|(_, path)| path);
                of_entry.into_iter().chain([&**word]).try_for_each(|path| self.add(dir, path))
            }
            _ => Ok(()),
        }
    }
}
