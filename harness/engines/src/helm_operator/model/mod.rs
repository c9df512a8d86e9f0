//! A model of helm-operator 1.42 that serves one custom resource with the real Helm 3.
//!
//! It writes the same status and the same log records, so that the driver cannot tell the two apart.
//! It is slower on purpose where it loops, and it marks objects as its own after Helm has written them.

mod commands;
mod decision;
mod manager;
mod objects;
mod pass;
mod schedule;
mod status;

pub use manager::OperatorModel;
