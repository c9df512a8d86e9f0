//! Makes a [`Tree`] of a commit, of a working tree or of any folder, in a private git store.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_core::{InputError, chart_ref::Address};

use super::{
    Sources, WorkTree, git,
    paths::below,
    tree::{GitEntry, LINK, Tree},
};
use crate::{clock::Wait, process::Command};

const LIMIT: Duration = Wait::LocalGit.unscaled();
const MAX_FILES: usize = 100_000;

/// Git's mode for a submodule.
const SUBMODULE: &str = "160000";

impl Sources {
    /// A commit of the git repository at `root`, or its files as they are, or those of any other folder.
    /// Without `root` it is empty.
    pub fn tree(&self, root: Option<&Path>, revision: Option<&str>) -> Result<Arc<Tree>> {
        let root = root
            .map(|root| root.canonicalize().with_context(|| format!("cannot read {}", root.display())))
            .transpose()?;
        self.trees
            .trees
            .get((root.clone(), revision.map(Into::into)), || self.write_tree(root.as_deref(), revision).map(Arc::new))
    }

    /// The git repository whose top folder is `root`, if it is one.
    pub fn repository_at(&self, root: &Path) -> Result<Option<WorkTree>> {
        if root.join(".git").exists() { self.work_tree(root) } else { Ok(None) }
    }

    /// A bare copy of a whole repository. It lasts as long as `self`.
    pub fn bare_clone(&self, repository: &Address) -> Result<PathBuf> {
        self.trees.clones.get(repository.clone(), || {
            let dir = tempfile::tempdir_in(self.workspace.path())?.keep();
            git::clone_bare(&self.user, &self.locate_git(repository)?, &dir).map(|()| dir)
        })
    }

    /// A git command for the store that holds every tree's commit, away from all settings of the user and of the
    /// repository.
    pub fn store(&self) -> Result<Command> {
        let _lock = self.trees.store.lock();
        let dir = self.store_dir();
        let git =
            Command::new("git").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_LITERAL_PATHSPECS", "1").env("GIT_DIR", &dir);
        if !dir.exists() {
            git.clone()
                .args(["init", "--quiet", "--bare", "--template="])
                .read(LIMIT)
                .context("a repository needs git on PATH")?;
            // Files are taken and given back byte for byte.
            self.workspace.write("store.git/info/attributes", "* -text -filter -ident -working-tree-encoding\n")?;
        }
        Ok(git)
    }

    /// The folder of the store that holds every tree's commit.
    pub fn store_dir(&self) -> PathBuf {
        self.workspace.path().join("store.git")
    }

