//! From a scenario as written to steps with nothing left to look up, and the matrix cells to run them in.

mod build;
mod cells;
mod clusters;
mod release;
mod steps;
#[cfg(test)]
mod tests;

pub use cells::{Cell, MAX_CELLS, Selection, version_fits};
pub use steps::{Action, Applied, Condition, Delivery, Edit, Plan, PlannedStep, ReleaseRef, Settings};
