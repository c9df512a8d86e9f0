//! Who would meet a need that the cluster leaves open. Much of what pods need is made by code that does not run here, or
//! is the user's, so the trial stands in for that. Nothing here writes.

pub(crate) mod definitions;
mod ledger;
mod makers;
#[cfg(test)]
mod tests;

pub use ledger::{ExpectedObjects, Needs};
