//! Tells when a cluster has come to rest, by named conditions on its objects.
//!
//! The conditions read one snapshot of the mirror, and are the same whether a real kubelet or the simulated one wrote
//! the pods' statuses. Beyond that they know only which pods the scenario keeps unready, which ones no wait will
//! help, and which writes driftsim itself has yet to make.

mod churn;
mod deletions;
mod pending;
mod pods;
mod services;
mod volumes;
mod wait;
mod workloads;

pub use deletions::Deletions;
pub use pending::{ControllerWrite, WaitsFor};
pub use wait::{SettleEnvironment, Settler, unfinished};
