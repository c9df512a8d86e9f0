//! What a change does to each unit of a repository.

use super::{
    fit::{Block, Rank},
    header, name, row,
};
use crate::{
    judge::effect::{Effect, UnitEffect},
    object::ObjectKey,
    report::{Report, words::short_list},
};

/// The first effect on each unit. Several cells, and the steps of one cell, may agree.
fn effects(report: &Report) -> Vec<UnitEffect> {
    let mut all: Vec<UnitEffect> = Vec::new();
    for trial in &report.trials {
        let forward = trial.judged.effects.iter().filter(|effect| !trial.is_rollback(&effect.step));
        let of_releases = forward.clone().filter(|_| !trial.has_units()).filter_map(of_release);
        for effect in forward.flat_map(|effect| effect.units.clone()).chain(of_releases) {
            if !all.iter().any(|told| told.unit == effect.unit) {
                all.push(effect);
            }
        }
    }
    all
}

/// The effect of a step that delivers one release, under the step's name. `None` if it has none.
fn of_release(effect: &Effect) -> Option<UnitEffect> {
    let Effect { step, created, deleted, recreated, restarted, changed, .. } = effect.clone();
    let has_any = [&created, &deleted, &recreated, &restarted, &changed].iter().any(|keys| !keys.is_empty());
    has_any.then(|| UnitEffect { unit: step, created, deleted, recreated, restarted, changed, ..UnitEffect::default() })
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
    effects(report).iter().map(block).collect()
}
