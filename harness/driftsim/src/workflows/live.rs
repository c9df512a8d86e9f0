//! The copy of the user's cluster that `repo --live` and `bump --live` start from.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use driftsim_cluster::CopyScope;
use driftsim_core::{copy::ClusterCopy, object::ObjectKey, plan::check_namespace};
use driftsim_engines::UnitGraph;

use crate::runner::Runner;

/// The copy, which grows with what its units are found to touch. The values on it can lead them to further namespaces.
pub(super) struct LiveCluster<'a> {
    runner: &'a Runner,
    scope: CopyScope,
    /// The groups that the copy was taken for. A login may be refused some of their kinds.
    taken_groups: BTreeSet<String>,
    /// `None` until the first update.
    pub copy: Option<Arc<ClusterCopy>>,
}

impl<'a> LiveCluster<'a> {
    /// `groups` are those whose objects are wanted from every namespace.
    pub fn new(runner: &'a Runner, groups: &[&str]) -> Self {
        let groups = groups.iter().map(|group| group.to_string()).collect();
        Self { runner, scope: CopyScope { groups, ..CopyScope::default() }, taken_groups: BTreeSet::new(), copy: None }
    }

    /// Asks for all that these units touch.
    pub fn want_units(&mut self, unit_graph: &UnitGraph, units: &BTreeSet<ObjectKey>) -> Result<()> {
        let (namespaces, groups) = self.runner.unit_loader().places_of(unit_graph, units)?;
        namespaces.iter().for_each(|namespace| self.want_namespace(namespace));
        self.scope.groups.extend(groups);
        Ok(())
    }

    pub fn want_namespace(&mut self, name: &str) {
        self.scope.namespaces.extend(check_namespace(name).ok().map(|()| name.into()));
    }

    /// Takes the copy, or a new one if it lacks something that has been asked for. Returns whether it did.
    pub fn update(&mut self) -> Result<bool> {
        let is_enough = |copy: &Arc<ClusterCopy>| {
            let crds = copy.objects.iter().filter(|object| object.key().is_crd()).map(|crd| crd.as_crd());
            let mut wanted = crds.filter(|crd| self.scope.groups.contains(crd.group()));
            !self.runner.reads_cluster()
                || (self.scope.namespaces.is_subset(&copy.origin.namespaces)
                    && (self.taken_groups == self.scope.groups
                        || wanted.all(|crd| copy.origin.has_whole(crd.group(), crd.kind()))))
        };
        if self.copy.as_ref().is_some_and(is_enough) {
            return Ok(false);
        }
        self.copy = Some(self.runner.copy(&self.scope)?);
        self.taken_groups = self.scope.groups.clone();
        Ok(true)
    }
}
