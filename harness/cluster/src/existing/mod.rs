//! The user's own cluster, of which a trial sees and changes only its own part.
//!
//! Every program talks to a [`gateway`] on loopback, which holds the user's credentials, logs each write in place of an
//! audit log, and refuses a change to anything that [`scope`] does not count as the trial's.

mod gateway;
mod removal;
mod resource_path;
mod scope;
mod start;
mod upstream;
mod writes;

pub use removal::remove;
pub use start::ExistingCluster;
pub use upstream::Upstream;
