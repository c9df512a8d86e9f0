//! The programs that trials run: the user's own, or pinned packages and their makers' releases, installed on first use.

mod ahead;
mod cache;
mod catalog;
mod conda;
mod doctor;
mod download;
mod image;
mod installable;
mod integrity;
mod own;
mod pins;
mod released;
mod resolve;
mod settings;
mod shipped;
mod sites;
#[cfg(test)]
mod tests;
mod versions;

pub use catalog::{Installed, Program};
pub use resolve::Programs;
