//! The limits that keep a hostile or mistaken YAML file from using up memory and time.

use thiserror::Error;

pub const MAX_FILE_BYTES: u64 = 16 << 20;
pub const MAX_DEPTH: usize = 100;
/// The most nodes in one file. It leaves room for the largest CRD bundles.
pub(super) const MAX_NODES: usize = 1_000_000;
/// The most nodes that aliases may repeat.
pub(super) const MAX_ALIASED_NODES: usize = 100_000;
/// The most bytes in all scalars together, once aliases are expanded.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;
pub const MAX_DOCUMENTS: usize = 20_000;

/// A limit that a file went past, in the words of the docs.
#[derive(Debug, Error)]
pub(super) enum Limit {
    #[error("the nesting is deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
    #[error("the file holds more than the limit of {MAX_NODES} nodes")]
    Nodes,
    #[error("the aliases repeat more than the limit of {MAX_ALIASED_NODES} nodes")]
    AliasedNodes,
    #[error("the aliases expand past the limit of {} MiB", MAX_TEXT_BYTES >> 20)]
    TextBytes,
    #[error("the file holds more than the limit of {MAX_DOCUMENTS} documents")]
    Documents,
}
