//! The steps around a repository. Its engine takes orders from the repository alone.

use super::{Action, EngineSpec, PlannedStep, mistake::mistake};
use crate::{
    recording::StepKind,
    scenario::{EngineKind, WrittenStep, engines::Mistake},
};

/// Leaves the steps before the repository to Helm, and refuses the later ones that its engine cannot take.
pub(super) fn arrange(
    steps: &mut [PlannedStep],
    written: &[WrittenStep],
    word: impl Fn(&WrittenStep) -> &'static str,
) -> Result<(), Mistake> {
    let unit_of = |step: &PlannedStep| match &step.action {
        Action::Deliver(delivery) => delivery.source.as_repository().map(|_| delivery.unit.name.clone()),
        _ => None,
    };
    let Some((first, own)) = steps.iter().enumerate().find_map(|(index, step)| Some((index, unit_of(step)?))) else {
        return Ok(());
    };
    for (index, step) in steps.iter().enumerate().skip(first) {
        let (fault, help) = match &step.action {
            _ if matches!(step.kind, StepKind::Interrupt | StepKind::Drift) => {
                ("this step cannot follow a repository", "test it in a scenario of one chart")
            }
            Action::Deliver(_)
                if unit_of(step).as_ref() != Some(&own) || index == first && step.kind != StepKind::Install =>
            {
                ("a scenario has one repository, in a release of its own", "install other releases before it")
            }
            Action::Uninstall(unit) if unit.name != own => {
                ("no other release can be uninstalled once there is a repository", "remove this step")
            }
            _ => continue,
        };
        return Err(mistake(&format!("steps.{index}.{}", word(&written[index])), fault, help));
    }
    for step in &mut steps[..first] {
        step.engine = Some(EngineSpec { kind: EngineKind::Helm, helm: None, argocd: None });
    }
    Ok(())
}
