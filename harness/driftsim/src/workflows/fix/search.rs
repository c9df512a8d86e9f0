//! Which route to try next.

use anyhow::Result;

use super::{
    assess::Assessment,
    route::{CandidateKind, FixRoute},
};

/// Runs a route on a fresh cluster. `None` if no more trials may start.
pub type RouteRunner<'a> = &'a mut dyn FnMut(&FixRoute) -> Result<Option<Assessment>>;

/// A route, and what its trial has shown.
#[derive(Clone)]
pub struct AssessedRoute {
    pub route: FixRoute,
    pub assessment: Assessment,
}

/// The routes that have been tried for one matrix cell, and the choice of the next.
pub struct RemedySearch<'a> {
    pub tried: Vec<AssessedRoute>,
    /// Whether a route was left untried.
    pub is_cut_short: bool,
    run_route: RouteRunner<'a>,
}

impl<'a> RemedySearch<'a> {
    pub fn new(run_route: RouteRunner<'a>) -> Self {
        Self { tried: Vec::new(), is_cut_short: false, run_route }
    }

    /// Runs a route, unless it has been tried. Returns its index in `tried`, or `None` if no more trials may start.
    pub fn attempt(&mut self, route: &FixRoute) -> Result<Option<usize>> {
        if let Some(known) = self.tried.iter().position(|tried| tried.route == *route) {
            return Ok(Some(known));
        }
        let assessment = (self.run_route)(route)?;
        self.is_cut_short |= assessment.is_none();
        Ok(assessment.map(|assessment| {
            self.tried.push(AssessedRoute { route: route.clone(), assessment });
            self.tried.len() - 1
        }))
    }

    /// Adds to a tried route until it passes: first the mildest remedy for each obstacle, then the next for each.
    pub fn extend(&mut self, start: usize) -> Result<Option<usize>> {
        let AssessedRoute { route, assessment } = self.tried[start].clone();
        if assessment.passes() || assessment.fails_early || assessment.doubt.is_some() {
            return Ok(assessment.passes().then_some(start));
        }
        let obstacles = &assessment.obstacles;
        for choice in 0..obstacles.iter().map(|obstacle| obstacle.remedies.len()).max().unwrap_or_default() {
            let remedies =
                obstacles.iter().filter_map(|obstacle| obstacle.remedies.get(choice).or(obstacle.remedies.last()));
            let Some(next) = self.attempt(&route.with(remedies.flatten()))? else { break };
            let stays = |told: &String| self.tried[next].assessment.obstacles.iter().any(|own| own.told == *told);
            if next != start
                && !obstacles.iter().all(|obstacle| stays(&obstacle.told))
                && let Some(found) = self.extend(next)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Drops the steps that a route does as well without, the most invasive first.
    pub fn shorten(&mut self, mut best: usize) -> Result<usize> {
        let mut candidates = self.tried[best].route.candidates.clone();
        candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.kind));
        for candidate in candidates {
            // Each of these answers a finding on its own object or value, and there may be dozens. One trial serves them all.
            let is_alike = |kind| {
                kind == candidate.kind
                    && [CandidateKind::Value, CandidateKind::Pin, CandidateKind::Keep, CandidateKind::Migration]
                        .contains(&kind)
            };
            let mut shorter = self.tried[best].route.clone();
            shorter.candidates.retain(|own| *own != candidate && !is_alike(own.kind));
            best = self.prefer(&shorter, best)?;
        }
        self.prefer(&FixRoute { applies_crds_on_the_way: false, ..self.tried[best].route.clone() }, best)
    }

    /// Tries a `shorter` route. Returns its index if it does as well as the one at `best`, and else that one.
    fn prefer(&mut self, shorter: &FixRoute, best: usize) -> Result<usize> {
        let Some(next) = self.attempt(shorter)? else { return Ok(best) };
        let new = &self.tried[next].assessment;
        Ok(if new.is_clear() && new.is_no_worse_than(&self.tried[best].assessment) { next } else { best })
    }
}

#[cfg(test)]
mod tests {
    use driftsim_core::config::NoteStep;

    use super::*;
    use crate::workflows::fix::{assess::Blocker, route::Candidate};

    /// `world` gives the obstacles that a set of one-letter steps meets, each as the letters of its remedies.
    fn search(limit: usize, world: impl Fn(&str) -> Vec<&'static str>) -> (Option<String>, Vec<String>, bool) {
        let letters =
            |route: &FixRoute| String::from_iter(route.candidates.iter().map(|candidate| &*candidate.summary));
        let remedy = |c: char| vec![Candidate::new(CandidateKind::Patch, c, [NoteStep::Set(c.into())])];
        let mut count = 0;
        let mut run_route = |route: &FixRoute| {
            count += 1;
            let obstacle = |told: &str| Blocker { told: told.into(), remedies: told.chars().map(remedy).collect() };
            let obstacles = world(&letters(route)).into_iter().map(obstacle).collect();
            Ok((count <= limit).then(|| Assessment { obstacles, ..Assessment::default() }))
        };
        let mut search = RemedySearch::new(&mut run_route);
        search.attempt(&FixRoute::default()).unwrap();
        let found = search.extend(0).unwrap().map(|found| search.shorten(found).unwrap());
        let tried: Vec<String> = search.tried.iter().map(|tried| letters(&tried.route)).collect();
        (found.map(|found| tried[found].clone()), tried, search.is_cut_short)
    }

    #[test]
    fn a_remedy_that_does_not_help_gives_way_to_the_next() {
        let (found, tried, _) = search(9, |taken| if taken.contains('b') { vec![] } else { vec!["abc"] });
        assert_eq!((found.as_deref(), tried), (Some("b"), ["", "a", "b"].map(String::from).to_vec()));
    }

    #[test]
    fn a_step_uncovers_the_next_obstacle_and_goes_if_the_next_step_is_enough() {
        let both = |taken: &str| Vec::from_iter(["a", "b"].into_iter().find(|step| !taken.contains(step)));
        assert_eq!(search(9, both).0.as_deref(), Some("ab"));
        assert_eq!(search(9, |taken| if taken.contains('b') { vec![] } else { both(taken) }).0.as_deref(), Some("b"));
    }

    #[test]
    fn the_search_ends_with_its_remedies_or_at_its_limit() {
        let outcome = |limit| search(limit, |_| vec!["abc"]);
        assert!(matches!(outcome(9), (None, tried, false) if tried.len() == 4));
        assert!(matches!(outcome(2), (None, tried, true) if tried.len() == 2));
    }
}
