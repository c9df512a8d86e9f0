//! Starts Argo CD or Flux for a plan.

use anyhow::Result;
use driftsim_core::scenario::EngineKind;

use super::{argocd_engine, flux_engine, repository_run::step_scopes, unit_loader::UnitLoader};
use crate::contract::{Context, Engine};

/// Starts the context's engine. If the plan delivers a repository, every step's units are loaded first.
pub(crate) fn start(context: Context, loader: &UnitLoader) -> Result<Box<dyn Engine>> {
    let mut scopes = None;
    if context.plan.repositories().next().is_some() {
        let loaded = step_scopes(&context, loader);
        loader.rest();
        scopes = Some(loaded?);
    }
    match context.engine.kind {
        EngineKind::Flux => flux_engine::start(context, loader, scopes),
        _ => argocd_engine::start(context, loader, scopes),
    }
}
