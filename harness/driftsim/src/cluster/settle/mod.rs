//! Tells when the cluster has come to rest, by named conditions on the mirror.

mod churn;
mod deletions;
mod pending;
mod real;
mod reminder;
mod services;
mod wait;
mod workloads;

pub use reminder::Reminder;
pub use wait::{GivenUp, settle};
