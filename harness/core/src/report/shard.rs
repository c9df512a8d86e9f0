//! Splits a run between machines.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MAX_SHARDS: usize = 10_000;

/// `--shard I/N`. The index counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// What a shard's report says of the whole run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardInfo {
    pub index: usize,
    pub count: usize,
    /// The trials of all shards together, not counting repetitions.
    pub total: usize,
    /// A digest of those trials and the settings, the same in every shard.
    pub run: String,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) if (1..=count).contains(&index) && count <= MAX_SHARDS => {
                Ok(Self { index, count })
            }
            _ => Err(format!("write I/N, such as 1/4, with I from 1 to N and N up to {MAX_SHARDS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Shard {
    /// Keeps this shard's items in their order. They are dealt out like cards, sorted by `key`: so their order does
    /// not matter, shards differ in size by at most one, and each gets its share of the items with a like key.
    pub fn take<T>(self, items: Vec<T>, key: impl Fn(&T) -> String, settings: &str) -> (Vec<T>, ShardInfo) {
        let mut sorted: Vec<(String, usize)> = items.iter().map(key).zip(0..).collect();
        sorted.sort();
        let mut own = vec![false; items.len()];
        sorted.iter().skip(self.index - 1).step_by(self.count).for_each(|(_, position)| own[*position] = true);
        let hash = (sorted.iter())
            .fold(Sha256::new_with_prefix(settings), |hash, (key, _)| hash.chain_update([0]).chain_update(key));
        let run = hex::encode(&hash.finalize()[..8]);
        let part = ShardInfo { index: self.index, count: self.count, total: items.len(), run };
        (items.into_iter().zip(own).filter_map(|(item, own)| own.then_some(item)).collect(), part)
    }
}

impl ShardInfo {
    /// Whether driftsim could have written this for a shard that has no trials, or has some.
    pub(super) fn is_possible(&self, is_empty: bool) -> bool {
        (1..=self.count).contains(&self.index) && (self.index > self.total) == is_empty && self.count <= MAX_SHARDS
    }

    /// How many trials the shard with this index has.
    pub(super) fn size_of(&self, index: usize) -> usize {
        (self.total + 1).saturating_sub(index).div_ceil(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_hold_every_item_once_whatever_the_order() {
        let items: Vec<usize> = (0..23).collect();
        for count in [1, 2, 5, 23, 30] {
            let mut all = Vec::new();
            for index in 1..=count {
                let take = |items: Vec<usize>| Shard { index, count }.take(items, usize::to_string, "");
                let (own, part) = take(items.clone());
                let (mut reversed, same) = take((0..23).rev().collect());
                reversed.reverse();
                assert_eq!((&own, &part, own.len()), (&reversed, &same, part.size_of(index)));
                all.extend(own);
            }
            all.sort();
            assert_eq!(all, items);
        }
    }

    #[test]
    fn only_an_index_within_the_count_is_a_shard() {
        assert_eq!("2/3".parse(), Ok(Shard { index: 2, count: 3 }));
        for text in ["0/3", "4/3", "1/0", "1", "a/b", "-1/2", "1/99999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
