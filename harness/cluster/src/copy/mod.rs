//! Copies part of the user's cluster, and starts a local cluster from that copy.
//!
//! `take` reads the objects, with `scope` to choose them, `room` for what other pods use of the nodes, and
//! `surroundings` for what else matters of the cluster. `load` turns a copy into the contents of etcd, where objects
//! keep the UIDs and field managers that the API would reset.

mod load;
mod room;
mod scope;
mod surroundings;
mod take;
#[cfg(test)]
mod tests;

pub(crate) use load::{EtcdContents, etcd_entries, nearest_version};
pub use scope::CopyScope;
pub use take::take_copy;
