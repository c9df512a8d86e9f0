//! Chart values: files, `--set` expressions, Helm's way of merging them, and the keys that a chart knows.

mod chart_keys;
mod layers;
mod set;

pub use chart_keys::{ChartKeys, is_switch, nodes};
pub use layers::{Values, merge, read};
pub use set::{integers, set};
