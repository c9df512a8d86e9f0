//! The key that took an ignored value's place.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use driftsim_core::{
    object::{FieldPath, ObjectKey, Segment},
    values,
};
use serde_json::{Value, json};

use super::{
    experiment::{Difference, Experiment, ProbedChart},
    leaves::{ValueLeaf, leaves},
};

/// For each ignored value, how many keys with a similar name get a rendering of their own.
const MOST_GUESSES: usize = 3;

/// A chart's default values, with those of its unpacked subcharts. They only supply guesses, so a file that does not read is passed over.
pub(super) fn defaults(chart: &Path) -> Value {
    let mut all = json!({});
    for entry in std::fs::read_dir(chart.join("charts")).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            all[entry.file_name().to_string_lossy().as_ref()] = defaults(&entry.path());
        }
    }
    values::merge(&mut all, &values::read(&chart.join("values.yaml")).unwrap_or(json!({})));
    all
}

/// Looks among the new chart's keys for those that have replaced ignored ones.
pub(super) struct Successors<'a> {
    experiment: &'a Experiment<'a>,
    /// The keys that only the new chart lists.
    keys: Vec<ValueLeaf>,
    /// Where each of those keys shows, once that has been asked.
    traces: Option<BTreeMap<FieldPath, Vec<(ObjectKey, FieldPath)>>>,
}

impl<'a> Successors<'a> {
    pub fn new(experiment: &'a Experiment<'a>, old: &ProbedChart, new: &ProbedChart, values: &Value) -> Self {
        let mut known = new.defaults.clone();
        values::merge(&mut known, values);
        let mut keys = leaves(&known);
        keys.retain(|key| {
            key.path.get(&old.defaults).is_none() && !key.path.0.iter().any(|one| matches!(one, Segment::Index(_)))
        });
        Self { experiment, keys, traces: None }
    }

    /// The successor of a value that `shaped` some fields: the key that shapes one of those, or else the one with the closest name that has an effect.
    pub fn of(&mut self, ignored: &ValueLeaf, shaped: &[(ObjectKey, FieldPath)]) -> Result<Option<FieldPath>> {
        let same_field = |key: &ObjectKey, path: &FieldPath| {
            shaped
                .iter()
                .any(|(own, field)| own.kind == key.kind && !path.0.is_empty() && unnamed(field) == unnamed(path))
        };
        let mut guesses: Vec<FieldPath> =
            self.keys.iter().map(|key| moved(ignored, key)).filter(|path| *path != ignored.path).collect();
        guesses.sort_by_key(|path| std::cmp::Reverse(likeness(&ignored.path, path)));
        let mut fallback = None;
        for path in guesses.iter().take(MOST_GUESSES).filter(|path| likeness(&ignored.path, path) > 0) {
            for value in [ignored.varied(), Some(ignored.value.clone())] {
                let Difference::Changes(changes) = self.experiment.with([(path, value)])? else { break };
                if changes.iter().any(|(key, change)| same_field(key, &change.path)) {
                    return Ok(Some(path.clone()));
                }
                if !changes.is_empty() {
                    fallback = fallback.or((path.last_key() == ignored.path.last_key()).then(|| path.clone()));
                    break;
                }
            }
        }
        if self.traces.is_none() {
            self.traces = Some(self.experiment.trace(&self.keys.iter().collect::<Vec<_>>())?);
        }
        let mut traced =
            self.traces.iter().flatten().filter(|(_, places)| places.iter().any(|(key, path)| same_field(key, path)));
        // A field that many keys feed, such as a whole configuration file, points to none of them.
        Ok(match (traced.next(), traced.next()) {
            (Some((path, _)), None) => Some(path.clone()),
            _ => fallback,
        })
    }
}

/// Where the ignored value would be under `key`: an empty map or list takes what was below a key of its name.
fn moved(ignored: &ValueLeaf, key: &ValueLeaf) -> FieldPath {
    let below =
        ignored.path.0.iter().position(|segment| Some(segment) == key.path.0.last()).filter(|_| key.value.is_object());
    FieldPath([&key.path.0[..], below.map_or(&[], |index| &ignored.path.0[index + 1..])].concat())
}

/// A path without the name of its container, which a refactoring changes too.
fn unnamed(path: &FieldPath) -> Vec<&Segment> {
    let containers = Segment::Key("containers".into());
    let kept = path.0.iter().enumerate().filter(|(index, _)| *index == 0 || path.0[index - 1] != containers);
    kept.map(|(_, segment)| segment).collect()
}

/// How many words two paths share; an equal last key counts for more.
fn likeness(old: &FieldPath, new: &FieldPath) -> usize {
    let theirs = words(new);
    let shared = words(old).into_iter().filter(|word| theirs.contains(word)).count();
    shared + if old.last_key() == new.last_key() { 2 } else { 0 }
}

/// The words of a path, in lower case and singular. A capital letter starts a new one.
fn words(path: &FieldPath) -> Vec<String> {
    let mut spaced = String::new();
    for letter in path.to_string().chars() {
        if letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let words = spaced.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase().trim_end_matches('s').into()).collect()
}
