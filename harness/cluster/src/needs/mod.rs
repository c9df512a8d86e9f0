//! Gathers the facts on who would meet a need that the cluster leaves open. Much of what pods need is made by code that
//! does not run here, or is the user's, so the trial stands in for that. Nothing here writes, and core's `NeedFacts`
//! makes the decision.

mod creators;
pub(crate) mod definitions;
mod expected;
mod ledger;
#[cfg(test)]
mod tests;

pub use expected::ExpectedObjects;
pub use ledger::Needs;

/// The label of an object that stands in for one of the user's cluster.
pub const STAND_IN: &str = "driftsim/stand-in";
