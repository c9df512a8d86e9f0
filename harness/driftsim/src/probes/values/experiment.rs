//! One chart, rendered with values varied and compared with how it renders unvaried.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{FieldChange, FieldPath, ObjectKey, diff, text},
    recording::Declared,
    values::ChartKeys,
};
use driftsim_host::threads::{side_by_side, usual_count};
use serde_json::Value;

use super::leaves::{ValueLeaf, has_marker, put};

/// How many renderings one chart may cost. Real values files need a fraction of that.
const MOST_RENDERINGS: usize = 200;

/// Renders a chart with these values. `None` if the chart refuses them.
pub(super) type RenderChart<'a> = &'a (dyn Fn(&Value) -> Result<Option<Vec<Declared>>> + Sync);

/// A chart, as far as the search needs it.
pub(super) struct ProbedChart<'a> {
    pub render: RenderChart<'a>,
    pub keys: &'a ChartKeys,
    /// The values that the chart was given.
    pub values: Value,
}

/// Fields of rendered objects. An empty path stands for an object's existence.
pub(super) type Places = Vec<(ObjectKey, FieldPath)>;

/// The objects of one rendering.
pub(super) type RenderedObjects = BTreeMap<ObjectKey, Value>;

/// What varying some values does to a rendering.
pub(super) enum Difference {
    /// The fields that change. An empty path stands for an object that came or went.
    Changes(Vec<(ObjectKey, FieldChange)>),
    /// The chart refuses the varied values.
    Refused,
    /// No rendering was left to find out.
    Unknown,
}

impl Difference {
    /// Whether the rendering is known to stay the same.
    pub fn is_none(&self) -> bool {
        matches!(self, Self::Changes(changes) if changes.is_empty())
    }

    /// The fields that are known to change.
    pub fn places(self) -> Places {
        let Self::Changes(changes) = self else { return Vec::new() };
        // An object that only the varied value brings is named after the variation, which says nothing and may quote the value.
        let own = changes.into_iter().filter(|(key, change)| !has_marker(&format!("{key}{}", change.path)));
        own.map(|(key, change)| (key, change.path)).collect()
    }
}

/// Values by whether they make a difference to one chart. One that the chart cannot do without is in no list.
#[derive(Default)]
pub(super) struct Classified<'a> {
    /// The values that make no difference.
    pub idle: Vec<&'a ValueLeaf>,
    /// The values that the chart refuses to have varied, and that make no difference by being there.
    pub guarded: Vec<&'a ValueLeaf>,
    /// The values that make a difference, each with the fields that it shapes.
    pub active: Vec<(&'a ValueLeaf, Places)>,
    /// The values for which no rendering was left.
    pub unknown: Vec<&'a ValueLeaf>,
}

/// One chart with one set of values, to be varied.
pub(super) struct Experiment<'a> {
    render: RenderChart<'a>,
    values: &'a Value,
    /// The rendering with the values as they are.
    pub base: RenderedObjects,
    /// The places that differ between two renderings of the same values.
    noise: Vec<(ObjectKey, FieldPath)>,
    /// The kinds of which some object has a random name.
    random_names: Vec<String>,
    /// How many renderings are left.
    left: AtomicUsize,
}

impl<'a> Experiment<'a> {
    /// Renders twice, to learn what differs by chance. It is `None` if the chart does not render with the values as they are.
    pub fn new(render: RenderChart<'a>, values: &'a Value) -> Result<Option<Self>> {
        let Some(base) = render(values)?.map(output) else { return Ok(None) };
        let mut experiment =
            Self { render, values, base, noise: Vec::new(), random_names: Vec::new(), left: MOST_RENDERINGS.into() };
        let Difference::Changes(noise) = experiment.with([])? else { return Ok(None) };
        experiment.random_names =
            noise.iter().filter(|(_, change)| change.path.0.is_empty()).map(|(key, _)| key.kind.clone()).collect();
        experiment.noise = noise.into_iter().map(|(key, change)| (key, change.path)).collect();
        Ok(Some(experiment))
    }

    /// Renders with each of `leaves` varied.
    pub fn vary(&self, leaves: &[&ValueLeaf]) -> Result<Difference> {
        self.with(leaves.iter().map(|leaf| (&leaf.path, leaf.varied())))
    }

    /// Varies each group by itself, several at a time. If the renderings run out, it is always the last groups that go
    /// without.
    fn vary_each(&self, groups: &[&[&ValueLeaf]]) -> Result<Vec<Difference>> {
        let (affordable, beyond) = groups.split_at(groups.len().min(self.left.load(Relaxed)));
        let effects = side_by_side(affordable, usual_count(), |group| self.vary(group));
        effects.into_iter().chain(beyond.iter().map(|_| Ok(Difference::Unknown))).collect()
    }

