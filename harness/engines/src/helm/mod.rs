//! The helm program and Helm's formats, for every engine that needs them.

mod build;
mod clock;
mod manifests;
mod memory;
mod program;
mod reach;
mod render;
mod storage;

pub use build::{Build, Template};
pub use clock::await_next_second;
pub use manifests::Folder;
pub use memory::RenderMemory;
pub use program::Helm;
pub use render::{Renderer, unstable_fields};
pub use storage::{fail_pending, mark_failed, stored_releases};
