//! Flux: a driver that speaks only Flux's API, and behind that API the real controllers or a model of them.
//!
//! One [`ReleaseDriver`] follows the status and events of all HelmReleases. [`ScenarioReleases`] writes them for a
//! scenario's releases, and [`units`] hands over those of a repository, with its Kustomizations.

mod builder;
mod controllers;
mod crds;
mod driver;
mod events;
mod follow;
mod health;
mod installation;
mod model;
mod objects;
mod policy;
mod post_render;
mod progress;
mod promise;
mod rendering;
mod scenario;
mod server;
mod setup;
mod status;
mod uninstall;
pub(crate) mod units;
mod values;
mod versions;
mod watch;

pub(crate) use builder::{KustomizationBuilder, folder_of};
pub(crate) use controllers::check;
pub(crate) use driver::ReleaseDriver;
pub(crate) use objects::is_flux_crd;
pub(crate) use scenario::ScenarioReleases;
pub(crate) use values::substitute_from;

/// The parts of the driver with which the conformance suite in `tests/conformance` talks to the controllers.
pub mod internals {
    pub use super::{
        follow::{RequestEnd, RequestFollower},
        installation::Installation,
        objects::{FORCE_AT, REQUESTED_AT, RESET_AT, ReleaseAddress, WATCHED},
        progress::ROUNDS,
        server::Package,
        status::{ReleaseStatus, Truth},
    };
}
