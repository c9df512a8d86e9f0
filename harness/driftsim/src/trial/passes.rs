//! Forced passes with unchanged input. A loop shows in them as the lack of a fixed point.

use std::time::SystemTime;

use anyhow::Result;
use driftsim_core::{
    plan::Unit,
    recording::{Event, Outcome, Phase},
};
use driftsim_engines::{ForcedPass, helm::await_second_after};

use super::{releases::Releases, storage, testbed::Testbed};

/// An engine that still acts after this many passes in a row has no fixed point.
const PASSES_IN_A_ROW: usize = 3;

/// The forced passes of one step. The recording calls each a round.
pub(super) struct Passes<'s, 'a> {
    pub testbed: &'s mut Testbed<'a>,
    pub releases: &'s mut Releases,
    /// The release that the step acts on.
    pub unit: &'s Unit,
}

/// How one pass went.
struct PassResult {
    /// The engine changed an object or wrote a revision.
    acted: bool,
    /// The engine says that it has nothing left to do.
    settled: bool,
}

impl Passes<'_, '_> {
    /// The passes after a delivery. After a failure, a single one shows whether the engine tries again.
    pub fn after_delivery(mut self, outcome: &Outcome, unchanged: bool) -> Result<()> {
        if *outcome == Outcome::Succeeded {
            let mut planned = self.testbed.engine.describe().passes;
            // An unchanged delivery was itself the new commit.
            if unchanged && planned.iter().any(|pass| pass.new_commit) {
                planned = vec![ForcedPass::PLAIN];
            }
            return self.run(&planned, |result| result.acted || !result.settled);
        }
        if self.testbed.engine.describe().facts.reconciles && *outcome != Outcome::Interrupted {
            self.round(1, ForcedPass::PLAIN)?;
        }
        Ok(())
    }

    /// The passes after a manual change. A difference that the engine only reports calls for no further pass.
    pub fn after_drift(mut self) -> Result<()> {
        self.run(&[ForcedPass::PLAIN], |result| result.acted)
    }

    /// Runs the `planned` passes, and then plain ones for as long as the engine `is_busy`.
    fn run(&mut self, planned: &[ForcedPass], is_busy: fn(PassResult) -> bool) -> Result<()> {
        let mut planned = planned.iter();
        let mut busy = false;
        let mut busy_in_a_row = 0;
        for number in 1.. {
            let pass = match planned.next() {
                Some(pass) => *pass,
                None if busy && busy_in_a_row < PASSES_IN_A_ROW => ForcedPass::PLAIN,
                None => break,
            };
            busy = is_busy(self.round(number, pass)?);
            busy_in_a_row = if busy && !pass.new_commit { busy_in_a_row + 1 } else { 0 };
        }
        Ok(())
    }

    /// One pass over the step's release, then one over all others that may have something to do, since two can fight over
    /// an object.
    fn round(&mut self, number: u32, pass: ForcedPass) -> Result<PassResult> {
        let Self { testbed, releases, unit } = self;
        if number == 1 {
            releases.note_changes(&testbed.catch_up()?);
        }
        advance_clock(releases)?;
        testbed.recorder.record(Event::Round { number, new_commit: pass.new_commit });
        let others = releases.take_stale(&unit.name);
        let mut states = testbed.engine.reconcile(&[*unit], pass)?;
        states.extend(testbed.engine.reconcile(&Vec::from_iter(&others), ForcedPass::PLAIN)?);
        testbed.settle()?;
        releases.last_pass = Some(SystemTime::now());
        let activity = testbed.catch_up()?;
        releases.note_changes(&activity);
        storage::record_newest(testbed, releases, unit)?;
        let acted = activity.engine_acted;
        let settled = states.iter().all(|state| state.phase == Phase::Settled);
        // A repository's engine speaks for many units, and does not follow what each pass writes.
        let acted_unawares = acted && testbed.context.plan.repositories().next().is_some();
        for mut state in states {
            if acted_unawares && matches!(state.phase, Phase::Settled | Phase::Differs) {
                state.phase = Phase::Acted;
            }
            if state.phase != Phase::Settled {
                releases.mark_stale(&state.unit);
            }
            testbed.recorder.record(Event::Engine(state));
        }
        Ok(PassResult { acted, settled })
    }
}

/// Leaves the second of the last pass if some chart reads the clock. In real life no two renderings fall within one second, so such
/// a chart must not pass for stable because two did here.
pub(super) fn advance_clock(releases: &Releases) -> Result<()> {
    releases.last_pass.filter(|_| releases.read_the_clock).map_or(Ok(()), await_second_after)
}
