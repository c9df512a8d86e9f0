//! Splits a run between machines, and checks that its parts fit together again.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{SavedReport, counted};
use crate::InputError;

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
    pub(super) fn is_possible(&self, is_empty: bool) -> bool {
        (1..=self.count).contains(&self.index) && (self.index > self.total) == is_empty && self.count <= MAX_SHARDS
    }

    fn size_of(&self, index: usize) -> usize {
        (self.total + 1).saturating_sub(index).div_ceil(self.count)
    }
}

/// Refuses results, each with its file's name, that are not parts of one run. Returns what is missing from it.
pub fn check_parts(results: &[(String, SavedReport)]) -> Result<Vec<String>, InputError> {
    let Some((first_file, first)) = results.first() else { return Ok(Vec::new()) };
    let whole = |report: &SavedReport| report.shard.as_ref().map(|part| (part.count, part.total, part.run.clone()));
    let mut shards = BTreeMap::new();
    let mut trials = BTreeMap::new();
    for (file, report) in results {
        let refuse = |message: String, help: &str| Err(InputError::new(message).in_file(file).help(help));
        if whole(report) != whole(first) {
            let help = "give every shard the same driftsim, scenarios and flags, and merge each run by itself";
            return refuse(format!("this is not a shard of the same run as {first_file}"), help);
        }
        if let Some(part) = &report.shard
            && let Some(other) = shards.insert(part.index, file)
        {
            return refuse(format!("shard {}/{} is in {other} too", part.index, part.count), "leave one of them out");
        }
        for trial in &report.trials {
            if let Some(other) = trials.insert(&trial.name, file).filter(|other| *other != file) {
                return refuse(format!("trial {} is in {other} too", trial.name), "leave one of them out");
            }
        }
    }
    let Some(part) = &first.shard else { return Ok(Vec::new()) };
    let lack = |index: usize| {
        let shard = Shard { index, count: part.count };
        let size = part.size_of(index);
        let own = results.iter().find(|(_, report)| report.shard.as_ref().is_some_and(|own| own.index == index));
        match own.map_or(0, |(_, report)| report.trials.len()) {
            held if held >= size => None,
            0 => Some(format!("shard {shard} is missing, with {}", counted(size, "trial"))),
            held => Some(format!("shard {shard} holds only {held} of its {size} trials")),
        }
    };
    Ok((1..=part.count).filter_map(lack).collect())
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
