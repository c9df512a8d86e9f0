//! Flux on a whole repository.
//!
//! The controllers see only labelled objects. A HelmRelease gets the label when its turn comes. A Kustomization gets a labelled
//! copy instead, which has no decryption and no other cluster, and whose status is passed back. driftsim stands in for
//! source-controller, so that every fetch goes through the user's own logins and mirrors.

mod artifacts;
mod charts;
#[cfg(test)]
mod fixture;
mod handover;
mod health_checks;
mod held_charts;
mod house_rules;
mod kustomization;
mod kustomization_copies;
mod loader;
mod own_crds;
mod secrets;
mod sources;
mod substitution;
mod variables;

pub(crate) use handover::FluxHandover;
pub use loader::FluxLoader;
pub use secrets::{ENCRYPTED, without_encryption};
pub use substitution::{Substitution, held_by_sources};
pub use variables::{given_variables, substitute};
