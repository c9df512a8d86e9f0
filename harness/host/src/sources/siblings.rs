//! The charts of one working tree, and which of them depends on which.

use std::{
    fs,
    path::{Path, PathBuf},
};

use driftsim_core::InputError;

use super::{
    files::FileSet,
    folder::unreadable,
    ignore::{self, Rules},
    metadata::{self, ChartDependency, Metadata},
    paths::below,
    range::excludes,
};

/// What a chart's folder says of itself, read without its templates and its dependencies.
#[derive(Clone, Debug)]
pub struct Sibling {
    /// The chart's canonical folder.
    pub dir: PathBuf,
    pub name: String,
    pub version: String,
    pub is_library: bool,
    pub is_deprecated: bool,
    dependencies: Vec<ChartDependency>,
}

impl Sibling {
    pub fn read(dir: &Path) -> Result<Self, InputError> {
        let read = || {
            let mut files = FileSet::default();
            for name in [metadata::FILE, metadata::REQUIREMENTS].into_iter().filter(|name| dir.join(name).is_file()) {
                files.insert(
                    name.into(),
                    &fs::read(dir.join(name)).map_err(|error| unreadable(name.as_ref(), &error))?,
                )?;
            }
            let Metadata { name, version, is_library, is_deprecated, .. } = Metadata::of(&files)?;
            let dir = dir.canonicalize().map_err(|error| unreadable(dir, &error))?;
            Ok(Self { dir, name, version, is_library, is_deprecated, dependencies: metadata::declared(&files)? })
        };
        read().map_err(|error: InputError| InputError::new(format!("chart {}: {error}", dir.display())))
    }

    /// The folders and archives that the chart's `file://` dependencies name, [`resolved`].
    pub fn local_dependencies(&self) -> impl Iterator<Item = PathBuf> {
        self.dependencies.iter().filter_map(|dependency| Some(resolved(&self.dir.join(local(dependency)?))))
    }

    pub fn depends_on(&self, other: &Self) -> bool {
        self.dependencies.iter().any(|dependency| other.is(dependency, &self.dir))
    }

    /// Whether the chart in `dir` means this one by `dependency`: by its folder, or in a published copy that would have its version.
    pub(super) fn is(&self, dependency: &ChartDependency, dir: &Path) -> bool {
        let is_there = || match (local(dependency), &dependency.repository) {
            (Some(path), _) => dir.join(path).canonicalize().is_ok_and(|path| path == self.dir),
            (None, repository) => repository.is_some() && self.dir != dir,
        };
        dependency.name == self.name
            && is_there()
            && !dependency.version.iter().any(|range| excludes(range, &self.version))
    }

    /// Whether `.helmignore` keeps the file at this path below the folder out of the chart.
    pub fn ignores(&self, file: &Path) -> bool {
        let rules = fs::read_to_string(self.dir.join(ignore::FILE)).ok().and_then(|text| Rules::parse(&text).ok());
        let mut parts = file.ancestors().filter(|part| !part.as_os_str().is_empty());
        rules.is_some_and(|rules| parts.any(|part| rules.ignore(part, part != file)))
    }
}

/// The canonical form of an absolute path. One that leads nowhere, as after a deletion, only loses its `..`.
pub fn resolved(path: &Path) -> PathBuf {
    let lexical = || Some(Path::new("/").join(below(Path::new(""), path.strip_prefix("/").ok()?)?));
    path.canonicalize().ok().or_else(lexical).unwrap_or(path.into())
}

/// The path of a `file://` dependency.
fn local(dependency: &ChartDependency) -> Option<&str> {
    dependency.repository.as_deref()?.strip_prefix("file://")
}
