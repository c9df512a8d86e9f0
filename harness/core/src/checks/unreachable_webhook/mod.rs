//! The check `unreachable-webhook`: webhooks and APIServices that the API server cannot call.

mod backend;
mod bundle;
mod policy;
mod race;
#[cfg(test)]
mod tests;

use super::{Check, Judgement};
use crate::history::History;

pub(super) const CHECK: Check = Check {
    summary: "An admission or conversion webhook or APIService that the API server cannot reach",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    backend::check(history, judgement);
    bundle::check(history, judgement);
    race::check(history, judgement);
}
