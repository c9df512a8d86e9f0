//! A checkout that gets only the files that somebody asks for.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use driftsim_core::chart_ref::Address;

use super::{
    attributes,
    git_objects::{GitNode, GitNodeKind, GitObjects},
};
use crate::process::check_interrupted;

/// How many links Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Gives a file as git itself checks it out, by its path in the repository.
pub(super) type Converter<'a> = &'a dyn Fn(&Path) -> Result<PathBuf>;

/// A revision that a repository has.
pub(super) struct GitRevision {
    pub repository: Address,
    /// The ref or the id that was asked for.
    pub name: String,
    /// The id of the object that it names.
    pub id: String,
    /// The tag that it names, if it names one.
    pub tag: Option<String>,
}

/// Parts of one commit in a folder. An extracted path reads as in a whole checkout: links are kept as they are, also
/// those that lead out, so the reader has to confine them.
pub(super) struct Excerpt {
    /// The canonical folder that stands for the commit's top folder.
    pub root: PathBuf,
    pub revision: GitRevision,
    objects: Arc<GitObjects>,
    extracted: Mutex<ExtractedParts>,
}

/// What an excerpt has so far. The paths start from its root, and pass through no link.
#[derive(Default)]
struct ExtractedParts {
    nodes: BTreeMap<PathBuf, GitNode>,
    /// The folders that have all of their content, and all that their links lead to.
    complete: BTreeSet<PathBuf>,
    /// How the names end that some `.gitattributes` among the nodes may convert.
    converted_endings: Vec<String>,
}

impl Excerpt {
    /// Starts an excerpt in the empty folder `root`. `None` if the revision is no commit among the `objects`.
    pub fn new(objects: Arc<GitObjects>, revision: GitRevision, root: PathBuf) -> Option<Self> {
        let nodes = [(PathBuf::new(), objects.top_folder(&revision.id).ok()?)].into();
        Some(Self {
            root,
            revision,
            objects,
            extracted: Mutex::new(ExtractedParts { nodes, ..ExtractedParts::default() }),
        })
    }

    /// Writes what is at or below the absolute `path`, and what links lead to from there. A path that the commit lacks
    /// is no error.
    pub fn extract(&self, path: &Path, convert: Converter) -> Result<()> {
        let Ok(path) = path.strip_prefix(&self.root) else { return Ok(()) };
        let mut parts = self.extracted.lock().unwrap_or_else(PoisonError::into_inner);
        let mut extraction = Extraction { excerpt: self, parts: &mut parts, convert };
        let mut pending = vec![path.to_path_buf()];
        let mut filled = BTreeSet::new();
        while let Some(path) = pending.pop() {
            check_interrupted()?;
            let Some(real) = extraction.follow(&path)? else { continue };
            if !extraction.parts.complete.contains(&real) && filled.insert(real.clone()) {
                pending.extend(extraction.write_entries(&real, |_| true)?);
            }
        }
        parts.complete.extend(filled);
        Ok(())
    }
}

/// One call of [`Excerpt::extract`].
struct Extraction<'a> {
    excerpt: &'a Excerpt,
    parts: &'a mut ExtractedParts,
    convert: Converter<'a>,
}

impl Extraction<'_> {
    /// Writes all that the system passes when it resolves `path`, and returns where that ends. `None` if it leads
    /// nowhere, or out of the commit.
    fn follow(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        let mut path = path.to_path_buf();
        'resolving: for _ in 0..=MAX_LINKS {
            let mut real = PathBuf::new();
            let mut components = path.components();
            while let Some(component) = components.next() {
                let name = match component {
                    Component::Normal(name) => name,
                    Component::CurDir => continue,
                    Component::ParentDir if real.pop() => continue,
                    _ => return Ok(None),
                };
                let next = real.join(name);
                if !self.parts.nodes.contains_key(&next) {
                    self.write_entries(&real, |own| own == name)?;
                }
                match self.parts.nodes.get(&next).map(|node| node.kind) {
                    None => return Ok(None),
                    Some(GitNodeKind::Link) => {
                        path = real.join(self.excerpt.root.join(next).read_link()?).join(components.as_path());
                        continue 'resolving;
                    }
                    Some(_) => real = next,
                }
            }
            return Ok(Some(real));
        }
        Ok(None)
    }

    /// Writes the `wanted` entries of `folder` and its `.gitattributes`, and returns their paths. Anything but a folder
    /// has no entries.
    fn write_entries(&mut self, folder: &Path, wanted: impl Fn(&OsStr) -> bool) -> Result<Vec<PathBuf>> {
        let node = self.parts.nodes.get(folder).filter(|node| node.kind == GitNodeKind::Folder);
        let Some(node) = node else { return Ok(Vec::new()) };
        let mut entries = self.excerpt.objects.list(node, |name| wanted(name) || name == attributes::FILE)?;
        // The attributes have to be known before the files that they are for.
        entries.sort_by_key(|(name, _)| **name != *attributes::FILE);
        let mut paths = Vec::new();
        for (name, node) in entries {
            // Git stores any name, and refuses these only in a checkout.
            let is_valid = Path::new(&name).file_name() == Some(&name) && !name.eq_ignore_ascii_case(".git");
            ensure!(is_valid, "the commit has the invalid name {name:?}");
            let path = folder.join(&*name);
            if !self.parts.nodes.contains_key(&path) {
                self.write(&path, &node).with_context(|| format!("cannot check out {}", path.display()))?;
                self.parts.nodes.insert(path.clone(), node);
            }
            paths.push(path);
        }
        Ok(paths)
    }

    /// Creates one node. It fails where anything stands already, so it never writes through a link.
    fn write(&mut self, path: &Path, node: &GitNode) -> Result<()> {
        let Excerpt { root, objects, .. } = self.excerpt;
        let target = root.join(path);
        let is_converted = |ending: &String| path.as_os_str().as_bytes().ends_with(ending.as_bytes());
        match node.kind {
            GitNodeKind::Folder | GitNodeKind::Submodule => fs::create_dir(target)?,
            GitNodeKind::Link => symlink(OsStr::from_bytes(&objects.read(&node.id)?), target)?,
            GitNodeKind::File if self.parts.converted_endings.iter().any(is_converted) => {
                std::io::copy(&mut File::open((self.convert)(path)?)?, &mut File::create_new(target)?)?;
            }
            GitNodeKind::File => objects.copy(&node.id, &mut File::create_new(target)?)?,
        }
        if node.kind == GitNodeKind::File && path.ends_with(attributes::FILE) {
            let text = objects.read(&node.id)?;
            self.parts.converted_endings.extend(attributes::converted_endings(&String::from_utf8_lossy(&text)));
        }
        Ok(())
    }
}
