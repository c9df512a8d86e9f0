//! Which route to try next. A route is the versions that it stops at between its ends, by their index.

use std::collections::VecDeque;

use semver::Version;

/// Hands out routes with the fewest stops first, and none that starts as one that has failed.
pub struct Routes {
    /// The versions between the ends, the likeliest stop first.
    order: Vec<usize>,
    queue: VecDeque<Vec<usize>>,
}

impl Routes {
    /// `versions` go from the lowest up, with both ends.
    pub fn new(versions: &[Version]) -> Self {
        // Makers mend an upgrade in the last release of a major or a minor line.
        let likelihood = |index: &usize| {
            let own = &versions[*index];
            let next = &versions[index + 1];
            (own.major == next.major, own.minor == next.minor, std::cmp::Reverse(*index))
        };
        let mut order: Vec<usize> = (1..versions.len() - 1).collect();
        order.sort_by_key(likelihood);
        Self { order, queue: [Vec::new()].into() }
    }

    pub fn next(&mut self) -> Option<Vec<usize>> {
        self.queue.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Says that `route` may get to its last stop, but not from there to the end. A further stop may help.
    pub fn extend(&mut self, route: &[usize]) {
        let later = self.order.iter().filter(|stop| route.last().is_none_or(|last| *stop > last));
        self.queue.extend(later.map(|stop| [route, &[*stop]].concat()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first route whose hops all work, and the number of routes tried.
    fn search(works: impl Fn(usize, usize) -> bool) -> (Option<Vec<usize>>, usize) {
        let versions = "1.0.0 1.0.1 1.1.0 1.1.1 1.2.0 2.0.0 2.0.1 2.1.0".split(' ').map(|text| text.parse().unwrap());
        let mut routes = Routes::new(&versions.collect::<Vec<_>>());
        let mut tried = 0;
        while let Some(route) = routes.next() {
            tried += 1;
            let whole = [&[0], &route[..], &[7]].concat();
            match whole.windows(2).position(|hop| !works(hop[0], hop[1])) {
                None => return (Some(route), tried),
                Some(hop) if hop == route.len() => routes.extend(&route),
                Some(_) => {}
            }
        }
        (None, tried)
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