    /// Renders with some values set, or with `None` removed.
    pub fn with<'p>(&self, edits: impl IntoIterator<Item = (&'p FieldPath, Option<Value>)>) -> Result<Difference> {
        if self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return Ok(Difference::Unknown);
        }
        let mut values = self.values.clone();
        for (path, value) in edits {
            put(&mut values, path, value);
        }
        let Some(varied) = (self.render)(&values)?.map(output) else { return Ok(Difference::Refused) };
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
        Ok(Difference::Changes(changes))
    }

    /// Where each leaf's marker shows when they are all varied. Leaves without a marker, or that the chart refuses, show nowhere.
    pub fn trace(&self, leaves: &[&ValueLeaf]) -> Result<BTreeMap<FieldPath, Places>> {
        let marked: Vec<&ValueLeaf> = leaves.iter().copied().filter(|leaf| leaf.is_traceable()).collect();
        let mut traces = BTreeMap::new();
        let mut groups = Vec::from_iter(marked.chunks(marked.len().max(1)));
        while !groups.is_empty() {
            let effects = self.vary_each(&groups)?;
            for (group, effect) in std::mem::take(&mut groups).into_iter().zip(effects) {
                match effect {
                    Difference::Changes(changes) => add_traces(group, changes, &mut traces),
                    Difference::Refused if group.len() > 1 => groups.extend(group.chunks(group.len().div_ceil(2))),
                    Difference::Refused | Difference::Unknown => {}
                }
            }
        }
        Ok(traces)
    }

    /// The value of a field in the unvaried rendering.
    pub fn field(&self, (key, path): &(ObjectKey, FieldPath)) -> Option<&Value> {
        path.get(self.base.get(key)?)
    }

    /// Whether a place holds something else in the unvaried rendering of `other`. Of a whole object, only its existence
    /// counts.
    pub fn differs_from(&self, other: &Self, place: &(ObjectKey, FieldPath)) -> bool {
        match place.1.0.is_empty() {
            true => self.field(place).is_some() != other.field(place).is_some(),
            false => self.field(place) != other.field(place),
        }
    }

    /// Varies the values in groups, and splits each group that makes a difference until single values are left.
    pub fn classify<'l>(&self, leaves: &[&'l ValueLeaf]) -> Result<Classified<'l>> {
        let mut classified = Classified::default();
        let mut groups: Vec<&[&ValueLeaf]> = leaves.chunks(leaves.len().max(1)).collect();
        while !groups.is_empty() {
            let effects = self.vary_each(&groups)?;
            for (group, effect) in std::mem::take(&mut groups).into_iter().zip(effects) {
                match (effect, group) {
                    (Difference::Unknown, _) => classified.unknown.extend(group),
                    (effect, _) if effect.is_none() => classified.idle.extend(group),
                    (effect @ Difference::Changes(_), [leaf]) => classified.active.push((leaf, effect.places())),
                    // A value that the chart validates shows its effect when it is taken away.
                    (Difference::Refused, [leaf]) => match self.with([(&leaf.path, None)])? {
                        Difference::Unknown => classified.unknown.push(leaf),
                        Difference::Refused => {}
                        effect if effect.is_none() => classified.guarded.push(leaf),
                        effect => classified.active.push((leaf, effect.places())),
                    },
                    // Halving costs two renderings for each value that matters, which in a small group is most of them.
                    _ => groups.extend(group.chunks(if group.len() <= 8 { 1 } else { group.len().div_ceil(2) })),
                }
            }
        }
        Ok(classified)
    }

    /// Whether a change says nothing about the varied value: a checksum, a time, or a field that differs by chance.
    fn is_noise(&self, key: &ObjectKey, change: &FieldChange) -> bool {
        let old = change.old.as_ref().map_or("", text);
        let new = change.new.as_ref().map_or("", text);
        let is_checksum = |word: &str| word.len() >= 32 && word.chars().all(|c| c.is_ascii_hexdigit());
        (is_checksum(old) && is_checksum(new) && change.path.to_string().contains("metadata."))
            // Two renderings within one second do not show that a field holds the time.
            || (is_time(old) && is_time(new))
            || self.noise.iter().any(|(own, path)| own == key && *path == change.path)
    }
}

/// Notes for each of the varied `leaves` those of the `changes` in which its marker shows.
fn add_traces(leaves: &[&ValueLeaf], changes: Vec<(ObjectKey, FieldChange)>, traces: &mut BTreeMap<FieldPath, Places>) {
    for (key, change) in changes {
        let old = change.old.as_ref().map(Value::to_string).unwrap_or_default();
        let new = change.new.as_ref().map(Value::to_string).unwrap_or_default();
        for leaf in leaves.iter().filter(|leaf| leaf.shows_in(&old, &new)) {
            traces.entry(leaf.path.clone()).or_default().push((key.clone(), change.path.clone()));
        }
    }
}

/// Whether text looks like a date with a time, or like Unix time.
pub fn is_time(word: &str) -> bool {
    let digits = word.chars().filter(char::is_ascii_digit).count();
    digits >= 10 && word.len() <= 64 && word.chars().filter(char::is_ascii_lowercase).count() <= 1
}

/// The objects by key. Secrets are decoded, so that markers show in them.
fn output(objects: Vec<Declared>) -> RenderedObjects {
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
