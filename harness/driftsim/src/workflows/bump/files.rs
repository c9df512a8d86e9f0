//! The objects in and around a user's files. Those that a kustomization lists come as Kustomize builds them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use driftsim_core::{InputError, object::Object, yaml};
use driftsim_host::sources::{self, Inputs, KUSTOMIZATIONS, Manifests, Tree, WorkTree};

use crate::runner::Runner;

/// The kinds that `bump` takes for releases.
const RELEASES: [&str; 2] = ["Application", "HelmRelease"];

/// An object in or around the user's paths.
#[derive(Clone)]
pub(super) struct FoundObject {
    pub object: Object,
    /// The object's file, or the folder of its kustomization.
    pub file: PathBuf,
    /// The object is in the paths that the user gave, or made from what is.
    pub is_asked: bool,
    /// The object is in a file that the user named.
    pub is_named: bool,
}

/// All objects in and around the user's paths, and the files that gave none.
#[derive(Default)]
pub(super) struct FoundObjects {
    pub found: Vec<FoundObject>,
    /// The files in the user's paths that give objects only once they are expanded or mended.
    pub unread: Vec<PathBuf>,
    /// The files that each kustomization with a release reads, by its folder.
    built: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// The files that the other kustomizations read.
    pub unbuilt: BTreeSet<PathBuf>,
}

/// Whether a path is something like a pipe, which can be read only once.
pub(super) fn is_pipe(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}

impl FoundObjects {
    /// Reads the objects around `paths`, as they are or at a commit.
    pub fn read(runner: &Runner, paths: &[PathBuf], git: Option<&WorkTree>, commit: Option<&str>) -> Result<Self> {
        let mut files = Self::default();
        let mut inside = Vec::new();
        let mut outside = Vec::new();
        let tree = git.map(|git| runner.sources().tree(Some(&git.root), commit)).transpose()?;
        for path in paths {
            let place = git
                .and_then(|git| git.inside(path).ok())
                .map(|inner| PathBuf::from(if inner.trim_start_matches('.').is_empty() { "" } else { &inner }));
            // A file that git ignores is in no tree.
            match place
                .filter(|place| commit.is_some() || tree.as_ref().is_some_and(|tree| tree.dir.join(place).exists()))
            {
                Some(place) => inside.push(place),
                None if commit.is_some() && is_pipe(path) => {
                    return Err(InputError::new("a pipe has no earlier state")
                        .in_file(path.display())
                        .help("leave out --base")
                        .into());
                }
                None => outside.push(path),
            }
        }
        if let Some(tree) = tree {
            files.add(runner, &tree, &inside, commit.is_none())?;
        }
        if !outside.is_empty() {
            let (tree, places) = gather(runner, &outside)?;
            files.add(runner, &tree, &places, true)?;
        }
        Ok(files)
    }

    /// The objects in a file, or those that a kustomization builds with it.
    pub fn made_from(&self, file: &Path) -> impl Iterator<Item = &FoundObject> {
        let is_listed =
            |found: &FoundObject, file: &Path| self.built.get(&found.file).is_some_and(|listed| listed.contains(file));
        let own = self.found.iter().filter(|found| found.file == file || is_listed(found, file));
        Vec::from_iter(own).into_iter()
    }

