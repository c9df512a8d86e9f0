//! Reaches a cluster of the user's as Helm and kubectl would, with their kubeconfigs, credentials and proxies.
//!
//! No error from here quotes a credential. The errors of parsers and credential plugins can, so they are reworded.

mod client;
mod destination;
mod environment;
mod failure;
mod helm;
mod kubeconfig;
mod no_proxy;
mod proxy;
mod tls;
mod user;

pub use client::Connection;
pub use destination::Destination;
pub use environment::Environment;
pub use failure::Dropped;
