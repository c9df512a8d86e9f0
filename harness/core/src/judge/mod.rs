//! From a recording, and those of its control trials, to a verdict.

mod attribution;
mod base_hooks;
mod comparison;
mod containers;
mod controls;
mod copied;
mod coverage;
pub mod effect;
mod merge;
mod new_hooks;
mod notes;
#[cfg(test)]
mod tests;
mod verdict;

pub use attribution::has_findings_since_move;
pub use comparison::{Wording, is_new};
pub use containers::upgrade_with_failed_container;
pub use coverage::{DID_NOT_RUN, empty_releases, has_objects};
pub use notes::with_notes_in_upgrade;
pub use verdict::{Accepted, Judged, Policy, Reported, Verdict, judge};
