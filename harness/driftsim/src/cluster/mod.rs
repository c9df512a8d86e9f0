//! The local cluster: a real control plane as child processes, with a simulated node.
//!
//! No pod runs. [`node`] reports what a kubelet would, [`stand_in`] answers for the
//! webhooks that pods would serve, and [`settle`] tells when all of them are done.

mod authority;
mod control_plane;
mod credentials;
mod hosting;
mod local;
mod network;
mod node;
mod owners;
mod provision;
mod scene;
mod settle;
mod stand_in;
mod worker;

pub use credentials::actor_of;
pub use local::Cluster;
pub use owners::pods_of;
pub use provision::Provision;
pub use worker::Worker;
