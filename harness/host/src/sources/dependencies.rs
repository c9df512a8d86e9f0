//! Which dependencies a chart lacks, and where each comes from.
//!
//! `helm dependency build` would not do: it wants every repository added first, looks for `file://` paths from the
//! copy, and replaces what is vendored.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::Address};

use super::{
    Sibling, archive, credentials,
    files::FileSet,
    metadata::{self, ChartDependency, Metadata},
    range::excludes,
    user::UserEnvironment,
};

/// A dependency that a chart declares and its `charts/` folder lacks.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MissingDependency {
    pub name: String,
    /// The locked version, else the declared range.
    pub version: String,
    repository: String,
}

/// Where a missing dependency is taken from.
pub(super) enum DependencySource<'a> {
    Folder(&'a Path),
    /// An HTTP or OCI repository.
    Repository(Address),
}

/// The dependencies that a chart lacks. As for Helm, any subchart of the right name counts as present.
pub(super) fn missing(files: &FileSet) -> Result<BTreeSet<MissingDependency>, InputError> {
    let declared = metadata::declared(files)?;
    if declared.is_empty() {
        return Ok(BTreeSet::new());
    }
    let present = subcharts(files)?;
    let lacking = declared.into_iter().filter(|dependency| !present.values().any(|name| *name == dependency.name));
    lacking.map(|dependency| locked(dependency, files)).collect()
}

/// The `siblings` that the chart in `dir` depends on. Its own copies of them are taken out of `files`, since those are stale.
pub(super) fn replaced(
    files: &mut FileSet,
    dir: &Path,
    siblings: &BTreeMap<String, Vec<Sibling>>,
) -> Result<BTreeSet<MissingDependency>, InputError> {
    let declared = if siblings.is_empty() { Vec::new() } else { metadata::declared(files)? };
    let mut replaced = BTreeSet::new();
    let namesakes = declared.iter().filter_map(|dependency| siblings.get(&dependency.name)).flatten();
    for sibling in namesakes.filter(|sibling| declared.iter().any(|dependency| sibling.is(dependency, dir))) {
        let copies: Vec<_> = subcharts(files)?.into_iter().filter(|(_, name)| *name == sibling.name).collect();
        files.retain(|path| !copies.iter().any(|(copy, _)| path.starts_with(copy)));
        let Sibling { name, version, dir, .. } = sibling.clone();
        replaced.insert(MissingDependency { name, version, repository: format!("file://{}", dir.display()) });
    }
    Ok(replaced)
}

/// The name of the chart in each archive and folder of `charts/`.
fn subcharts(files: &FileSet) -> Result<BTreeMap<PathBuf, String>, InputError> {
    let mut names = BTreeMap::new();
    for (path, bytes) in files.iter() {
        let metadata = match *path.to_string_lossy().split('/').collect::<Vec<_>>() {
            ["charts", first, ..] if first.starts_with(['_', '.']) => continue,
            ["charts", file] if file.ends_with(".tgz") => archive::read(bytes).and_then(|files| Metadata::of(&files)),
            ["charts", _, metadata::FILE] => Metadata::parse(bytes),
            _ => continue,
        };
        names.insert(
            path.iter().take(2).collect(),
            metadata.map_err(|error| InputError::new(format!("{}: {error}", path.display())))?.name,
        );
    }
    Ok(names)
}

/// A dependency with the version that the lock file gives it. A lock file that contradicts the chart is an error.
fn locked(dependency: ChartDependency, files: &FileSet) -> Result<MissingDependency, InputError> {
    let ChartDependency { name, version, repository } = dependency;
    let range = version.unwrap_or_else(|| "*".into());
    let lock = metadata::locked(files)?;
    // Aliases can lock one chart at several versions.
    let versions: Vec<String> =
        lock.into_iter().filter(|entry| entry.name == name).filter_map(|entry| entry.version).collect();
    let version = match (versions.iter().find(|version| !excludes(&range, version)), versions.first()) {
        (Some(fitting), _) => fitting.clone(),
        (None, None) => range,
        (None, Some(stale)) => {
            let error = InputError::new(format!("the lock file has {name} {stale}, but the chart asks for {range}"));
            return Err(error.help("run `helm dependency update`"));
        }
    };
    Ok(MissingDependency { name, version, repository: repository.unwrap_or_default() })
}

impl MissingDependency {
    /// Where the dependency is taken from. `named` are repositories beside those that the user's Helm knows.
    pub(super) fn source(
        &self,
        user: &UserEnvironment,
        named: &BTreeMap<String, String>,
    ) -> Result<DependencySource<'_>> {
        let refuse =
            |fault: &str| Err(InputError::new(fault).help("put the dependency in the chart's charts/ folder").into());
        let text = &self.repository;
        if text.is_empty() {
            return refuse("it is not in charts/ and names no repository");
        }
        if let Some(path) = text.strip_prefix("file://") {
            return Ok(DependencySource::Folder(Path::new(path)));
        }
        let address = match text.strip_prefix('@').or_else(|| text.strip_prefix("alias:")) {
            Some(name) if named.contains_key(name) => Address::parse(&named[name])?,
            Some(name) => credentials::named(user, name)?,
            None => Address::parse(text)?,
        };
        match address.scheme() {
            "oci" | "http" | "https" => Ok(DependencySource::Repository(address)),
            other => refuse(&format!("{other}:// needs a Helm plugin, and driftsim runs none")),
        }
    }
}
