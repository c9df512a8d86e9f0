//! The user's real cluster, from which a release is copied. It is only ever read.
//!
//! `read_only` holds the connection, and can send nothing but `GET`. No other file here may open one.

mod read_only;
mod reader;
mod retry;
#[cfg(test)]
mod tests;

pub use reader::{Reader, SourceChoice};
