//! A live copy of every object in a cluster, with a journal of each change.
//!
//! kube-runtime's `watcher` merges creations with updates and can drop deletions
//! when it lists again, which hides a delete-recreate. These are raw watches that
//! follow new CRDs and say when they lost their place.

mod barrier;
mod revisions;
mod snapshot;
mod start;
mod state;
mod watch;

pub use snapshot::{Snapshot, Typed};
pub use state::{Mirror, Notice};
