//! The programs that trials run: the user's own, or pinned packages installed on first use.

mod cache;
mod catalog;
mod conda;
mod download;
mod own;
mod pins;
mod resolve;

pub use catalog::Program;
pub use resolve::{Installed, Programs};
