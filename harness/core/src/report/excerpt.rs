//! The lines of the rendered manifest that hold a finding's field. They come from the recording, so they hold no secret.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::escape::clipped;
use crate::{
    checks::{Finding, Severity},
    history::{History, Step},
    judge::Reported,
    object::Segment,
};

/// Findings after this many get no excerpt.
const EXCERPTS: usize = 100;

/// How many lines of a value are shown.
const LINES: usize = 5;
/// How many characters of a line are shown.
const WIDTH: usize = 90;

/// Lines of YAML, each with a mark: `-` or `+` where the step changes the field, `>` where it does not, and a space on
/// the way there.
pub(super) type Excerpt = Vec<(char, String)>;

/// The excerpt of each error and warning that names a field, by the finding's index.
pub(super) fn excerpts(history: &History, findings: &[Reported]) -> BTreeMap<usize, Excerpt> {
    let faults = findings.iter().map(|found| &found.finding).enumerate();
    let faults = faults.filter(|(_, finding)| finding.severity != Severity::Note && finding.field.is_some());
    faults.take(EXCERPTS).filter_map(|(index, finding)| Some((index, excerpt(history, finding)?))).collect()
}

fn excerpt(history: &History, finding: &Finding) -> Option<Excerpt> {
    let step = history.steps.get(finding.step_index)?;
    let field = finding.field.as_ref()?;
    let value_in = |step: &Step| {
        let declared = *step.attempted().get(&finding.object)?;
        Some(field.get(&declared.object).cloned())
    };
    let new = value_in(step)?;
    let old = history.previous_delivery(step).and_then(value_in);
    let values = match old {
        Some(old) if old != new => vec![('-', old), ('+', new)],
        _ => vec![('>', Some(new?))],
    };
    let (last, way) = field.0.split_last()?;
    let mut lines = Vec::new();
    for (depth, segment) in way.iter().enumerate() {
        let line = match segment {
            Segment::Key(key) => format!("{key}:"),
            Segment::Index(index) => format!("- # item {}", index + 1),
            Segment::Named(name) => format!("- name: {name}"),
        };
        lines.push((' ', format!("{}{line}", "  ".repeat(depth))));
    }
    for (mark, value) in values {
        let own = value.into_iter().flat_map(|value| yaml(last, value));
        lines.extend(own.map(|line| (mark, format!("{}{line}", "  ".repeat(way.len())))));
    }
    Some(lines.into_iter().map(|(mark, line)| (mark, clipped(&line.replace('\n', " "), WIDTH))).collect())
}

/// The first lines of `value` as YAML, under its key or as an item of a list.
fn yaml(place: &Segment, value: Value) -> Vec<String> {
    let item = match place {
        Segment::Key(key) => json!({key: value}),
        Segment::Index(_) | Segment::Named(_) => json!([value]),
    };
    let text = serde_saphyr::to_string(&item).unwrap_or_default();
    let more = text.lines().nth(LINES).map(|_| "  …");
    text.lines().take(LINES).chain(more).map(Into::into).collect()
}
