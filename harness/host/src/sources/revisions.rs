//! The files of a git revision: a whole checkout, or an excerpt where the repository is a work tree of this run.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::chart_ref::Address;

use super::{Sources, excerpt::Excerpt, folder::LinkBoundary, git::Checkout};
use crate::process::check_interrupted;

impl Sources {
    /// The folder with the files of one revision. It lasts as long as `self`.
    pub fn checkout(&self, repository: &Address, revision: &str) -> Result<PathBuf> {
        Ok(self.fetch_revision(repository, revision)?.root.clone())
    }

    /// Like [`checkout`](Self::checkout), but the folder may have only `path` and what links lead to from there.
    pub fn checkout_part(&self, repository: &Address, revision: &str, path: &Path) -> Result<PathBuf> {
        let Some(excerpt) = self.excerpt(repository, revision)? else { return self.checkout(repository, revision) };
        self.extract(&excerpt, &excerpt.root.join(path))?;
        Ok(excerpt.root.clone())
    }

    /// Adds the absolute `path` to an excerpt. Files that git converts come from a whole checkout.
    pub(super) fn extract(&self, excerpt: &Excerpt, path: &Path) -> Result<()> {
        excerpt.extract(path, &|file| {
            let root = self.checkout(&excerpt.revision.repository, &excerpt.revision.name)?;
            Ok(LinkBoundary::Checkout(&root).resolve(&root.join(file), file)?)
        })
    }

    /// The excerpt of a revision, if the repository is a work tree that this run has opened, and has that revision.
    pub(super) fn excerpt(&self, repository: &Address, revision: &str) -> Result<Option<Arc<Excerpt>>> {
        check_interrupted()?;
        let tree = self.work_trees.values().into_iter().find(|tree| tree.address == *repository);
        let Some(tree) = tree.filter(|_| !self.is_mirrored(repository)) else { return Ok(None) };
        self.excerpts.get((repository.clone(), revision.into()), || {
            let Some(found) = tree.as_fetched(revision) else { return Ok(None) };
            Ok(Excerpt::new(tree.objects.clone(), found, self.scratch()?).map(Arc::new))
        })
    }

    pub(super) fn fetch_revision(&self, repository: &Address, revision: &str) -> Result<Arc<Checkout>> {
        check_interrupted()?;
        let fetch = || Checkout::fetch(&self.user, &self.locate_git(repository)?, revision).map(Arc::new);
        self.checkouts.get((repository.clone(), revision.into()), fetch)
    }
}
