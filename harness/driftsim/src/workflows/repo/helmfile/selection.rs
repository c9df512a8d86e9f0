//! Which of a helmfile's releases run, and which of them share a trial.

use std::collections::BTreeSet;

use driftsim_engines::helmfile::{HelmfileRelease, HelmfileState, ReleaseId};

/// One release before and after the change. A side is `None` if the helmfile does not declare the release.
#[derive(Clone, Copy)]
pub(super) struct ReleaseChange<'a> {
    pub environment: &'a str,
    pub id: &'a ReleaseId,
    pub old: Option<&'a HelmfileRelease>,
    pub new: Option<&'a HelmfileRelease>,
    /// The release's place in the order of the base.
    pub old_rank: Option<usize>,
}

impl<'a> ReleaseChange<'a> {
    /// Pairs the releases of both sides, in the order of the new one.
    pub fn all(environment: &'a str, old: &'a HelmfileState, new: &'a HelmfileState) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let ids = new.releases.iter().chain(&old.releases).map(|release| &release.id).filter(|id| seen.insert(*id));
        let pair = |id: &'a ReleaseId| {
            let old_rank = old.releases.iter().position(|release| release.id == *id);
            let new = new.releases.iter().find(|release| release.id == *id);
            Self { environment, id, old: old_rank.map(|rank| &old.releases[rank]), new, old_rank }
        };
        ids.map(pair).collect()
    }

    /// The release as the base installs it, if it does.
    pub fn running(&self) -> Option<&'a HelmfileRelease> {
        self.old.filter(|release| release.is_installed)
    }

    /// The release as the change installs it, if it does.
    pub fn wanted(&self) -> Option<&'a HelmfileRelease> {
        self.new.filter(|release| release.is_installed)
    }

    /// Whether `helmfile sync` does something new for the release.
    pub fn is_changed(&self) -> bool {
        match (self.running(), self.new) {
            (Some(old), Some(new)) => !old.is_like(new),
            (None, Some(new)) => new.is_installed,
            (_, None) => false,
        }
    }

    /// Whether the release runs on although the helmfile no longer has it.
    pub fn is_abandoned(&self) -> bool {
        self.running().is_some() && self.new.is_none()
    }

    fn needs(&self, other: &Self) -> bool {
        self.old.iter().chain(&self.new).any(|release| release.needs.contains(other.id))
    }
}

/// The releases of each trial, in the order of `changes`. A changed release runs with all that it needs, those that need
/// it, and the abandoned ones, whose objects it may claim. With `all`, every release runs.
pub(super) fn batches<'a>(changes: &[ReleaseChange<'a>], all: bool) -> Vec<Vec<ReleaseChange<'a>>> {
    let mut batches: Vec<BTreeSet<&ReleaseId>> = Vec::new();
    for seed in changes.iter().filter(|change| change.is_changed() || (all && change.wanted().is_some())) {
        let mut group = vec![seed];
        let mut next = 0;
        while let Some(member) = group.get(next).copied() {
            let is_near = |other: &&ReleaseChange| {
                member.needs(other) || (next == 0 && (other.needs(seed) || other.is_abandoned()))
            };
            for other in changes.iter().filter(is_near) {
                if group.iter().all(|own| own.id != other.id && can_share(own.id, other.id)) {
                    group.push(other);
                }
            }
            next += 1;
        }
        let fits =
            |batch: &BTreeSet<&ReleaseId>| batch.iter().all(|own| group.iter().all(|other| can_share(own, other.id)));
        let index = batches.iter().position(fits).unwrap_or(batches.len());
        batches.resize_with(batches.len().max(index + 1), BTreeSet::new);
        batches[index].extend(group.iter().map(|member| member.id));
    }
    let members =
        |batch: BTreeSet<&ReleaseId>| changes.iter().filter(|change| batch.contains(change.id)).copied().collect();
    batches.into_iter().map(members).collect()
}

/// A trial has one cluster, and a scenario tells its releases apart by their names alone.
fn can_share(one: &ReleaseId, other: &ReleaseId) -> bool {
    one.context == other.context && (one.name != other.name || one == other)
}
