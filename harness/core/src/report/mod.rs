//! What a run found, for people and for programs. The same recordings give the same report, byte for byte.

mod escape;
mod model;
mod stories;
mod tables;
#[cfg(test)]
mod tests;
mod text;

pub use escape::printable;
pub use model::{NotRun, Report, TrialReport};
pub use tables::table;
pub use text::{TextOptions, paint_verdict};
