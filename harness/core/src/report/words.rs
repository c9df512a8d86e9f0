//! Counts and lists, as the sentences of a report have them.

use std::collections::BTreeSet;

/// A longer list of objects ends in a count.
pub(super) const LISTED: usize = 4;

/// A number with its noun, such as `1 trial` and `2 trials`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The items in their order, each once.
pub(super) fn distinct<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// The items with commas between them. A long list ends in a count of the rest.
pub(super) fn short_list(mut items: Vec<String>) -> String {
    if items.len() > LISTED + 1 {
        let more = items.split_off(LISTED).len();
        return format!("{} and {more} more", items.join(", "));
    }
    items.join(", ")
}
