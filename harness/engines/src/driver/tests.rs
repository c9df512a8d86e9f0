//! The moves of a convergence, for scripted progress and a manual clock.

use std::time::Duration;

use driftsim_core::object::ObjectKey;
use driftsim_host::clock::{Clock, Wait};

use super::{
    Attempt::{Another, Last},
    DriverWaits, Progresses, Retry,
    UnitProgress::{self, Ready, Working},
    UnitSet,
    decision::{Convergence, NextMove, WriteMark},
};

const WAITS: DriverWaits = DriverWaits { standstill: Duration::from_secs(3), silence: Duration::from_secs(400) };

fn key(index: usize) -> ObjectKey {
    ObjectKey::new("", "Unit", None, &index.to_string())
}

fn failed(message: &str, retry: Retry) -> UnitProgress {
    UnitProgress::Failed(message.into(), retry)
}

fn waiting() -> UnitProgress {
    UnitProgress::Waiting("for a Job".into())
}

/// A convergence whose cluster settles at once.
struct Script {
    clock: Clock,
    convergence: Convergence,
    writes: WriteMark,
    settlings: usize,
}

impl Script {
    fn new(set: UnitSet) -> Self {
        let clock = Clock::manual();
        Self { convergence: Convergence::new(clock.clone(), set), clock, writes: WriteMark::default(), settlings: 0 }
    }

    /// Returns the first move for this progress that is neither a poll nor a settling.
    fn show(&mut self, units: &[UnitProgress]) -> NextMove {
        let now: Progresses =
            units.iter().enumerate().map(|(index, progress)| (key(index), progress.clone())).collect();
        loop {
            match self.convergence.next(&now, WAITS, || self.writes) {
                NextMove::Poll => {}
                NextMove::Settle => {
                    self.settlings += 1;
                    self.convergence.note_settled(WAITS, self.writes);
                }
                next => return next,
            }
        }
    }

    fn show_after(&mut self, seconds: u64, units: &[UnitProgress]) -> NextMove {
        self.clock.advance(Duration::from_secs(seconds));
        self.show(units)
    }
}

#[test]
fn only_a_set_that_can_grow_has_to_settle_before_it_ends() {
    for (set, units, settlings) in [
        (UnitSet::Fixed, vec![], 0),
        (UnitSet::Fixed, vec![Ready], 0),
        (UnitSet::Fixed, vec![failed("no", Retry::No)], 0),
        (UnitSet::Growing, vec![], 1),
        (UnitSet::Growing, vec![Ready, Ready], 1),
    ] {
        let mut script = Script::new(set);
        assert_eq!(script.show(&units), NextMove::Finish, "{set:?} {units:?}");
        assert_eq!(script.settlings, settlings, "{set:?} {units:?}");
    }
}

#[test]
fn a_unit_that_works_without_a_sign_times_out_and_any_progress_restarts_the_time() {
    let mut script = Script::new(UnitSet::Growing);
    assert_eq!(script.show(&[Working, Working]), NextMove::Pause);
    assert_eq!(script.show_after(399, &[Ready, Working]), NextMove::Pause);
    assert_eq!(script.show_after(399, &[Ready, Working]), NextMove::Pause);
    assert_eq!(script.show_after(1, &[Ready, Working]), NextMove::TimeOut(vec![key(1)]));
    assert_eq!(script.settlings, 0);
}

#[test]
fn a_failure_is_retried_while_it_changes_and_then_for_a_last_time() {
    let attempts_for = |retry: Retry, messages: &str| {
        let mut script = Script::new(UnitSet::Fixed);
        let attempt = |message: &str| match script.show(&[failed(message, retry)]) {
            NextMove::Retry(units) => Some(units[0].1),
            _ => None,
        };
        messages.split(' ').map_while(attempt).collect::<Vec<_>>()
    };
    assert_eq!(attempts_for(Retry::No, "a a"), []);
    assert_eq!(attempts_for(Retry::Later, "a a a a"), [Another, Last]);
    assert_eq!(attempts_for(Retry::Later, "a b b b"), [Another, Another, Last]);
    assert_eq!(attempts_for(Retry::Later, "a b c d e f g h"), [Another, Another, Another, Another, Another, Last]);
    assert_eq!(attempts_for(Retry::Endless, "a a a"), [Another]);
}

#[test]
fn a_unit_that_may_have_lost_a_race_gets_one_more_try() {
    let mut script = Script::new(UnitSet::Growing);
    assert_eq!(script.show(&[Working, Working]), NextMove::Pause);
    let lost = [Ready, failed("no such kind", Retry::No)];
    assert_eq!(script.show(&lost), NextMove::ReleaseHeldUnits);
    assert_eq!(script.show(&lost), NextMove::Retry(vec![(key(1), Another)]));
    assert_eq!(script.show(&lost), NextMove::Finish);
}

#[test]
fn a_wait_ends_only_after_a_last_look_in_a_quiet_cluster() {
    let mut script = Script::new(UnitSet::Fixed);
    assert_eq!(script.show(&[waiting()]), NextMove::LookAgain(Another));
    assert_eq!(script.show_after(1, &[waiting()]), NextMove::Pause);
    script.writes.newest_version += 1;
    assert_eq!(script.show_after(2, &[waiting()]), NextMove::LookAgain(Another));
    assert_eq!(script.show_after(3, &[waiting()]), NextMove::LookAgain(Last));
    assert_eq!(script.show(&[waiting()]), NextMove::Finish);
}

#[test]
fn a_last_look_that_changes_the_cluster_is_not_the_last() {
    let mut script = Script::new(UnitSet::Fixed);
    script.show(&[waiting()]);
    assert_eq!(script.show_after(3, &[waiting()]), NextMove::LookAgain(Last));
    script.writes.objects += 1;
    assert_eq!(script.show(&[waiting()]), NextMove::LookAgain(Another));
}

#[test]
fn a_cluster_that_never_stays_quiet_does_not_keep_a_wait_alive() {
    let mut script = Script::new(UnitSet::Fixed);
    script.show(&[waiting()]);
    script.writes.newest_version += 1;
    assert_eq!(script.show_after(Wait::WaitingUnit.unscaled().as_secs(), &[waiting()]), NextMove::LookAgain(Last));
    script.writes.newest_version += 1;
    assert_eq!(script.show(&[waiting()]), NextMove::Finish);
}
