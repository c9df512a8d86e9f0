//! Gathers the facts on who would meet a need that the cluster leaves open. Much of what pods need is made by code that
//! does not run here, or is the user's, so the trial stands in for that. Nothing here writes, and core's `NeedFacts`
//! makes the decision.

mod creators;
pub(crate) mod definitions;
mod expected;
mod ledger;
#[cfg(test)]
mod tests;

use driftsim_core::object::Object;
pub use expected::ExpectedObjects;
pub use ledger::Needs;

/// The label of an object that stands in for one of the user's cluster.
pub const STAND_IN: &str = "driftsim/stand-in";
/// The value of that label on a Secret that is there only for a chart's `lookup`.
pub const MADE_UP: &str = "made-up";

/// Whether an object can meet a pod's need. The keys of a made-up Secret are guesses, so pods go on as if it were missing.
pub fn is_evidence(object: &&Object) -> bool {
    object.label(STAND_IN) != Some(MADE_UP)
}
