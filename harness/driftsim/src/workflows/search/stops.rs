//! The search for a route from one version to another, which `path` and `fix` share.

use std::{cmp::Reverse, collections::VecDeque};

use anyhow::Result;
use semver::Version;

/// What the trial of one route has shown.
pub enum RouteTrial<T> {
    Works(T),
    /// The route may get to its last stop, but not from there to the end. A further stop may help.
    FailsAtLastHop,
    /// No route that starts the same way can work.
    FailsEarlier,
    /// No more trials may start.
    NotRun,
}

/// How a search for a route has ended.
#[derive(Debug, PartialEq, Eq)]
pub enum RouteSearchEnd<T> {
    Found(T),
    /// Every route that could work was tried.
    Exhausted,
    /// Some routes were left untried.
    CutShort,
}

/// Tries routes until one works, those with the fewest stops first. `versions` go from the lowest up, with both ends.
/// `try_route` gets the versions that a route stops at between its ends, by their index.
pub fn find_route<T>(
    versions: &[&Version],
    mut try_route: impl FnMut(&[usize]) -> Result<RouteTrial<T>>,
) -> Result<RouteSearchEnd<T>> {
    // A chart's authors mend an upgrade in the last release of a major or a minor line.
    let mut likeliest_first: Vec<usize> = (1..versions.len() - 1).collect();
    likeliest_first.sort_by_key(|index| {
        let own = versions[*index];
        let next = versions[index + 1];
        (own.major == next.major, own.minor == next.minor, Reverse(*index))
    });
    let mut queue = VecDeque::from([Vec::new()]);
    while let Some(stops) = queue.pop_front() {
        match try_route(&stops)? {
            RouteTrial::Works(found) => return Ok(RouteSearchEnd::Found(found)),
            RouteTrial::NotRun => return Ok(RouteSearchEnd::CutShort),
            RouteTrial::FailsEarlier => {}
            RouteTrial::FailsAtLastHop => {
                let later = likeliest_first.iter().filter(|stop| stops.last().is_none_or(|last| *stop > last));
                queue.extend(later.map(|stop| [&stops[..], &[*stop]].concat()));
            }
        }
    }
    Ok(RouteSearchEnd::Exhausted)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first route whose hops all work, and the number of routes tried.
    fn search(works: impl Fn(usize, usize) -> bool) -> (Option<Vec<usize>>, usize) {
        let numbers = "1.0.0 1.0.1 1.1.0 1.1.1 1.2.0 2.0.0 2.0.1 2.1.0".split(' ');
        let versions: Vec<Version> = numbers.map(|text| text.parse().unwrap()).collect();
        let mut tried = 0;
        let end = find_route(&Vec::from_iter(&versions), |stops| {
            tried += 1;
            let whole = [&[0], stops, &[7]].concat();
            Ok(match whole.windows(2).position(|hop| !works(hop[0], hop[1])) {
                None => RouteTrial::Works(stops.to_vec()),
                Some(hop) if hop == stops.len() => RouteTrial::FailsAtLastHop,
                Some(_) => RouteTrial::FailsEarlier,
            })
        });
        match end.unwrap() {
            RouteSearchEnd::Found(stops) => (Some(stops), tried),
            _ => (None, tried),
        }
    }

    #[test]
    fn the_direct_route_and_then_the_end_of_a_line_come_first() {
        assert_eq!(search(|_, _| true), (Some(vec![]), 1));
        assert_eq!(search(|from, to| to < 5 || from >= 4), (Some(vec![4]), 2));
    }

    #[test]
    fn every_stop_that_is_needed_is_found() {
        let crosses = |from: usize, to: usize, stop: usize| from < stop && stop < to;
        assert_eq!(search(|from, to| !crosses(from, to, 2)).0, Some(vec![2]));
        assert_eq!(search(|from, to| !crosses(from, to, 1) && !crosses(from, to, 5)).0, Some(vec![1, 5]));
        assert_eq!(search(|from, to| to == from + 1).0, Some(vec![1, 2, 3, 4, 5, 6]));
    }

    #[test]
    fn a_hop_that_failed_starts_no_other_route() {
        assert_eq!(search(|_, _| false), (None, 7));
    }
}
