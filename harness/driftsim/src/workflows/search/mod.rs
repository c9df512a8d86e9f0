//! `bisect` and `path`: commands that choose each trial by what the last ones showed.

mod bisect;
mod halving;
mod path;
mod session;
mod stops;
mod versions;

pub use bisect::Bisect;
pub use path::PathSearch;
pub use session::{SearchOptions, Searched};
pub(super) use {
    stops::{RouteSearchEnd, RouteTrial, find_route},
    versions::Versions,
};
