//! The pure half of driftsim: scenario files, plans, recordings, checks and reports.
//! It starts no program and talks to no cluster.
//!
//! This crate is an internal part of the `driftsim` crate, which holds the public API.
//! Its items may change in any release.
#![doc(hidden)]

pub mod chart_ref;
mod check_id;
pub mod checks;
pub mod config;
pub mod copy;
mod credential_names;
mod file_line;
pub mod history;
mod input_error;
pub mod judge;
mod misspelling;
pub mod object;
pub mod plan;
pub mod pods;
pub mod products;
#[cfg(test)]
mod properties;
pub mod recording;
pub mod report;
pub mod scenario;
pub mod stored_release;
pub mod values;
pub mod yaml;

pub use credential_names::{names_a_credential, refers_to_a_key};
pub use file_line::FileLine;
pub use input_error::{InputError, nearest};
pub use misspelling::is_misspelling;
