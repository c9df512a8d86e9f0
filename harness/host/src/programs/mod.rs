//! The programs that trials run: the user's own, or pinned packages installed on first use.

mod ahead;
mod cache;
mod catalog;
mod conda;
mod doctor;
mod download;
mod image;
mod integrity;
mod own;
mod pins;
mod resolve;
mod settings;
mod shipped;
#[cfg(test)]
mod tests;

pub use catalog::{Installed, Program};
pub use resolve::Programs;
