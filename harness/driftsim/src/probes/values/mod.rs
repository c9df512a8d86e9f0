//! What a chart does with its values, found by rendering it.
//!
//! Text and numbers are varied all at once, each with a marker of its own: where a marker shows in the output, that value
//! is read. A small number's marker is a number near it. The rest are varied in groups that are halved until a group makes no
//! difference, or is one value that does.

mod change;
mod chart;
mod experiment;
mod ignored;
mod leaves;
mod likeness;
mod refused;
mod reuse;
mod search;
mod successor;
#[cfg(test)]
mod tests;
mod unread;

pub use chart::ValuesProbe;
pub(super) use experiment::is_time;
pub(super) use refused::probe_refusal;
