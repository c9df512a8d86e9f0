//! The state that a change starts from.

use super::{Action, Delivery, Plan, PlannedStep};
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

    /// Whether a delivery only sets up what a later one changes.
    pub fn is_baseline(&self, delivery: &Delivery) -> bool {
        let (baseline, change) = self.steps.split_at(self.baseline().step_count());
        baseline.iter().any(|step| step.name == delivery.step)
            && (delivery.released || change.iter().any(|step| matches!(step.action, Action::Deliver(_))))
    }

    /// The plan that makes the baseline with what the step `upgrade` delivers, in place of the old version, and ends there.
    pub fn installing_afresh(&self, upgrade: &str) -> Option<Self> {
        let new = self.steps.iter().find(|step| step.name == upgrade)?.delivery()?;
        let mut steps = self.steps[..self.baseline().step_count()].to_vec();
        let is_own = |step: &PlannedStep| step.delivery().is_some_and(|own| own.unit.name == new.unit.name);
        let first = steps.iter().position(is_own)?;
        let name = steps[first].name.clone();
        steps[first].action =
            Action::Deliver(Box::new(Delivery { kind: StepKind::Install, step: name.clone(), ..new.clone() }));
        steps.retain(|step| step.name == name || !is_own(step));
        let mut plan = Self { steps, ..self.clone() };
        plan.file.scenario.expect.clear();
        Some(plan)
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
