//! The state that a change starts from.

use super::{Action, Plan, PlannedStep};
use crate::recording::{StepKind, StepRole};

/// The state that a plan's change starts from. A trial brings it about before it runs the steps of the change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// A cluster that holds nothing but the releases' namespaces.
    Empty,
    /// What the plan's first `steps` leave: the prerequisites, the old version and the user's own objects.
    Installed { steps: usize },
}

impl Baseline {
    /// How many of the plan's steps serve to bring the baseline about. The rest are the change.
    pub fn step_count(self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Installed { steps } => steps,
        }
    }
}

impl Plan {
    /// The baseline is made by the steps before the first one that puts anything to the test.
    pub fn baseline(&self) -> Baseline {
        match self.steps.iter().take_while(|step| sets_up(step)).count() {
            0 => Baseline::Empty,
            steps => Baseline::Installed { steps },
        }
    }
}

/// Whether a step only provides what the user already has: an install, a past release or the user's own objects.
fn sets_up(step: &PlannedStep) -> bool {
    match &step.action {
        Action::Deliver(_) if step.role == StepRole::FreshInstall => false,
        Action::Deliver(delivery) => delivery.kind == StepKind::Install || delivery.released,
        Action::Apply(_) => true,
        _ => false,
    }
}
