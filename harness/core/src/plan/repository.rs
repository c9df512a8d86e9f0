//! The steps around a repository. Its engine takes orders from the repository alone.

use super::{Action, EngineSpec, PlannedStep, mistake::mistake};
use crate::{
    recording::StepKind,
    scenario::{EngineKind, WrittenStep, engines::Mistake},
};

/// Leaves the steps before the repository to Helm, and refuses the later ones that its engine cannot take. `word` gives
/// the key with which a step is written.
pub(super) fn arrange(
    steps: &mut [PlannedStep],
    written: &[WrittenStep],
    word: impl Fn(&WrittenStep) -> &'static str,
) -> Result<(), Mistake> {
    let Some((first, own)) = steps.iter().enumerate().find_map(|(index, step)| Some((index, release_of(step)?))) else {
        return Ok(());
    };
    for (index, step) in steps.iter().enumerate().skip(first) {
        let refuse =
            |fault: &str, help: &str| Err(mistake(&format!("steps.{index}.{}", word(&written[index])), fault, help));
        match &step.action {
            _ if step.kind == StepKind::Interrupt => {
                return refuse("this step cannot follow a repository", "test it in a scenario of one chart");
            }
            Action::Deliver(_) if release_of(step) != Some(own) || index == first && step.kind != StepKind::Install => {
                return refuse(
                    "a scenario has one repository, in a release of its own",
                    "install other releases before it",
                );
            }
            Action::Uninstall(unit) if unit.name != own => {
                return refuse("no other release can be uninstalled once there is a repository", "remove this step");
            }
            Action::Drift { unit, .. } if unit.name != own => {
                return refuse(
                    "no other release can drift once there is a repository",
                    "put this step before the repository",
                );
            }
            _ => {}
        }
    }
    for step in &mut steps[..first] {
        step.engine = Some(EngineSpec { kind: EngineKind::Helm, helm: None, argocd: None });
    }
    Ok(())
}

/// The name of the release to which a step delivers a repository, if it delivers one.
fn release_of(step: &PlannedStep) -> Option<&str> {
    let delivery = step.delivery()?;
    delivery.source.as_repository().map(|_| delivery.unit.name.as_str())
}
