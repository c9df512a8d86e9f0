//! From a recording to a verdict.

mod base;
mod coverage;
pub mod effect;
mod known;
mod merge;
mod moves;
mod new_hooks;
mod released;
#[cfg(test)]
mod tests;
mod verdict;

pub use base::{BASE, shared_findings};
pub use coverage::{DID_NOT_RUN, empty_releases};
pub use known::is_known;
pub use moves::caused_by_move;
pub use verdict::{Accepted, Judged, Policy, Reported, Verdict, judge};
