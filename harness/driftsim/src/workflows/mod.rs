//! What the commands do, one module for each. They take plain options, return what they found, and print nothing.

mod accounting;
pub mod bump;
pub mod bundle;
mod config;
mod draft;
pub mod fix;
pub mod gate;
mod live;
pub mod merge;
pub mod new;
pub mod one_off;
pub mod replay;
pub mod repo;
mod run;
mod running;
mod save;
pub mod scenarios;
pub mod search;
#[cfg(test)]
mod testing;

pub use draft::ReleaseOptions;
pub use run::{FanOut, nothing_to_run, run, share};
