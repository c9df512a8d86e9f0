//! What a change does to each unit of a repository.

use super::{
    fit::{Block, Rank},
    header, name, row,
};
use crate::{
    judge::effect::{ObjectDiff, UnitEffect},
    object::ObjectKey,
    report::{Report, escape::clipped, printable, words::short_list},
};

/// How many characters of a value are shown.
const VALUE: usize = 200;
/// How many fields of an object are shown.
const FIELDS: usize = 40;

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

/// A folded diff for each unit whose objects have changed fields.
pub(super) fn diffs(report: &Report) -> Vec<Block> {
    let block = |effect: &UnitEffect| {
        // No line starts with a backtick, so none can end the fence.
        let lines: String = effect.diff.iter().map(lines).collect();
        let text = format!(
            "\n<details><summary>\n\n{}\n\n</summary>\n\n```diff\n{lines}```\n\n</details>\n",
            name(&effect.unit)
        );
        Block { rank: Rank::Detail, heading: "\n### Field diff\n".into(), text }
    };
    effects(report).into_iter().filter(|effect| !effect.diff.is_empty()).map(block).collect()
}

/// The changed fields of one object, as the lines of a diff.
fn lines(diff: &ObjectDiff) -> String {
    let line = |mark: &str, text: String| format!("{mark} {}\n", printable(&text).replace('\n', " "));
    let mut text = line("@@", format!("{} @@", diff.object));
    for field in diff.fields.iter().take(FIELDS) {
        for (mark, value) in [("-", &field.old), ("+", &field.new)] {
            text.extend(
                value.iter().map(|value| line(mark, format!("{}: {}", field.path, clipped(&value.to_string(), VALUE)))),
            );
        }
    }
    if diff.fields.len() > FIELDS {
        text += &format!("  and {} more fields\n", diff.fields.len() - FIELDS);
    }
    text
}
