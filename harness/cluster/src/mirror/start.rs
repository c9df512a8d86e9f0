//! The ways to start a mirror's watches.

use std::time::Duration;

use anyhow::{Context, Result};
use driftsim_host::clock::Wait;

use super::{Mirror, revisions::Revisions, state::KindWatch};
use crate::api::{Api, Resource};

/// The revision of an empty etcd.
const FIRST_REVISION: u64 = 1;
const LIST_LIMIT: Duration = Wait::WatchCatchUp.unscaled();

impl Mirror {
    /// Lists every kind and starts watching. The journal begins with what exists, as additions.
    pub fn start(api: &Api) -> Result<Self> {
        let mirror = Self::watching(api, None)?;
        mirror.barrier().inspect_err(|_| mirror.stop())?;
        Ok(mirror)
    }

    /// Mirrors a new cluster that keeps every kind in one etcd and never compacts it. The watches replay its short
    /// history, so the copy fills without a list, and is complete only after a [`barrier`](Self::barrier).
    pub fn from_the_beginning(api: &Api) -> Result<Self> {
        let mirror = Self::watching(api, Some(FIRST_REVISION))?;
        mirror.state().revisions = Some(Revisions::default());
        Ok(mirror)
    }

    /// Mirrors a cluster like that of [`Self::from_the_beginning`] whose history is longer. Returns once every kind has
    /// been listed.
    pub(crate) fn from_lists(api: &Api) -> Result<Self> {
        let mirror = Self::watching(api, None)?;
        mirror.state().revisions = Some(Revisions::default());
        let oldest = || Ok(mirror.state().watches.values().map(|watch| watch.position).min().flatten());
        let listed =
            mirror.wait_for(LIST_LIMIT, oldest).and_then(|position| position.context("a kind cannot be listed"));
        let position = listed.inspect_err(|_| mirror.stop())?;
        mirror.state().complete_at = position;
        Ok(mirror)
    }

    /// Starts a watch on every served kind, from `position` or else from a list.
    fn watching(api: &Api, position: Option<u64>) -> Result<Self> {
        let mirror = Self::empty(api);
        mirror.watch_all(&api.discover()?, position);
        Ok(mirror)
    }

    /// Follows the kinds that a new API server has brought, and moves on from versions that it has dropped. The watches
    /// start from the last barrier, so the journal has no gap.
    pub fn follow_upgrade(&self, served: &[Resource]) {
        let complete_at = self.state().complete_at;
        self.watch_all(served, Some(complete_at));
    }

    /// Starts a watch on each kind that has none, or whose watch knows no version that is still served.
    fn watch_all(&self, served: &[Resource], position: Option<u64>) {
        let mut state = self.state();
        // The group events.k8s.io serves the same Events again.
        for resource in served
            .iter()
            .filter(|resource| resource.watchable && (resource.kind != "Event" || resource.group.is_empty()))
        {
            let kind = (resource.group.clone(), resource.kind.clone());
            let old = state.watches.get(&kind);
            if old.is_none_or(|watch| !watch.versions.iter().any(|version| served.contains(version))) {
                let position = old.map_or(position, |watch| watch.position);
                state.watches.insert(kind, KindWatch::start(self, vec![resource.clone()], position));
            }
        }
    }
}
