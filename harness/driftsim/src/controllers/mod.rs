//! What a chart's pods would do: declared behaviour, or the real controller as a host process.

mod behaviour;
mod declared;
mod hosted;
mod presence;
mod set;
mod stillness;

pub use set::Controllers;
