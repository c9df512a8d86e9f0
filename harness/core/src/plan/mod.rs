//! From a scenario as written to steps with nothing left to look up, and the matrix cells to run them in.

mod baseline;
mod build;
mod cells;
mod clusters;
mod context;
mod copied;
mod mistake;
mod moves;
mod release;
mod repository;
mod source;
mod steps;
#[cfg(test)]
mod tests;

pub use baseline::Baseline;
pub use cells::{Cell, MAX_CELLS, Selection, version_fits};
pub use context::{BundledChart, PlanContext};
pub use moves::{Move, kubernetes_upgrades};
pub use release::{check_namespace, check_release_name};
pub use steps::{
    Action, Applied, ChartSource, Condition, Delivery, Edit, EngineSpec, Plan, PlannedStep, RepositorySource, Settings,
    Source, Unit,
};
