//! The tools that deliver a source. Each runs outside the cluster, as host processes with a kubeconfig.
//!
//! This crate is a part of the `driftsim` program, and has no stable API.

// These macros panic when the stream cannot be written.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

mod argocd;
mod catalog;
mod contract;
mod exposure;
mod flux;
mod gitops;
pub mod helm;
mod helm_cli;
mod helm_operator;
mod repository;
mod terraform;

pub use catalog::{check, start};
pub use contract::{Context, Description, Engine, Member, Pass};
use driftsim_core::config::ControllerChoice;
pub use flux::units::Substitution;
pub use gitops::{ChangedFile, Reach, SecretInputs, UnitLoader};
pub use repository::{Problem, UnitGraph, bootstrap_key, engine_of};

/// Flux's conformance suite keeps every core busy and would starve helm-operator's cases, so it runs alone.
#[cfg(test)]
static CONFORMANCE: std::sync::RwLock<()> = std::sync::RwLock::new(());