    /// A new empty folder that lasts as long as `self`.
    pub fn scratch(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(self.workspace.path())?.keep().canonicalize()?)
    }

    /// A git command for the store, with `dir` as its work tree and an index of its own in `scratch`.
    fn on(&self, dir: &Path, scratch: &Path) -> Result<Command> {
        Ok(self.store()?.env("GIT_WORK_TREE", dir).env("GIT_INDEX_FILE", scratch.join("index")).dir(dir))
    }

    /// Commits the files to the store, and checks them out into a folder of their own.
    fn write_tree(&self, root: Option<&Path>, revision: Option<&str>) -> Result<Tree> {
        let scratch = tempfile::tempdir_in(self.workspace.path())?;
        let dir = self.scratch()?;
        let git = self.on(root.unwrap_or(&dir), scratch.path())?;
        let run = |args: &[&str], input: String| git.clone().args(args).stdin(input).read(LIMIT);
        let own = root.map(|root| self.repository_at(root)).transpose()?.flatten();
        own.as_ref().map_or(Ok(()), |own| self.borrow_objects(own))?;
        let (known, unknown) = match (&own, revision) {
            (Some(own), Some(revision)) => {
                (own.git.clone().args(["ls-tree", "-rz", &own.commit(revision)?]).read(LIMIT)?, String::new())
            }
            // A file that has not changed keeps its committed bytes, whatever git's filters made of it.
            (Some(own), None) => {
                let list = |args: &[&str]| own.git.clone().args(["ls-files", "-z"]).args(args).read(LIMIT);
                (list(&["--stage"])?, list(&["--modified", "--others", "--exclude-standard"])?)
            }
            (None, None) => (String::new(), run(&["ls-files", "-z", "--others"], String::new())?),
            (None, Some(_)) => {
                let error = InputError::new("a revision needs the top folder of a git repository");
                return Err(error.in_file(root.unwrap_or(Path::new(".")).display()).into());
            }
        };
        if known.matches('\0').count() + unknown.matches('\0').count() > MAX_FILES {
            let error = InputError::new(format!("it holds more than the limit of {MAX_FILES} files"));
            return Err(error.in_file(root.unwrap_or(&dir).display()).into());
        }
        let entries = |listed: &str, keep: &dyn Fn(&str) -> bool| {
            listed.split_inclusive('\0').filter(|entry| keep(entry)).collect()
        };
        let is_file = |name: &str| {
            !name.ends_with("/\0")
                && !root.is_some_and(|root| root.join(name.trim_end_matches('\0')).join(".git").exists())
        };
        run(&["update-index", "-z", "--index-info"], entries(&known, &|entry| !entry.starts_with(SUBMODULE)))?;
        run(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], entries(&unknown, &is_file))?;
        run(&["checkout-index", "--all", &format!("--prefix={}/", dir.display())], String::new())?;

        let entry = |line: &str| {
            let (mode, rest) = line.split_once(' ')?;
            let (_, path) = line.split_once('\t')?;
            Some((PathBuf::from(path), GitEntry { mode: mode.into(), id: rest.split_once(' ')?.0.into() }))
        };
        let listed = run(&["ls-files", "-z", "--stage"], String::new())?;
        let mut files: BTreeMap<_, _> = listed.split_terminator('\0').filter_map(entry).collect();
        let strays: Vec<_> =
            files.extract_if(.., |path, entry| entry.mode == LINK && !stays_inside(&dir, path)).collect();
        for (path, _) in &strays {
            fs::remove_file(dir.join(path))?;
            run(&["update-index", "-z", "--force-remove", "--stdin"], format!("{}\0", path.display()))?;
        }
        let who = "driftsim <driftsim@example.invalid> 946684800 +0000";
        let commit = format!(
            "tree {}\nauthor {who}\ncommitter {who}\n\nUnder test\n",
            run(&["write-tree"], String::new())?.trim()
        );
        let submodule = |line: &str| {
            let (fields, path) = line.strip_prefix(SUBMODULE)?.split_once('\t')?;
            Some((path.to_string(), fields.split(' ').max_by_key(|field| field.len())?.to_string()))
        };
        let submodules = known.split_terminator('\0').filter_map(submodule).collect();
        let commit = run(&["hash-object", "-w", "-t", "commit", "--stdin"], commit)?.trim().into();
        let strays = strays.into_iter().map(|(path, entry)| (path.display().to_string(), entry.id)).collect();
        Ok(Tree { commit, dir, submodules, strays, files })
    }

    /// Lets the store read the objects of the user's repository, so that none has to be copied.
    fn borrow_objects(&self, own: &WorkTree) -> Result<()> {
        let objects =
            own.git.clone().args(["rev-parse", "--path-format=absolute", "--git-path", "objects"]).read(LIMIT)?;
        let _lock = self.trees.store.lock();
        let name = "store.git/objects/info/alternates";
        let known = fs::read_to_string(self.workspace.path().join(name)).unwrap_or_default();
        if known.contains(&objects) { Ok(()) } else { self.workspace.write(name, known + &objects).map(drop) }
    }
}

/// Whether a link leads to something within `root`, both as it is written and as it resolves.
fn stays_inside(root: &Path, link: &Path) -> bool {
    let as_written = fs::read_link(root.join(link)).ok().and_then(|target| below(link.parent()?, &target));
    as_written.is_some() && root.join(link).canonicalize().is_ok_and(|real| real.starts_with(root))
}
