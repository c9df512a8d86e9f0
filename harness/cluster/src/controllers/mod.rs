//! What a chart's pods would do: declared behaviour, or the real controller as a host process.

mod active_pod;
mod behaviour;
mod declared;
mod hosted;
mod quiet_period;
mod scenario;

pub use scenario::Controllers;
