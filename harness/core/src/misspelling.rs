//! Tells a slip of the fingers from another name.

/// The length from which a name can be taken for misspelt. Shorter names differ by one letter too often.
const SHORTEST: usize = 5;

/// Whether `word` is `known` with two neighbours swapped, or with one character dropped, added or replaced.
///
/// Names of siblings, such as `db-1` and `db-2` or `db-ro` and `db-rw`, are none: the slip must lie in a longer word, and be no digit.
pub fn is_misspelling(word: &str, known: &str) -> bool {
    if strsim::osa_distance(word, known) != 1 {
        return false;
    }
    let is_swap = strsim::levenshtein(word, known) == 2;
    if known.len() + usize::from(is_swap) < SHORTEST {
        return false;
    }
    let digits = |name: &str| name.replace(|letter: char| !letter.is_ascii_digit(), "");
    let is_separator = |letter: char| !letter.is_alphanumeric();
    let differing = word.split(is_separator).zip(known.split(is_separator)).find(|(own, other)| own != other);
    let least = if word.len() == known.len() { SHORTEST } else { 3 };
    digits(word) == digits(known)
        && (is_swap || differing.is_none_or(|(own, other)| own.len().max(other.len()) >= least))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_a_sibling() {
        for (word, known, expected) in [
            ("shop-logni", "shop-login", true),
            ("mian", "main", true),
            ("shop-logn", "shop-login", true),
            ("shop-logim", "shop-login", true),
            ("shoplogin", "shop-login", true),
            ("shop-tsl", "shop-tls", true),
            ("shop-login", "shop-login", false),
            ("shop-login2", "shop-login", false),
            ("shard-1", "shard-2", false),
            ("store-ro", "store-rw", false),
            ("sns-login", "sqs-login", false),
            ("dbs", "db", false),
        ] {
            assert_eq!(is_misspelling(word, known), expected, "{word}");
        }
    }
}
