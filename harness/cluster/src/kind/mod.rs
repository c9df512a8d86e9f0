//! A kind cluster: one Docker container in which pods really run.

mod companions;
mod config;
mod dns;
mod docker;
mod start;

pub use config::node_image;
pub use docker::remove;
pub use start::KindCluster;
