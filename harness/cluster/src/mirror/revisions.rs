//! Shows that a copy is complete without listing every kind.
//!
//! Each write to etcd takes the next revision, and its watch event carries that number. A copy that has seen every
//! number up to the store's has missed nothing. A number stays unseen for a write that no watch shows, such as the
//! table of node ports; the barrier then lists.

use std::collections::BTreeSet;

/// The revisions that watch events have carried since the last completed barrier.
#[derive(Default)]
pub(super) struct Revisions(BTreeSet<u64>);

impl Revisions {
    pub fn insert(&mut self, revision: u64) {
        self.0.insert(revision);
    }

    /// Counts the revisions after `complete`, up to `wanted`, that have not been seen. Forgets the earlier ones.
    pub fn missing(&mut self, complete: u64, wanted: u64) -> u64 {
        self.0 = self.0.split_off(&(complete + 1));
        wanted.saturating_sub(complete) - self.0.range(..=wanted).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_revisions_between_the_two_count() {
        let mut seen = Revisions([3, 5, 6, 8, 11].into());
        assert_eq!(seen.missing(4, 6), 0);
        assert_eq!(seen.missing(4, 9), 2);
        assert_eq!(seen.missing(6, 8), 1);
        assert_eq!(seen.missing(9, 8), 0);
    }
}
