//! Cases that hold driftsim's models of Flux and helm-operator to what the real programs were seen to do.
//!
//! Every case needs a local cluster, so the suites are a test target of their own and not unit tests.

mod flux;
mod helm_operator;

use std::sync::RwLock;

/// Flux's suite keeps every core busy and would starve helm-operator's cases. Flux's suite therefore takes this
/// lock for writing, and each of helm-operator's cases takes it for reading.
static MACHINE: RwLock<()> = RwLock::new(());
