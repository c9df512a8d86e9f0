//! The one place that knows every engine.

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{Cell, EngineSpec, Plan, Source},
    scenario::{ClusterKind, EngineKind},
};
use driftsim_host::programs::Programs;

use crate::{
    Context, ControllerChoice, Engine, flux,
    gitops::{self, UnitLoader},
    helm_cli, helm_operator, terraform,
};

/// Refuses, before anything starts, what the cell's engines cannot honour in a plan.
pub fn check(plan: &Plan, cell: &Cell, programs: &Programs, controllers: ControllerChoice) -> Result<(), InputError> {
    if cell.engine.is_handover() && plan.repositories().next().is_some() {
        let error = InputError::new("a repository is written for one engine, so no other can take it over");
        return Err(plan.file.place("matrix", error.help("test the handover of each chart with `driftsim upgrade`")));
    }
    cell.engine_specs().iter().try_for_each(|engine| check_one(plan, engine, cell.cluster, programs, controllers))
}

/// Refuses what one of the cell's engines cannot honour.
fn check_one(
    plan: &Plan,
    engine: &EngineSpec,
    cluster: ClusterKind,
    programs: &Programs,
    controllers: ControllerChoice,
) -> Result<(), InputError> {
    let first_folder = plan.deliveries().find_map(|delivery| match &delivery.source {
        Source::Manifests(dir) => plan.manifests.get(dir),
        _ => None,
    });
    if let Some(path) = first_folder.filter(|_| engine.kind != EngineKind::ArgoCd) {
        let error = InputError::new(format!("the `{}` engine delivers only charts", engine.kind));
        return Err(plan.file.place(path, error.help("set `matrix.engine` to `argocd`")));
    }
    if plan.repositories().next().is_some() {
        let refuse = |fault, help| Err(plan.file.place("matrix", InputError::new(fault).help(help)));
        return match (engine.kind, cluster) {
            (_, ClusterKind::Existing) => {
                refuse("a repository needs a cluster of its own".into(), "use `local` or `kind`")
            }
            (EngineKind::ArgoCd | EngineKind::Flux, _) => Ok(()),
            (other, _) => refuse(
                format!("the `{other}` engine delivers no repository"),
                "set `matrix.engine` to `argocd` or `flux`",
            ),
        };
    }
    match engine.kind {
        EngineKind::Helm => helm_cli::check(plan, engine),
        EngineKind::Flux => flux::check(plan, programs, controllers),
        EngineKind::ArgoCd | EngineKind::Terraform | EngineKind::HelmOperator => Ok(()),
    }
}

/// Starts the context's engine. `loader` reads the repository, if the plan delivers one.
pub fn start(context: Context, loader: &UnitLoader) -> Result<Box<dyn Engine>> {
    match context.engine.kind {
        EngineKind::Helm => helm_cli::start(context),
        EngineKind::ArgoCd | EngineKind::Flux => gitops::start(context, loader),
        EngineKind::Terraform => terraform::start(context),
        EngineKind::HelmOperator => helm_operator::start(context),
    }
}
