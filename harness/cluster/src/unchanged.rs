//! Measures how long something has stayed the same.

use std::time::{Duration, Instant};

use driftsim_host::clock::Clock;

/// The value that was last observed, and the time at which it was first observed.
pub struct Unchanged<T> {
    clock: Clock,
    value: Option<T>,
    since: Instant,
}

impl<T: PartialEq> Unchanged<T> {
    pub fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), value: None, since: clock.now() }
    }

    /// Takes in the present value, and returns for how long every observation has had it.
    pub fn observe(&mut self, value: T) -> Duration {
        if self.value.as_ref() != Some(&value) {
            self.value = Some(value);
            self.since = self.clock.now();
        }
        self.clock.since(self.since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_counts_from_the_first_sight_of_the_present_value() {
        let clock = Clock::manual();
        let mut unchanged = Unchanged::new(&clock);
        for (value, seconds) in [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("a", 0), ("a", 1)] {
            clock.advance(Duration::from_secs(1));
            assert_eq!(unchanged.observe(value).as_secs(), seconds);
        }
    }
}