    /// Adds the objects around `paths` of one tree. With `strict`, a file that looks like a release must be readable.
    fn add(&mut self, runner: &Runner, tree: &Arc<Tree>, paths: &[PathBuf], strict: bool) -> Result<()> {
        let is_asked = |file: &Path| paths.iter().any(|path| file.starts_with(path));
        let mut loose = Vec::new();
        let all = Vec::from_iter(
            tree.files_under(Path::new("")).filter(|file| is_manifest(tree, file) || paths.contains(file)),
        );
        for file in &all {
            let text =
                fs::read(tree.dir.join(file)).ok().and_then(|bytes| yaml::decode("", &bytes).ok()).unwrap_or_default();
            let has = |kind: &str| text.lines().any(|line| line.trim_end().strip_prefix("kind: ") == Some(kind));
            let is_asked = is_asked(file);
            let is_named = paths.contains(file);
            let is_worth =
                is_asked || ["Repository", "HelmChart", "ConfigMap", "Secret"].iter().any(|kind| text.contains(kind));
            let objects = if is_worth && !is_kustomization(file) {
                runner.unit_loader().objects(tree, file)
            } else {
                Ok(Vec::new())
            };
            let is_template = objects.is_err() && text.contains("{{") && RELEASES.into_iter().any(has);
            let is_unread = has("ApplicationSet") || (objects.is_err() && text.contains("apiVersion"));
            if is_asked && is_unread {
                self.unread.push(file.to_path_buf());
            }
            match objects {
                Ok(objects) => loose.extend(objects.into_iter().map(|object| FoundObject {
                    object,
                    file: file.to_path_buf(),
                    is_asked,
                    is_named,
                })),
                Err(error) if strict && (is_named || (is_asked && !is_template && RELEASES.into_iter().any(has))) => {
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        let mut built = BTreeSet::new();
        for (dir, listed) in roots(tree, &all, paths) {
            let written = Vec::from_iter(loose.iter().filter(|found| found.is_asked && listed.contains(&found.file)));
            let is_release = |found: &&FoundObject| RELEASES.contains(&found.object.kind());
            let may_hold_one = || {
                listed.iter().any(|file| {
                    fs::read_to_string(tree.dir.join(file))
                        .is_ok_and(|text| RELEASES.iter().any(|kind| text.contains(kind)))
                })
            };
            if !may_hold_one() {
                self.unbuilt.extend(listed);
                continue;
            }
            for object in runner.unit_loader().objects(tree, &dir)? {
                // A kustomization may put a prefix and a suffix on a name.
                let sources = || {
                    written
                        .iter()
                        .copied()
                        .filter(is_release)
                        .filter(|found| object.name().contains(found.object.name()))
                };
                let is_whole = is_asked(&dir)
                    || listed
                        .iter()
                        .any(|file| is_kustomization(file) && is_asked(file) && file.parent() == Some(&dir));
                let is_asked = is_whole || sources().next().is_some();
                let is_named = sources().any(|found| found.is_named);
                self.found.push(FoundObject { object, file: dir.clone(), is_asked, is_named });
            }
            built.extend(listed.iter().cloned());
            self.built.insert(dir, listed);
        }
        self.found.extend(loose.into_iter().filter(|found| !built.contains(&found.file)));
        Ok(())
    }
}

fn is_kustomization(file: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| file.ends_with(name))
}

/// Whether a file may hold objects or is a kustomization. A chart's templates are no manifests.
fn is_manifest(tree: &Tree, file: &Path) -> bool {
    let is_template = file
        .ancestors()
        .any(|dir| dir.ends_with("templates") && tree.dir.join(dir).with_file_name("Chart.yaml").is_file());
    (sources::is_manifest(file) || is_kustomization(file)) && !is_template && !file.ends_with("Chart.yaml")
}

/// The outermost kustomizations that read one of `paths`, each with the files that it reads.
fn roots(tree: &Arc<Tree>, all: &[&PathBuf], paths: &[PathBuf]) -> Vec<(PathBuf, BTreeSet<PathBuf>)> {
    let is_component =
        |file: &Path| fs::read_to_string(tree.dir.join(file)).is_ok_and(|text| text.contains("kind: Component"));
    let listing = |file: &&&PathBuf| {
        // One that is refused says why when it is built.
        let inputs = Inputs::despite_refusals(tree, file.parent()?);
        Some((file.to_path_buf(), BTreeSet::from_iter(inputs.files().map(PathBuf::from))))
    };
    let reads_a_path = |(_, listed): &(_, BTreeSet<PathBuf>)| {
        listed.iter().any(|file| paths.iter().any(|path| file.starts_with(path)))
    };
    let reading: Vec<_> = all
        .iter()
        .filter(|file| is_kustomization(file) && !is_component(file))
        .filter_map(|file| listing(&file))
        .filter(reads_a_path)
        .collect();
    let is_inner = |file: &PathBuf| reading.iter().any(|(other, listed)| other != file && listed.contains(file));
    reading
        .iter()
        .filter(|(file, _)| !is_inner(file))
        .map(|(file, listed)| (file.with_file_name("").components().collect(), listed.clone()))
        .collect()
}

/// Copies files that are in no repository, with their neighbours and their kustomizations' bases. Returns their new places.
fn gather(runner: &Runner, paths: &[&PathBuf]) -> Result<(Arc<Tree>, Vec<PathBuf>)> {
    fn copy(from: &Path, to: &Path, depth: usize) -> std::io::Result<()> {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)?.flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let is_small = entry.path().metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() < 1 << 22);
            match entry.file_type()? {
                kind if kind.is_dir() && depth > 0 => copy(&entry.path(), &to.join(entry.file_name()), depth - 1)?,
                // A neighbour that cannot be read is nobody's loss.
                _ if is_small => drop(fs::copy(entry.path(), to.join(entry.file_name()))),
                _ => {}
            }
        }
        Ok(())
    }
    let root = runner.sources().scratch()?;
    let mut places = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let real =
            if is_pipe(path) { PathBuf::from(format!("/pipe-{index}/manifests.yaml")) } else { path.canonicalize()? };
        let place = |path: &Path| path.components().skip(1).collect::<PathBuf>();
        let dir = if path.is_dir() { &real } else { real.parent().unwrap_or(&real) };
        fs::create_dir_all(root.join(place(dir)))?;
        if !is_pipe(path) {
            let is_built = KUSTOMIZATIONS.iter().any(|name| dir.join(name).is_file());
            let depth = if is_built || path.is_dir() { 16 } else { 0 };
            for folder in Manifests::folders(dir).unwrap_or_else(|_| [dir.into()].into()) {
                copy(&folder, &root.join(place(&folder)), depth)
                    .with_context(|| format!("cannot read {}", folder.display()))?;
            }
        }
        if !path.is_dir() {
            let _ = fs::remove_file(root.join(place(&real)));
            fs::write(root.join(place(&real)), yaml::read_text(path)?)?;
        }
        places.push(place(&real));
    }
    Ok((runner.sources().tree(Some(&root), None)?, places))
}
