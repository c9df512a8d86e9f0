//! A kind cluster: one Docker container in which pods really run.

mod companions;
mod config;
mod dns;
mod docker;
mod gaps;
mod images;
mod seal;
mod start;

pub use config::node_image;
pub use docker::remove;
pub use gaps::GapMeter;
pub use images::{WantedImage, pull as pull_images};
pub use start::KindCluster;
