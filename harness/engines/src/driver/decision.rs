//! Decides what to do next while units converge. It sees only their progress and a clock, and touches no cluster.

use std::collections::BTreeMap;

use driftsim_core::object::ObjectKey;
use driftsim_host::clock::{Clock, Timer, Wait};

use super::{Attempt, DriverWaits, Progresses, Retry, UnitProgress, UnitSet};

/// A unit whose failure reads differently each time is tried this often, which is Argo CD's default.
const MOST_RETRIES: usize = 5;

/// What [`converge`](super::converge()) does next.
#[derive(Debug, PartialEq)]
pub(super) enum NextMove {
    /// The progress has just changed, so more may be due at once.
    Poll,
    /// A controller is at work, or a waiting unit has time left.
    Pause,
    /// No controller is at work. That counts only if it is still so when the cluster has settled.
    Settle,
    ReleaseHeldUnits,
    Retry(Vec<(ObjectKey, Attempt)>),
    LookAgain(Attempt),
    Finish,
    /// These units are working, and nothing has shown of it for the whole of [`DriverWaits::silence`].
    TimeOut(Vec<ObjectKey>),
}

/// Changes whenever an object of the user's is written or deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct WriteMark {
    pub objects: usize,
    pub newest_version: u64,
}

/// The retries of one unit so far.
#[derive(Default)]
struct Retries {
    count: usize,
    /// The failure that the latest retry answered.
    failure: String,
    /// The number of units that were ready when the latest try began.
    ready_units: usize,
    /// The engine has been told that a try is its last.
    had_last: bool,
}

/// A settled cluster in which no controller is at work.
struct Standstill {
    progresses: Progresses,
    writes: WriteMark,
    /// Runs since the last write to the cluster.
    quiet: Timer,
    /// Bounds the wait in a cluster that never stays quiet.
    deadline: Timer,
    /// Runs since the engine last looked at the waiting units. `None` before its first look.
    since_look: Option<Timer>,
    had_last_look: bool,
}

/// The state of one convergence, from which the next move follows.
pub(super) struct Convergence {
    clock: Clock,
    set: UnitSet,
    last: Progresses,
    /// Runs since any unit's progress last changed.
    unchanged: Timer,
    standstill: Option<Standstill>,
    may_hold_units: bool,
    retries: BTreeMap<ObjectKey, Retries>,
}

impl Convergence {
    pub fn new(clock: Clock, set: UnitSet) -> Self {
        Self {
            unchanged: clock.start(Wait::EngineSilence),
            clock,
            set,
            last: Progresses::new(),
            standstill: None,
            may_hold_units: set == UnitSet::Growing,
            retries: BTreeMap::new(),
        }
    }

    /// Returns the next move for the units' current progress. `writes` is costly, and is called only in a standstill.
    pub fn next(&mut self, now: &Progresses, waits: DriverWaits, writes: impl FnOnce() -> WriteMark) -> NextMove {
        let ready_units = units_with(now, &UnitProgress::Ready).len();
        let working = units_with(now, &UnitProgress::Working);
        for unit in &working {
            self.retries.entry(unit.clone()).or_insert_with(|| Retries { ready_units, ..Retries::default() });
        }
        if self.last != *now {
            self.last = now.clone();
            self.unchanged.restart();
            return NextMove::Poll;
        }
        if !working.is_empty() {
            let is_silent = self.unchanged.elapsed() >= waits.silence;
            return if is_silent { NextMove::TimeOut(working) } else { NextMove::Pause };
        }
        let is_final =
            |progress: &UnitProgress| matches!(progress, UnitProgress::Ready | UnitProgress::Failed(_, Retry::No));
        if self.set == UnitSet::Fixed && now.values().all(is_final) {
            return NextMove::Finish;
        }
        if self.standstill.as_ref().is_none_or(|standstill| standstill.progresses != *now) {
            return NextMove::Settle;
        }
        if ready_units == now.len() {
            return NextMove::Finish;
        }
        if self.may_hold_units {
            self.may_hold_units = false;
            return NextMove::ReleaseHeldUnits;
        }
        let retries = self.take_due_retries(now, ready_units);
        if !retries.is_empty() {
            return NextMove::Retry(retries);
        }
        let some_wait = now.values().any(|progress| matches!(progress, UnitProgress::Waiting(_)));
        match &mut self.standstill {
            Some(standstill) if some_wait => standstill.next(&self.clock, writes()),
            _ => NextMove::Finish,
        }
    }

    /// Notes that the cluster has settled after [`NextMove::Settle`].
    pub fn note_settled(&mut self, waits: DriverWaits, writes: WriteMark) {
        self.standstill = Some(Standstill {
            progresses: self.last.clone(),
            writes,
            quiet: self.clock.start_for(waits.standstill),
            deadline: self.clock.start(Wait::WaitingUnit),
            since_look: None,
            had_last_look: false,
        });
    }

    /// Notes that the engine has been given work, so the cluster has to settle again.
    pub fn note_new_work(&mut self) {
        self.standstill = None;
    }

    /// Returns the failed units that get a further try, and counts that try.
    fn take_due_retries(&mut self, now: &Progresses, ready_units: usize) -> Vec<(ObjectKey, Attempt)> {
        let mut due = Vec::new();
        for (unit, progress) in now {
            let UnitProgress::Failed(failure, retry) = progress else { continue };
            let earlier = self.retries.entry(unit.clone()).or_default();
            // A unit that may have lost a race with another gets a further try, so that no verdict depends on a race.
            let others_came_up = ready_units > earlier.ready_units;
            let fails_differently = earlier.failure != *failure && earlier.count < MOST_RETRIES;
            let attempt = match retry {
                _ if others_came_up => Attempt::Another,
                Retry::Later | Retry::Endless if fails_differently => Attempt::Another,
                Retry::Later if !earlier.had_last => Attempt::Last,
                _ => continue,
            };
            let had_last = attempt == Attempt::Last;
            *earlier = Retries { count: earlier.count + 1, failure: failure.clone(), ready_units, had_last };
            due.push((unit.clone(), attempt));
        }
        due
    }
}

impl Standstill {
    /// A wait is final only when the engine has looked once more, after the quiet time, and still names the same obstacle.
    fn next(&mut self, clock: &Clock, writes: WriteMark) -> NextMove {
        if writes != self.writes {
            self.writes = writes;
            self.quiet.restart();
        }
        let is_over = self.quiet.has_expired() || self.deadline.has_expired();
        if is_over && self.had_last_look {
            return NextMove::Finish;
        }
        self.had_last_look = is_over;
        if is_over {
            return NextMove::LookAgain(Attempt::Last);
        }
        if self.since_look.as_ref().is_none_or(Timer::has_expired) {
            self.since_look = Some(clock.start(Wait::BetweenLooks));
            return NextMove::LookAgain(Attempt::Another);
        }
        NextMove::Pause
    }
}

fn units_with(progresses: &Progresses, wanted: &UnitProgress) -> Vec<ObjectKey> {
    progresses.iter().filter(|(_, progress)| *progress == wanted).map(|(unit, _)| unit.clone()).collect()
}
