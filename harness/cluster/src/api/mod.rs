//! Blocking access to an API server, with objects as plain JSON.

mod client;
mod discovery;
mod requests;
mod resource;

pub use client::{Api, Refusal, Reply};
pub(crate) use discovery::{AGGREGATED, discovered_in};
pub use requests::{Patch, Write};
pub use resource::Resource;
pub(crate) use resource::escape;
