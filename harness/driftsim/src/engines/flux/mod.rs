use anyhow::Result;

use super::{Context, Engine};

pub(super) fn start(_context: Context) -> Result<Box<dyn Engine>> {
    anyhow::bail!("not written yet")
}

pub(super) fn check(
    _plan: &driftsim_core::plan::Plan,
    _programs: &crate::programs::Programs,
    _controllers: super::ControllerChoice,
) -> Result<(), driftsim_core::InputError> {
    Ok(())
}
