//! One chart, rendered with values varied and compared with how it renders unvaried.

use std::{cell::Cell, collections::BTreeMap};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{FieldChange, FieldPath, ObjectKey, diff, text},
    recording::Declared,
};
use serde_json::Value;

use super::leaves::{Leaf, put};

/// For each chart. Real values files need a fraction of it.
const MOST_RENDERINGS: usize = 120;

/// Renders a chart with these values. `None` if the chart refuses them.
pub(super) type Render<'a> = &'a dyn Fn(&Value) -> Result<Option<Vec<Declared>>>;

pub(super) type Output = BTreeMap<ObjectKey, Value>;

pub(super) enum Effect {
    /// An empty path stands for an object that came or went.
    Changes(Vec<(ObjectKey, FieldChange)>),
    /// The chart refuses the varied values, so it reads them.
    Refused,
    /// No rendering was left to find out.
    Unknown,
}

impl Effect {
    pub fn is_none(&self) -> bool {
        matches!(self, Self::Changes(changes) if changes.is_empty())
    }
}

pub(super) struct Lab<'a> {
    render: Render<'a>,
    values: &'a Value,
    pub base: Output,
    /// The places that differ between two renderings of the same values.
    noise: Vec<(ObjectKey, FieldPath)>,
    /// The kinds of which some object has a random name.
    random_names: Vec<String>,
    left: Cell<usize>,
}

impl<'a> Lab<'a> {
    /// `None` if the chart does not render with the values as they are.
    pub fn new(render: Render<'a>, values: &'a Value) -> Result<Option<Self>> {
        let Some(base) = render(values)?.map(output) else { return Ok(None) };
        let mut lab = Self {
            render,
            values,
            base,
            noise: Vec::new(),
            random_names: Vec::new(),
            left: Cell::new(MOST_RENDERINGS),
        };
        let Effect::Changes(noise) = lab.with([])? else { return Ok(None) };
        lab.random_names =
            noise.iter().filter(|(_, change)| change.path.0.is_empty()).map(|(key, _)| key.kind.clone()).collect();
        lab.noise = noise.into_iter().map(|(key, change)| (key, change.path)).collect();
        Ok(Some(lab))
    }

    pub fn vary(&self, leaves: &[&Leaf]) -> Result<Effect> {
        self.with(leaves.iter().map(|leaf| (&leaf.path, leaf.varied())))
    }

    /// Renders with some values set, or with `None` removed.
    pub fn with<'p>(&self, edits: impl IntoIterator<Item = (&'p FieldPath, Option<Value>)>) -> Result<Effect> {
        let Some(left) = self.left.get().checked_sub(1) else { return Ok(Effect::Unknown) };
        self.left.set(left);
        let mut values = self.values.clone();
        edits.into_iter().for_each(|(path, value)| put(&mut values, path, value));
        let Some(varied) = (self.render)(&values)?.map(output) else { return Ok(Effect::Refused) };
        let mut changes = Vec::new();
        for key in self.base.keys().chain(varied.keys().filter(|key| !self.base.contains_key(key))) {
            let own = match (self.base.get(key), varied.get(key)) {
                (Some(old), Some(new)) => diff(old, new),
                _ if self.random_names.contains(&key.kind) => Vec::new(),
                (old, new) => vec![FieldChange { path: FieldPath::default(), old: old.cloned(), new: new.cloned() }],
            };
            changes.extend(
                own.into_iter().filter(|change| !self.is_noise(key, change)).map(|change| (key.clone(), change)),
            );
        }
        Ok(Effect::Changes(changes))
    }

    /// Where each leaf's marker shows when they are all varied. Leaves without a marker, or that the chart refuses, show nowhere.
    pub fn trace(&self, leaves: &[&Leaf]) -> Result<BTreeMap<FieldPath, Vec<(ObjectKey, FieldPath)>>> {
        let marked: Vec<&Leaf> = leaves.iter().copied().filter(|leaf| leaf.is_traceable()).collect();
        let mut traces: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut groups = vec![&marked[..]];
        while let Some(group) = groups.pop() {
            match if group.is_empty() { Effect::Unknown } else { self.vary(group)? } {
                Effect::Changes(changes) => {
                    for (key, change) in changes {
                        let [old, new] = [&change.old, &change.new]
                            .map(|side| side.as_ref().map(Value::to_string).unwrap_or_default());
                        for leaf in group.iter().filter(|leaf| leaf.shows_in(&old, &new)) {
                            traces.entry(leaf.path.clone()).or_default().push((key.clone(), change.path.clone()));
                        }
                    }
                }
                Effect::Refused if group.len() > 1 => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
                Effect::Refused | Effect::Unknown => {}
            }
        }
        Ok(traces)
    }

    fn is_noise(&self, key: &ObjectKey, change: &FieldChange) -> bool {
        let [old, new] = [&change.old, &change.new].map(|side| side.as_ref().map_or("", text));
        let is_checksum = |word: &str| word.len() >= 32 && word.chars().all(|c| c.is_ascii_hexdigit());
        (is_checksum(old) && is_checksum(new) && change.path.to_string().contains("metadata."))
            // Two renderings within one second do not show that a field holds the time.
            || (is_time(old) && is_time(new))
            || self.noise.iter().any(|(own, path)| own == key && *path == change.path)
    }
}

/// Whether text looks like a date with a time, or like Unix time.
pub fn is_time(word: &str) -> bool {
    let digits = word.chars().filter(char::is_ascii_digit).count();
    digits >= 10 && word.len() <= 64 && word.chars().filter(char::is_ascii_lowercase).count() <= 1
}

/// Secrets are decoded, so that markers show in them.
fn output(objects: Vec<Declared>) -> Output {
    let plain = |declared: Declared| {
        let mut value = declared.object.to_value();
        let data = value.get_mut("data").and_then(Value::as_object_mut).filter(|_| declared.object.kind() == "Secret");
        for item in data.into_iter().flat_map(|data| data.values_mut()) {
            if let Ok(bytes) = BASE64_STANDARD.decode(text(item)) {
                *item = String::from_utf8_lossy(&bytes).into();
            }
        }
        (declared.object.key(), value)
    };
    objects.into_iter().map(plain).collect()
}
