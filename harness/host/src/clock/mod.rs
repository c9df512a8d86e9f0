//! The one source of time for every wait that can change a verdict.
//!
//! [`Wait`] is the table of their lengths, and a [`Clock`] measures them. Tests use a [manual](Clock::manual) clock,
//! which moves only when it is told to. Polling intervals decide nothing, and are not in the table.

mod waits;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use driftsim_core::InputError;

pub use self::waits::Wait;

/// The environment variable that multiplies the short waits.
const SCALE_VARIABLE: &str = "DRIFTSIM_WAIT_SCALE";
/// At this scale every short wait is longer than the deadline around it, so a larger one is a mistake.
const LARGEST_SCALE: f64 = 1000.0;

/// Tells the time and the length of each [`Wait`]. Clones of a manual clock share its time.
#[derive(Clone, Debug)]
pub struct Clock {
    /// The factor for the short waits.
    scale: f64,
    /// The time of a manual clock. A real clock has none.
    manual_time: Option<Arc<Mutex<Instant>>>,
}

impl Clock {
    /// Returns the machine's clock, with the short waits multiplied by `DRIFTSIM_WAIT_SCALE` if that is set.
    pub fn from_env() -> Result<Self, InputError> {
        let setting = std::env::var_os(SCALE_VARIABLE).unwrap_or_default();
        Ok(Self { scale: parse_scale(&setting.to_string_lossy())?, manual_time: None })
    }

    /// Returns a clock that stands still between calls of [`advance`](Self::advance).
    pub fn manual() -> Self {
        Self { scale: 1.0, manual_time: Some(Arc::new(Mutex::new(Instant::now()))) }
    }

    /// Returns the same clock with another factor for the short waits.
    #[must_use]
    pub fn with_scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Moves a manual clock forward. Panics on a real one.
    pub fn advance(&self, by: Duration) {
        *self.manual_time.as_ref().expect("only a manual clock can be advanced").lock().unwrap() += by;
    }

    pub fn now(&self) -> Instant {
        self.manual_time.as_ref().map_or_else(Instant::now, |time| *time.lock().unwrap())
    }

    /// Returns the time that has passed since an earlier [`now`](Self::now).
    pub fn since(&self, earlier: Instant) -> Duration {
        self.now().saturating_duration_since(earlier)
    }

    /// Returns the length of a wait at this clock's scale.
    pub fn duration(&self, wait: Wait) -> Duration {
        let length = wait.length();
        length.fixed + length.scaled.mul_f64(self.scale)
    }

    /// Starts a timer for a wait of the table.
    pub fn start(&self, wait: Wait) -> Timer {
        self.start_for(self.duration(wait))
    }

    /// Starts a timer for a length that the user or an object states, such as a release's timeout.
    pub fn start_for(&self, limit: Duration) -> Timer {
        Timer { clock: self.clone(), started: self.now(), limit }
    }
}

/// Reads the value of `DRIFTSIM_WAIT_SCALE`. An empty one counts as unset.
fn parse_scale(setting: &str) -> Result<f64, InputError> {
    if setting.is_empty() {
        return Ok(1.0);
    }
    let scale = setting.parse().ok().filter(|scale| *scale > 0.0 && *scale <= LARGEST_SCALE);
    scale.ok_or_else(|| {
        InputError::new(format!("{SCALE_VARIABLE} is `{setting}`"))
            .help(format!("set it to a number above 0 and up to {LARGEST_SCALE}, such as 4 on a slow machine"))
    })
}

/// One running wait.
#[derive(Clone, Debug)]
pub struct Timer {
    clock: Clock,
    started: Instant,
    limit: Duration,
}

impl Timer {
    /// Whether the whole length has passed since the start or the last restart.
    pub fn has_expired(&self) -> bool {
        self.elapsed() >= self.limit
    }

    pub fn restart(&mut self) {
        self.started = self.clock.now();
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.since(self.started)
    }

    /// Returns the time until the timer expires, or zero once it has.
    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.elapsed())
    }

    /// Returns the whole length of the wait.
    pub fn limit(&self) -> Duration {
        self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_is_a_positive_number() {
        for (setting, scale) in [("", 1.0), ("0.25", 0.25), ("4", 4.0), ("1000", 1000.0)] {
            assert_eq!(parse_scale(setting).ok(), Some(scale), "{setting}");
        }
        for setting in ["0", "-1", "fast", "4s", "NaN", "inf", "1e30"] {
            let error = parse_scale(setting).unwrap_err().to_string();
            assert!(error.contains(&format!("DRIFTSIM_WAIT_SCALE is `{setting}`")), "{error}");
        }
    }

    #[test]
    fn the_scale_changes_neither_a_deadline_nor_another_programs_period() {
        for (wait, scale, millis) in [
            (Wait::UncertainController, 0.25, 2_000),
            (Wait::UncertainController, 4.0, 32_000),
            (Wait::Settle, 0.25, 180_000),
            (Wait::StuckWorkload, 0.25, 2_250),
            (Wait::StuckWorkload, 4.0, 6_000),
        ] {
            assert_eq!(Clock::manual().with_scale(scale).duration(wait).as_millis(), millis, "{wait:?} at {scale}");
        }
    }

    #[test]
    fn a_timer_expires_with_its_clock_and_starts_over_when_restarted() {
        let clock = Clock::manual();
        let mut timer = clock.start(Wait::Settle);
        clock.advance(Duration::from_secs(179));
        assert!(!timer.has_expired());
        assert_eq!(timer.remaining(), Duration::from_secs(1));
        clock.advance(Duration::from_secs(1));
        assert!(timer.has_expired());
        timer.restart();
        assert_eq!(timer.remaining(), timer.limit());
    }
}
