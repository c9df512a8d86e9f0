//! What a change does to each unit of a repository.

use super::{
    fit::{Block, Rank},
    header, name, row,
};
use crate::{
    judge::effect::UnitEffect,
    object::ObjectKey,
    report::{Report, words::short_list},
};

/// The first effect on each unit. Several cells, and the steps of one cell, may agree.
fn effects(report: &Report) -> Vec<&UnitEffect> {
    let mut all: Vec<&UnitEffect> = Vec::new();
    for trial in &report.trials {
        let forward = trial.judged.effects.iter().filter(|effect| !trial.is_rollback(&effect.step));
        for effect in forward.flat_map(|effect| &effect.units) {
            if !all.iter().any(|told| told.unit == effect.unit) {
                all.push(effect);
            }
        }
    }
    all
}

/// A row for each unit that the change has an effect on.
pub(super) fn table(report: &Report) -> Vec<Block> {
    let titles = ["Unit", "Created", "Deleted", "Recreated", "Restarted", "Changed"].map(String::from).into();
    let heading = format!("\n{}", header(titles));
    let cell = |keys: &Vec<ObjectKey>| name(&short_list(keys.iter().map(ToString::to_string).collect()));
    let block = |effect: &UnitEffect| {
        let cells = [&effect.created, &effect.deleted, &effect.recreated, &effect.restarted, &effect.changed].map(cell);
        Block { rank: Rank::Matrix, heading: heading.clone(), text: row([name(&effect.unit)].into_iter().chain(cells)) }
    };
    effects(report).into_iter().map(block).collect()
}
