//! Which of the user's values a new chart ignores, found by rendering.
//!
//! Text and numbers are varied all at once, each with a marker of its own: where a marker shows in the output, that value
//! is read. A small number's marker is a number near it. The rest are varied in groups that are halved until a group makes no
//! difference, or is one value that does.

mod experiment;
mod leaves;
mod search;
mod successor;
#[cfg(test)]
mod tests;

pub(super) use experiment::is_time;
pub(super) use search::probe;
