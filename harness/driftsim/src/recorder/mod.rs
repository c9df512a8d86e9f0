//! Turns the mirror's journal and the audit log into a recording's events.

mod audit;
mod journal;
mod refusals;

pub use journal::{Activity, Recorder};
