//! The one place that reads YAML, with the meaning that Helm and kubectl give it.

mod locate;
mod manifest;
mod read;
mod untyped;

pub use locate::locate;
pub use manifest::{Document, documents, objects};
pub use read::{MAX_DEPTH, MAX_FILE_BYTES, parse, read_text};
