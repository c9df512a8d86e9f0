//! A recording indexed by step, for checks to ask questions of.

mod build;
mod containers;
mod edits;
mod endpoints;
#[cfg(test)]
pub(crate) mod fixture;
mod provenance;
mod step;
mod units;

pub use build::History;
pub use containers::ContainerChange;
pub use edits::edits;
pub use endpoints::Endpoints;
pub use provenance::Provenance;
pub use step::{Change, State, Step, StepUnit};
pub use units::Declarer;
