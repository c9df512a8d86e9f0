//! The fields of a finding's object that changed, or should have.

use serde_json::Value;

use crate::{
    checks::Finding,
    history::{Change, History, Step, edits},
    object::{FieldChange, FieldPath, missing_from},
    recording::Verb,
    report::escape::clipped,
};

/// How many comparisons a finding gets.
const COMPARISONS: usize = 3;
/// How many fields a comparison shows.
const ROWS: usize = 12;
/// How many characters of a value are shown.
const VALUE: usize = 300;

/// Two states of an object.
#[derive(Debug)]
pub struct Comparison {
    pub title: String,
    pub sides: [&'static str; 2],
    /// A field and its value on each side.
    pub rows: Vec<(String, [Option<String>; 2])>,
    /// How many fields were left out.
    pub more: usize,
}

type FieldDiff = (String, [&'static str; 2], Vec<FieldChange>);

/// Compares the states of a finding's object. If the finding names a field and that differs, only that is shown.
pub fn compare(history: &History, finding: &Finding) -> Vec<Comparison> {
    let Some(step) = history.steps.get(finding.step_index) else { return Vec::new() };
    let mut found = recreation(history, step, finding).map_or_else(|| changes(step, finding), |found| vec![found]);
    if found.is_empty() || !step.succeeded() {
        found.extend(unmet(step, finding));
    }
    let concerns = |change: &FieldChange| {
        finding.field.as_ref().is_some_and(|field| change.path.starts_with(field) || field.starts_with(&change.path))
    };
    if found.iter().any(|(_, _, changes)| changes.iter().any(concerns)) {
        found.iter_mut().for_each(|(_, _, changes)| changes.retain(concerns));
    }
    found.retain(|(_, _, changes)| !changes.is_empty());
    let shown = |value: &Option<Value>| value.as_ref().map(|value| clipped(&value.to_string(), VALUE));
    let row = |change: &FieldChange| (change.path.to_string(), [shown(&change.old), shown(&change.new)]);
    let comparison = |(title, sides, changes): FieldDiff| Comparison {
        title,
        sides,
        rows: changes.iter().take(ROWS).map(row).collect(),
        more: changes.len().saturating_sub(ROWS),
    };
    found.into_iter().take(COMPARISONS).map(comparison).collect()
}

fn when(step: &Step, change: &Change) -> String {
    match change.round {
        0 => format!("in step {}", step.name),
        round => format!("in forced pass {round} of step {}", step.name),
    }
}

/// What each write in the step changed in the finding's object.
fn changes(step: &Step, finding: &Finding) -> Vec<FieldDiff> {
    let alive = step.changes_to(&finding.object).filter(|change| !change.object.is_terminating());
    let changed = |change: &Change| (format!("Changed {}", when(step, change)), ["Before", "After"], change.edits());
    alive.map(changed).filter(|(_, _, fields)| !fields.is_empty()).collect()
}

/// Compares the two objects of the step's first delete-recreate. Each is taken as it last stood, after Kubernetes has
/// filled in its part.
fn recreation(history: &History, step: &Step, finding: &Finding) -> Option<FieldDiff> {
    let changes = || history.steps[..=step.index].iter().flat_map(|own| own.changes_to(&finding.object));
    let settled = |uid: &str| changes().rfind(|change| change.object.uid() == uid && !change.object.is_terminating());
    let (deletion, creation) = changes().zip(changes().skip(1)).find(|(first, second)| {
        first.verb == Verb::Deleted && step.changes_to(&finding.object).any(|own| std::ptr::eq(own, *second))
    })?;
    let old = settled(deletion.object.uid()).unwrap_or(deletion).object;
    let new = settled(creation.object.uid()).unwrap_or(creation).object;
    let old_uid = Some(Value::from(old.uid()));
    let new_uid = Some(Value::from(new.uid()));
    let mut fields = edits(old, new);
    fields.retain(|field| (&field.old, &field.new) != (&old_uid, &new_uid));
    fields.insert(0, FieldChange { path: FieldPath::of(&["metadata", "uid"]), old: old_uid, new: new_uid });
    Some((format!("Deleted and created again {}", when(step, creation)), ["Old object", "New object"], fields))
}

/// The fields that the chart asks for and the cluster lacks. The server adds and rewrites fields by itself, so this
/// says something only where a write is known to be missing.
fn unmet(step: &Step, finding: &Finding) -> Option<FieldDiff> {
    let live = step.after.get(&finding.object)?;
    let wanted = *step.attempted().get(&finding.object)?;
    let telling = finding.field.is_some() || !step.succeeded() || finding.object.is_crd();
    let mut fields = missing_from(&wanted.object, live);
    fields.retain(|field| telling && !field.path.is_under(&["status"]) && !field.path.is_under(&["apiVersion"]));
    fields.iter_mut().for_each(|field| std::mem::swap(&mut field.old, &mut field.new));
    Some((format!("After step {}", step.name), ["In the cluster", "In the chart"], fields))
}
