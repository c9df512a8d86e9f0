//! Forced passes with unchanged input. A loop shows in them as the lack of a fixed point.

use anyhow::Result;
use driftsim_core::{
    plan::Unit,
    recording::{Event, Phase},
};
use driftsim_engines::{ForcedPass as Pass, helm::await_next_second};

use super::session::Session;

/// An engine that still acts after this many passes in a row has no fixed point.
const PASSES_IN_A_ROW: usize = 3;

pub(super) const PLAIN: Pass = Pass { new_commit: false };

impl Session<'_> {
    /// Runs `passes`, then more plain ones while the engine still acts, or with `until_settled` still sees work.
    pub fn rounds(&mut self, unit: &Unit, passes: &[Pass], until_settled: bool) -> Result<()> {
        let mut in_a_row = 0;
        let mut busy = false;
        for number in 1.. {
            let extra = (busy && in_a_row < PASSES_IN_A_ROW).then_some(PLAIN);
            let Some(pass) = passes.get(number as usize - 1).copied().or(extra) else { break };
            let (acted, settled) = self.round(unit, number, pass)?;
            busy = acted || (until_settled && !settled);
            in_a_row = if pass.new_commit || !busy { 0 } else { in_a_row + 1 };
        }
        Ok(())
    }

    /// One pass over `unit`, then one over all others that may have something to do, since two can fight over an object.
    /// Returns whether the engine acted, and whether it says that all is settled.
    pub fn round(&mut self, unit: &Unit, number: u32, pass: Pass) -> Result<(bool, bool)> {
        if number == 1 {
            self.catch_up()?;
        }
        self.advance_clock()?;
        self.recorder.record(Event::Round { number, new_commit: pass.new_commit });
        let others = self.units.take_stale(&unit.name);
        let mut states = self.engine.reconcile(&[unit], pass)?;
        states.extend(self.engine.reconcile(&Vec::from_iter(&others), PLAIN)?);
        self.settle()?;
        let acted = self.catch_up()?.engine_acted;
        self.record_stored(unit)?;
        let settled = states.iter().all(|state| state.phase == Phase::Settled);
        for mut state in states {
            // A repository's engine speaks for many units, and does not follow what each pass writes.
            if acted
                && matches!(state.phase, Phase::Settled | Phase::Differs)
                && self.context.plan.repositories().next().is_some()
            {
                state.phase = Phase::Acted;
            }
            if state.phase != Phase::Settled {
                self.units.mark_stale(&state.unit);
            }
            self.recorder.record(Event::Engine(state));
        }
        Ok((acted, settled))
    }

    /// In real life no two passes fall within one second, so a chart that reads the clock must not get by on that.
    pub fn advance_clock(&self) -> Result<()> {
        if self.calls_now { await_next_second() } else { Ok(()) }
    }
}
