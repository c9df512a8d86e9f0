//! One trial: a plan, run in one matrix cell, on a cluster of its own, into a recording.
//!
//! `start` gets the cluster, `baseline` brings about the state that the change starts from, and `session` runs the steps.
//! Each kind of step has a module, which acts on the `testbed` and keeps what it has delivered in `releases`.

mod apply;
mod baseline;
mod capabilities;
mod condition;
mod declared;
mod delivery;
mod drift;
mod engines;
mod exported;
mod images;
pub mod kept;
mod looked_up;
mod passes;
mod pins;
mod platform;
mod preflight;
mod releases;
mod session;
mod slot;
mod start;
mod storage;
mod testbed;
#[cfg(test)]
mod tests;
mod tools;
mod user;

pub use start::{Finished, Trial};
pub use tools::Tools;
