//! `fix`: searches for steps that make a failing upgrade pass.
//!
//! `candidates` derives steps from a trial's faults, `search` chooses which to try, `assess` and `harm` say what came
//! of a trial, and `print` puts the answer in the terms of the user's engine.

mod assess;
mod candidates;
mod downtime;
mod harm;
mod lookup;
mod markup;
mod next;
mod print;
mod route;
mod search;
mod session;
mod shape;

pub use next::Advisor;
pub use print::{json, markdown, text};
pub use session::Fix;
