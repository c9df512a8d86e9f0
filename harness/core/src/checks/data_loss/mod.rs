//! The check `data-loss`: data, objects of the user's and generated credentials that a step loses.

mod blocked;
mod credentials;
mod deleted;
mod files;
mod mounts;
mod pruned;
mod rotation;
mod swapped;
#[cfg(test)]
mod tests;
mod unmounted;

use super::{Check, Judgement};
use crate::history::History;

pub(super) const CHECK: Check = Check {
    summary: "A workload's data, a user's object or a generated credential is deleted, left behind, pruned or regenerated",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    deleted::check(history, judgement);
    blocked::check(history, judgement);
    unmounted::check(history, judgement);
    swapped::check(history, judgement);
    files::check(history, judgement);
    pruned::check(history, judgement);
    credentials::check(history, judgement);
}
