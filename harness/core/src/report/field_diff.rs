//! The fields that an upgrade changes, as the lines of a diff. They come from the recording, so they hold no secret.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{TrialReport, escape::clipped, printable};
use crate::{judge::effect::ObjectDiff, object::FieldChange};

/// How many characters of a line are shown.
const WIDTH: usize = 400;
/// How many unchanged lines of a text are shown around those that change.
const CONTEXT: usize = 2;

/// The changed objects of one unit, or of one step that delivers a single chart.
pub(super) struct FieldDiff<'a> {
    pub title: String,
    pub objects: &'a [ObjectDiff],
}

/// One line, which starts with `@@` for an object, and else with `-`, `+` or a space.
pub(super) type DiffLine = String;

/// The diffs of trials that are told together, without rollbacks. The first trial that has a unit or a step speaks for
/// the others.
pub(super) fn field_diffs(trials: &[TrialReport]) -> Vec<FieldDiff<'_>> {
    let mut all: Vec<FieldDiff> = Vec::new();
    for trial in trials {
        for effect in trial.judged.effects.iter().filter(|effect| !trial.is_rollback(&effect.step)) {
            let whole = FieldDiff { title: format!("{}, step {}", trial.scenario, effect.step), objects: &effect.diff };
            let units = effect.units.iter().map(|unit| FieldDiff { title: unit.unit.clone(), objects: &unit.diff });
            for diff in units.chain([whole]).filter(|diff| !diff.objects.is_empty()) {
                if all.iter().all(|told| told.title != diff.title && told.objects != diff.objects) {
                    all.push(diff);
                }
            }
        }
    }
    all
}

/// The lines of one object, of which at most `most` tell its fields.
pub(super) fn lines(diff: &ObjectDiff, most: usize) -> Vec<DiffLine> {
    let mut lines = Vec::from_iter(diff.fields.iter().flat_map(of_field));
    if lines.len() > most {
        let more = lines.split_off(most).len();
        lines.push(format!("  and {more} more lines"));
    }
    let heading = format!("@@ {} @@", diff.object);
    [heading].iter().chain(&lines).map(|line| clipped(&printable(line).replace('\n', " "), WIDTH)).collect()
}

/// The old and the new value of a field. Of a text with several lines, such as a configuration file, only those around
/// a change are shown.
fn of_field(FieldChange { path, old, new }: &FieldChange) -> Vec<DiffLine> {
    let text =
        |value: &Option<Value>| value.as_ref().map_or(Some(String::new()), |value| value.as_str().map(Into::into));
    let texts =
        text(old).zip(text(new)).filter(|(old, new)| old.trim_end().contains('\n') || new.trim_end().contains('\n'));
    let Some((old, new)) = texts else {
        let sides = [('-', old), ('+', new)].into_iter();
        return sides.filter_map(|(mark, value)| Some(format!("{mark} {path}: {}", value.as_ref()?))).collect();
    };
    let diff = TextDiff::from_lines(&old, &new);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT) {
        lines.push(format!("  {path}, from line {}:", hunk.first().map_or(0, |first| first.new_range().start) + 1));
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let mark = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(format!("{mark}   {}", change.value().trim_end()));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{ObjectKey, diff};

    #[test]
    fn a_file_shows_only_the_lines_around_its_change() {
        let data = |fourth: &str, level: u8| json!({"file": format!("1\n2\n3\n{fourth}\n5\n6\n7\n"), "level": level});
        let object = ObjectKey::new("", "ConfigMap", None, "web");
        let changed = ObjectDiff { object, fields: diff(&data("4", 1), &data("four", 2)) };
        let file = ["  file, from line 2:", "    2", "    3", "-   4", "+   four", "    5", "    6"];
        let whole = [&["@@ ConfigMap/web @@"], &file[..], &["- level: 1", "+ level: 2"]].concat();
        assert_eq!(lines(&changed, usize::MAX), whole);
        assert_eq!(lines(&changed, 1)[2], "  and 8 more lines");
    }
}
