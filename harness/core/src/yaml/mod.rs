//! The one place that reads YAML: driftsim's own files into types, and all else as Helm and kubectl read it.

mod document;
mod limits;
mod locate;
mod manifest;
mod outline;
mod scalar;
mod text;
mod typed;

pub use document::{Document, check_limits, documents};
pub use limits::{MAX_DEPTH, MAX_DOCUMENTS, MAX_FILE_BYTES};
pub use locate::locate;
pub use manifest::objects;
pub use outline::{OutlineEntry, anchors, outline};
pub use text::{decode, read_text};
pub use typed::parse;
