//! The units on both sides of a change to a repository, and those of them that it reaches.

use std::sync::Arc;

use anyhow::{Result, bail};
use driftsim_core::{
    object::ObjectKey,
    plan::{RepositorySource, Selection},
    recording::unit_name,
    report::counted,
    scenario::EngineKind,
};
use driftsim_engines::{Problem, Reach, UnitGraph, UnitLoader, bootstrap_key};
use driftsim_host::sources::Tree;

use super::{Commits, Repo};
use crate::{runner::Runner, workflows::live::LiveCluster};

/// The run of one bootstrap.
pub(super) struct RepoRun<'a> {
    pub repo: &'a Repo,
    pub runner: &'a Runner,
    pub commits: Commits,
    pub selection: Selection,
    /// Whether every unit runs.
    pub all: bool,
    pub engine: EngineKind,
}

/// The units of the base and of the working tree.
pub(super) struct LoadedUnits {
    /// `None` without a base, or if the change brings the bootstrap.
    pub old: Option<Arc<UnitGraph>>,
    pub new: Arc<UnitGraph>,
    pub reach: Reach,
}

impl RepoRun<'_> {
    /// Loads the units. With `--live`, both states get a copy of what those need of the user's cluster.
    pub fn load(&mut self) -> Result<LoadedUnits> {
        let mut live = LiveCluster::new(self.runner, &[]);
        loop {
            let units = self.load_once()?;
            if !self.repo.live {
                return Ok(units);
            }
            let selected = units.reach.selections.values().flatten().cloned().collect();
            for unit_graph in units.old.iter().chain([&units.new]) {
                live.want_units(unit_graph, &selected)?;
                // Only with the cluster's variables does it show which units a change reaches.
                let homes = unit_graph.units.keys().filter(|key| key.kind == "Kustomization");
                homes.filter_map(|key| key.namespace.as_deref()).for_each(|namespace| live.want_namespace(namespace));
            }
            if !live.update()? {
                return Ok(units);
            }
            let Commits { head, base, .. } = &mut self.commits;
            base.iter_mut().chain([head]).for_each(|state| state.copy = live.copy.clone());
        }
    }

    fn load_once(&self) -> Result<LoadedUnits> {
        let unit_loader = self.runner.unit_loader();
        let first = self.selection.before_moves();
        let argocd = first.argocd.first().map(String::as_str);
        let unit_graph = |state: &RepositorySource| unit_loader.unit_graph(state, self.engine, argocd);
        let new = unit_graph(&self.commits.head)?;
        let old = self.commits.base.as_ref().map(unit_graph).transpose()?.filter(|old| old.units.len() > 1);
        let reach = unit_loader.reach(old.as_deref(), &new, self.all)?;
        Ok(LoadedUnits { old, new, reach })
    }
}

impl LoadedUnits {
    /// How many units there are, and how many of them change, in words.
    pub fn counted(&self) -> String {
        let count = |keys: &mut dyn Iterator<Item = &ObjectKey>| keys.filter(|key| **key != bootstrap_key()).count();
        let all = counted(count(&mut self.new.units.keys()), "unit");
        let is_still_there = |key: &&ObjectKey| self.new.units.contains_key(key);
        let altered = count(&mut self.reach.changed.iter().filter(is_still_there));
        match count(&mut self.reach.changed.iter()) - altered {
            _ if self.old.is_none() => all,
            0 => format!("{all}, of which the change alters {altered}"),
            removed => format!("{all}, of which the change alters {altered}, and it removes {removed} more"),
        }
    }

    /// Fails if a submodule differs between two trees and some unit cannot be built, as one that reads it could not.
    pub fn refuse_moved_submodules(&self, unit_loader: &UnitLoader, before: &Tree, now: &Tree) -> Result<()> {
        let is_moved = |(path, commit): &(&String, &String)| before.submodules.get(*path) != Some(commit);
        let Some((submodule, _)) = now.submodules.iter().find(is_moved) else { return Ok(()) };
        for key in self.new.units.keys() {
            if matches!(unit_loader.load(&self.new, key)?.problem, Some(Problem::Broken(_) | Problem::Missing(_))) {
                bail!(
                    "the submodule {submodule} has changed and {} may need it, but driftsim fetches no submodules",
                    unit_name(key)
                );
            }
        }
        Ok(())
    }
}
