//! operator-sdk's helm-operator: a driver that speaks only through the operator's custom resource and reads its log,
//! and behind it the real program or a model.

mod engine;
mod installation;
mod log;
mod manifest;
mod model;
mod operator;
mod resource;
mod setup;
mod steps;
mod values;

pub(crate) use engine::start;

/// The parts of the driver with which the conformance suite in `tests/conformance` talks to the operator.
pub mod internals {
    pub use super::{
        installation::{OperatorRelease, PassEnd},
        resource::{PassVerdict, key as resource_key},
        setup::{OperatorHost, WatchEntry},
    };
}
