//! Which version to try next, to find where a finding comes or goes.

/// What the trials of one version showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Observation {
    Untried,
    Present,
    Absent,
    /// Neither good nor bad.
    Inconclusive,
}

/// The pairs of decided versions that differ and have no decided one between them.
pub(super) fn changes(seen: &[Observation]) -> Vec<(usize, usize)> {
    neighbours(seen).into_iter().filter(|(low, high)| seen[*low] != seen[*high]).collect()
}

/// The pairs of decided versions that have no decided one between them.
fn neighbours(seen: &[Observation]) -> Vec<(usize, usize)> {
    let decided: Vec<usize> =
        (0..seen.len()).filter(|index| matches!(seen[*index], Observation::Present | Observation::Absent)).collect();
    decided.windows(2).map(|pair| (pair[0], pair[1])).collect()
}

/// The version to try next: first the ends, then the middle of a change. While all versions agree, a fault and its fix
/// may both lie between them.
pub(super) fn next(seen: &[Observation]) -> Option<usize> {
    let open = |index: &usize| seen[*index] != Observation::Inconclusive;
    let untried = |index: &usize| seen[*index] == Observation::Untried;
    let middle =
        |(low, high): (usize, usize)| (low..high).filter(untried).min_by_key(|index| (2 * index).abs_diff(low + high));
    let end = [(0..seen.len()).find(open), (0..seen.len()).rfind(open)].into_iter().flatten().find(untried);
    let mut gaps = changes(seen);
    if gaps.is_empty() {
        gaps = neighbours(seen);
        gaps.sort_by_key(|(low, high)| std::cmp::Reverse(high - low));
    }
    end.or_else(|| gaps.into_iter().find_map(middle))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `x` has the finding, `.` has not, and `?` is inconclusive. Returns the changes and the number of trials.
    fn search(history: &str) -> (Vec<(usize, usize)>, usize) {
        let mut seen = vec![Observation::Untried; history.len()];
        while let Some(index) = next(&seen) {
            seen[index] = match history.as_bytes()[index] {
                b'x' => Observation::Present,
                b'.' => Observation::Absent,
                _ => Observation::Inconclusive,
            };
        }
        (changes(&seen), seen.iter().filter(|one| **one != Observation::Untried).count())
    }

    #[test]
    fn one_change_is_found_by_halving_wherever_it_is() {
        for first in 1..33 {
            for (before, after) in [(".", "x"), ("x", ".")] {
                let history = before.repeat(first) + &after.repeat(33 - first);
                assert_eq!(search(&history), (vec![(first - 1, first)], 7), "{history}");
            }
        }
    }

    #[test]
    fn a_fault_and_its_fix_are_both_found_between_ends_that_agree() {
        for fault in 1..9 {
            for fix in fault + 1..10 {
                let history = ".".repeat(fault) + &"x".repeat(fix - fault) + &".".repeat(10 - fix);
                assert_eq!(search(&history).0, [(fault - 1, fault), (fix - 1, fix)], "{history}");
            }
        }
        assert_eq!(search("....."), (vec![], 5));
    }

    #[test]
    fn an_inconclusive_version_is_neither_good_nor_bad() {
        assert_eq!(search("...?..xx").0, [(5, 6)]);
        assert_eq!(search("..??xxxx").0, [(1, 4)]);
        assert_eq!(search("??.xxx??").0, [(2, 3)]);
        assert_eq!(search("????"), (vec![], 4));
    }
}
