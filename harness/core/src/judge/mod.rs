//! From a recording to a verdict.

pub mod effect;
mod merge;
#[cfg(test)]
mod tests;
mod verdict;

pub use verdict::{Accepted, Judged, Policy, Reported, Verdict, judge};
