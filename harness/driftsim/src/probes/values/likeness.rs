//! How alike the names of two keys are.

use driftsim_core::{is_misspelling, object::FieldPath};

/// How many words two paths share; an equal last key counts for more.
pub(super) fn likeness(old: &FieldPath, new: &FieldPath) -> usize {
    let theirs = words(&new.to_string());
    // A longer word may be part of a compound, as `host` is of `hostname`.
    let is_shared =
        |word: &String| theirs.iter().any(|other| other == word || (word.len() > 3 && other.starts_with(word)));
    let shared = words(&old.to_string()).into_iter().filter(is_shared).count();
    shared + if old.last_key() == new.last_key() { 2 } else { 0 }
}

/// Whether someone who wrote `key` may have meant `known`: they differ at most in case, separators, plurals or by one slip.
pub(super) fn resembles(key: &str, known: &str) -> bool {
    words(key).concat() == words(known).concat() || is_misspelling(&key.to_lowercase(), &known.to_lowercase())
}

/// The words of a name, in lower case and singular. A capital letter after a small one starts a new word.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase().trim_end_matches('s').into()).collect()
}
