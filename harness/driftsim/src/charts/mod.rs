//! Fetches a chart from wherever it lives into a private, self-contained copy.

mod archive;
mod chart;
mod files;
mod folder;
mod ignore;
mod metadata;
mod store;

pub use chart::Chart;
pub use store::Charts;
