//! `bisect` and `path`: commands that choose each trial by what the last ones showed.

mod bisect;
mod halving;
mod route;
mod session;
mod stops;
mod versions;

pub use bisect::Bisect;
pub use route::PathSearch;
pub use session::{SearchOptions, Searched};
pub(super) use {stops::Routes, versions::Versions};
