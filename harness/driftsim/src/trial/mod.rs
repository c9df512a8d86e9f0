//! One trial: a plan, run in one matrix cell, on a cluster of its own, into a recording.

mod apply;
mod condition;
mod confirm;
mod delivery;
mod drift;
mod engines;
mod exported;
mod intent;
pub mod kept;
mod passes;
mod pins;
mod platform;
mod preflight;
mod repository;
mod session;
mod slot;
mod start;
#[cfg(test)]
mod tests;
mod units;
mod user;

pub use confirm::confirmed;
pub use start::{Finished, Tools, Trial};
