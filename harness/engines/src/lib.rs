//! The tools that deliver a source. Each runs outside the cluster, as host processes with a kubeconfig.
//!
//! This crate is a part of the `driftsim` program, and has no stable API.

// These macros panic when the stream cannot be written.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

mod argocd;
mod catalog;
mod contract;
mod driver;
mod exposure;
mod flux;
mod gitops;
pub mod helm;
mod helm_cli;
mod helm_operator;
pub mod helmfile;
mod kstatus;
mod repository;
mod terraform;
mod timeout;

pub use catalog::{check, start};
pub use contract::{Context, Delivered, Description, Engine, ForcedPass, HasBegun, PreparedUnit, Removal};
use driftsim_core::config::ControllerChoice;
#[doc(hidden)]
pub use flux::internals as flux_internals;
pub use flux::units::Substitution;
pub use gitops::{
    ChangedFile, EditedFiles, FoundBootstraps, Reach, SecretInputs, UnitLoader, delivers_to, find_bootstraps, holds_on,
    is_inert, variables_of,
};
#[doc(hidden)]
pub use helm_operator::internals as helm_operator_internals;
pub use repository::{Problem, UnitGraph, bootstrap_key, engine_of, without_engine};
