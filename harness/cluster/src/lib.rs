//! The three kinds of cluster behind one [`Cluster`].
//!
//! On a `local` cluster no pod runs: `node` reports what a kubelet would, and `webhooks` answers for the webhooks that
//! pods would serve. On `kind` and `existing` clusters, `pods` follows the real pods. `settle` tells when a cluster of
//! any kind is at rest.
//!
//! This crate is a part of the `driftsim` program, and has no stable API.

// These macros panic when the stream cannot be written.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

mod access;
mod admission;
pub mod api;
mod authority;
mod connection;
mod control_plane;
pub mod controllers;
mod copied;
mod copied_state;
mod copy;
mod credentials;
mod drain;
mod existing;
mod garbage_collector;
mod handle;
mod hosting;
mod kind;
mod leftovers;
mod local;
mod loopback;
pub mod mirror;
mod needs;
mod network;
mod node;
mod objects;
mod pods;
mod prerequisites;
mod provision;
mod real_pods;
mod served;
mod service_range;
mod settle;
mod simulation;
mod source;
mod stall;
mod state_file;
mod stuck;
#[cfg(test)]
mod testing;
mod tls_server;
mod trust;
mod unchanged;
mod upgrade;
mod version_relay;
mod view;
mod webhooks;
mod worker;

pub use admission::is_canary;
pub use authority::Authority;
pub use control_plane::{Pool, Reuse};
pub use copy::{CopyScope, take_copy};
pub use handle::Cluster;
pub use kind::{GapMeter, WantedImage, pull_images};
pub use leftovers::sweep;
pub use needs::ExpectedObjects;
pub use needs::STAND_IN;
pub use node::is_guard;
pub use objects::pods_of;
pub use provision::Provision;
pub use service_range::ServiceRange;
pub use source::{Reader, SourceChoice};
pub use stall::{Awaited, StallWatch};
pub use state_file::{Record, StateFile};
pub use view::View;
pub use worker::{Stop, Worker};
