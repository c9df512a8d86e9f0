//! Flux: a driver that speaks only Flux's API, and behind that API the real controllers or a model of them.
//!
//! The driver publishes a chart on loopback, writes a HelmRepository and a HelmRelease,
//! and follows the HelmRelease's status and events. It cannot tell which controllers answer.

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
mod removal;
mod rendering;
mod server;
mod setup;
mod status;
pub(crate) mod units;
mod values;
mod versions;

pub(crate) use builder::KustomizationBuilder;
pub(crate) use controllers::check;
pub(crate) use driver::start;
pub(crate) use objects::is_flux_crd;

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
