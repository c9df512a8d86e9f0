//! What driftsim does on the machine that it runs on: child processes, pinned programs, fetching sources, and time.
//!
//! This crate is a part of the `driftsim` program, and has no stable API.

// These macros panic when the stream cannot be written.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

pub mod clock;
mod oci;
pub mod process;
pub mod programs;
pub mod runtime;
pub mod sources;
pub mod stderr;
pub mod threads;
