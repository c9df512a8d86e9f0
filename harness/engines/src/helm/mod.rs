//! The helm program and Helm's formats, for every engine that needs them.

mod actions;
mod build;
mod clock;
mod manifests;
mod memory;
mod program;
mod reach;
mod render;
mod samples;
mod storage;

pub use build::{Build, Template};
pub use clock::await_second_after;
pub use manifests::Folder;
pub use memory::RenderMemory;
pub use program::Helm;
pub use reach::ChartQuestions;
pub use render::{Renderer, unstable_fields};
pub use storage::{fail_pending, mark_failed, stored_releases};
