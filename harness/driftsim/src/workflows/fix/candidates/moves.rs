//! Candidates for a fault that shows once the platform has moved.

use driftsim_core::{
    config::NoteStep,
    history::History,
    recording::{StepKind, StepRole},
};

use super::Remedy;
use crate::workflows::fix::route::{Candidate, CandidateKind};

/// Upgrades before the move, for a fault at the step with this `index`. Empty unless a new chart is still to come when
/// the platform moves.
pub fn upgrade_first(history: &History, index: usize) -> Remedy {
    let moved = history.steps.iter().find(|step| step.kind == StepKind::Platform && step.index <= index);
    let digest = |role: StepRole| Some(&history.steps.iter().find(|step| step.role == role)?.chart.as_ref()?.digest);
    let is_to_come = |after: usize| history.steps[after..].iter().any(|step| step.role == StepRole::Change);
    let helps =
        moved.is_some_and(|moved| is_to_come(moved.index)) && digest(StepRole::Baseline) != digest(StepRole::Change);
    let candidate = || Candidate::new(CandidateKind::Order, "Upgrade the chart before the platform", []);
    Vec::from_iter((helps && !history.header.moves.is_empty()).then(candidate))
}

/// Whether the remedy is in force by the first delivery on the new platform. The other steps come just before the upgrade.
pub fn is_in_time(remedy: &Remedy) -> bool {
    remedy
        .iter()
        .flat_map(|candidate| &candidate.steps)
        .all(|step| matches!(step, NoteStep::PinValue(_) | NoteStep::Configure(_)))
}
