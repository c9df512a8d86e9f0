//! A copy of part of a running cluster, with substitutes in place of its secrets, and the snapshot file that holds one.

mod chart;
mod contents;
mod file;
#[cfg(test)]
mod tests;

pub use chart::StoredChart;
pub use contents::{ClusterCopy, Surroundings};
pub use file::{MOST_OBJECTS, SNAPSHOT_FORMAT};
