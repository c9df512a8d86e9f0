//! A scenario with its charts, its program versions and its recordings in one file, without secrets.
//!
//! A bundle comes from a stranger. Nothing in one is trusted: see `archive` for what it may write, and `confine` for
//! what it may read.

mod archive;
mod confine;
mod flatten;
mod manifest;
mod open;
mod pack;
mod secrets;

pub use archive::is_bundle;
pub use open::{Opened, recordings};
pub use pack::BundleDraft;
pub use secrets::{SecretFinder, helm_version};
