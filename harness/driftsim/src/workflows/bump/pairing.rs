//! Matches the releases of the working tree with those of the base.

use super::release::ReleaseManifests;

/// What one scenario tests: the step from some releases to those that take their place.
pub(super) struct ReleasePair {
    /// The start of the scenario's name.
    pub label: String,
    /// Empty for a release that is added.
    pub old: Vec<ReleaseManifests>,
    /// Empty if the old releases are removed and nothing replaces them.
    pub new: Vec<ReleaseManifests>,
}

/// A release is paired with its namesake, at best the one in the same file. With `counts_removals`, the releases that go
/// are paired with all new ones of their kind, since a release may come back under another name.
pub(super) fn pairs(
    mut before: Vec<ReleaseManifests>,
    now: &[ReleaseManifests],
    counts_removals: bool,
) -> Vec<ReleasePair> {
    let mut pairs = Vec::new();
    let mut added = Vec::new();
    for new in now {
        let is_namesake = |old: &ReleaseManifests| old.object.key() == new.object.key();
        let in_same_file = before.iter().position(|old| is_namesake(old) && old.file == new.file);
        match in_same_file.or_else(|| before.iter().position(is_namesake)) {
            Some(index) => pairs.push(ReleasePair {
                label: new.label(now),
                old: vec![before.remove(index)],
                new: vec![new.clone()],
            }),
            None => added.push(new.clone()),
        }
    }
    for kind in ["Application", "HelmRelease"] {
        let old = Vec::from_iter(before.extract_if(.., |old| old.object.kind() == kind));
        if counts_removals && !old.is_empty() {
            let label = Vec::from_iter(old.iter().map(|old| old.object.name())).join(", ");
            let new = added.extract_if(.., |new| new.object.kind() == kind).collect();
            pairs.push(ReleasePair { label, old, new });
        }
    }
    pairs.extend(added.into_iter().map(|new| ReleasePair { label: new.label(now), old: Vec::new(), new: vec![new] }));
    pairs
}
