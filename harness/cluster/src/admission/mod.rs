//! Tells when the API server enforces the admission policies and webhook configurations that it has stored.
//!
//! The server learns of them through watches, compiles policies once a second, and has no status that says how far it has got.
//! Each watch keeps the order of the writes. So once a canary that was written last refuses a dry run, all that was
//! written or deleted before it has taken effect too.

mod canary;
mod gates;
mod proof;

pub use canary::is_canary;
pub(crate) use proof::Admission;
