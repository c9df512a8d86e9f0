//! Reads a chart's folder as Helm does: through symbolic links, without what `.helmignore` lists.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use driftsim_core::{InputError, yaml};

use super::{
    excerpt::Excerpt,
    files::{FileSet, MAX_ENTRIES, too_many},
    ignore::{self, Rules},
    metadata,
};

/// How far links and `file://` dependencies may lead.
#[derive(Clone, Copy)]
pub(super) enum LinkBoundary<'a> {
    /// The user's own folder.
    Anywhere,
    /// Someone else's files, which must not pull this machine's files into a release. The path is canonical.
    Checkout(&'a Path),
    /// A checkout that has only the paths that were extracted.
    Excerpt(&'a Excerpt),
    /// A working tree, which is confined like a checkout because it may hold a stranger's pull request.
    WorkTree(&'a Path),
}

impl LinkBoundary<'_> {
    /// The canonical form of `path`, which messages call `shown`.
    pub(super) fn resolve(self, path: &Path, shown: &Path) -> Result<PathBuf, InputError> {
        let real = path.canonicalize().map_err(|error| match fs::read_link(path) {
            Ok(target) => {
                InputError::new(format!("cannot follow the link {} to {}: {error}", shown.display(), target.display()))
            }
            Err(_) if error.kind() == io::ErrorKind::NotFound => {
                InputError::new(format!("{} does not exist", shown.display()))
            }
            Err(_) => unreadable(shown, &error),
        })?;
        let root = match self {
            Self::Anywhere => return Ok(real),
            Self::Checkout(root) | Self::WorkTree(root) => root,
            Self::Excerpt(excerpt) => &excerpt.root,
        };
        if !is_tracked_place(root, &real) {
            return Err(InputError::new(format!("{} leads out of the repository", shown.display())));
        }
        Ok(real)
    }
}

/// Whether `real` is among the files of the repository at `root`. Its `.git` is not, and may hold a login. Both are canonical.
pub fn is_tracked_place(root: &Path, real: &Path) -> bool {
    real.strip_prefix(root).is_ok_and(|inside| inside.iter().all(|part| part != ".git"))
}

/// The files of the chart in the canonical folder `dir`. driftsim's `cache` is no part of a chart, although some CI
/// systems keep it in the checkout.
pub(super) fn read(dir: &Path, reach: LinkBoundary, cache: &Path) -> Result<FileSet, InputError> {
    if !dir.join(metadata::FILE).exists() {
        return Err(InputError::new(format!("the folder holds no {}", metadata::FILE)));
    }
    let rules = dir.join(ignore::FILE);
    let rules = match rules.is_file() {
        true => yaml::read_text(&reach.resolve(&rules, Path::new(ignore::FILE))?)?,
        false => String::new(),
    };
    Walk::read(dir, reach, &rules, cache.canonicalize().ok())
}

/// Every file below `dir`, which is canonical and need not be a chart.
pub(super) fn read_all(dir: &Path) -> Result<FileSet, InputError> {
    Walk::read(dir, LinkBoundary::Anywhere, "", None)
}

/// A walk through a folder that gathers its files.
struct Walk<'a> {
    reach: LinkBoundary<'a>,
    rules: Rules,
    /// A folder that is passed over, whatever the rules say.
    left_out: Option<PathBuf>,
    files: FileSet,
    /// The folders that we are inside of.
    above: Vec<PathBuf>,
    /// How many files and folders the walk has met.
    seen: usize,
}

impl Walk<'_> {
    fn read(dir: &Path, reach: LinkBoundary, rules: &str, left_out: Option<PathBuf>) -> Result<FileSet, InputError> {
        let mut walk = Walk {
            reach,
            rules: Rules::parse(rules)?,
            left_out,
            files: FileSet::default(),
            above: Vec::new(),
            seen: 0,
        };
        walk.folder(dir, Path::new(""))?;
        Ok(walk.files)
    }

    /// Gathers the files of the folder `real`, which is at `inside` in the chart.
    fn folder(&mut self, real: &Path, inside: &Path) -> Result<(), InputError> {
        if self.above.iter().any(|above| above.starts_with(real)) {
            return Err(InputError::new(format!(
                "the link {} makes a loop: it leads to a folder above it",
                inside.display()
            )));
        }
        self.above.push(real.into());
        let names = fs::read_dir(real).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.map_err(|error| unreadable(real, &error))?;
        names.sort();
        // A repository's history is no part of a chart, and git cannot commit the name for Argo CD.
        for name in names.iter().filter(|name| *name != ".git") {
            self.entry(&real.join(name), inside.join(name))?;
        }
        self.above.pop();
        Ok(())
    }

    fn entry(&mut self, path: &Path, inside: PathBuf) -> Result<(), InputError> {
        if self.rules.ignore(&inside, path.is_dir()) || self.left_out.as_deref() == Some(path) {
            return Ok(());
        }
        self.seen += 1;
        if self.seen > MAX_ENTRIES {
            return Err(too_many());
        }
        let real = self.reach.resolve(path, &inside)?;
        let metadata = real.metadata().map_err(|error| unreadable(&inside, &error))?;
        if metadata.is_dir() {
            self.folder(&real, &inside)
        } else if metadata.is_file() {
            let file = File::open(&real).map_err(|error| unreadable(&inside, &error))?;
            self.files.add(inside, metadata.len(), file)
        } else {
            Err(InputError::new(format!("{} is neither a file nor a folder", inside.display())))
        }
    }
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> InputError {
    InputError::new(format!("cannot read {}: {error}", path.display()))
}
