//! The key that took an ignored value's place.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use driftsim_core::{
    object::{FieldPath, ObjectKey, Segment, text},
    values::{self, ChartKeys},
};

use super::{
    change::ValuesChange,
    experiment::{Experiment, Places},
    leaves::{ValueLeaf, extra_entries, has_marker, leaves},
    likeness::likeness,
};

/// For each ignored value, how many keys of each sort of guess get a rendering of their own.
const MOST_GUESSES: usize = 3;

/// Looks among the new chart's keys for those that have replaced ignored ones.
pub(super) struct Successors<'a> {
    experiment: &'a Experiment<'a>,
    old_keys: &'a ChartKeys,
    /// The keys that only the new chart lists.
    new_keys: Vec<ValueLeaf>,
    /// The keys that both charts list. A chart often offers the new key for a while before it drops the old one.
    shared_keys: Vec<ValueLeaf>,
    /// A further entry for each of the new chart's maps.
    extra_entries: Vec<ValueLeaf>,
    /// Where each of `new_keys` shows, once that has been asked.
    key_traces: Option<BTreeMap<FieldPath, Places>>,
    /// Where each of `extra_entries` shows, once that has been asked.
    entry_traces: Option<BTreeMap<FieldPath, Places>>,
}

impl<'a> Successors<'a> {
    pub fn new(experiment: &'a Experiment<'a>, change: &ValuesChange<'a>) -> Self {
        let mut known = change.new.keys.listed.clone();
        let maps = values::nodes(&known).into_iter().filter(|(_, value)| value.is_object()).map(|(path, _)| path);
        let extra_entries = extra_entries(maps);
        values::merge(&mut known, &change.new.values);
        let keys = leaves(&known).into_iter().filter(|key| key.path.0.iter().all(|one| matches!(one, Segment::Key(_))));
        let (new_keys, shared_keys) = keys.partition(|key| key.path.get(&change.old.keys.listed).is_none());
        let old_keys = change.old.keys;
        Self { experiment, old_keys, new_keys, shared_keys, extra_entries, key_traces: None, entry_traces: None }
    }

    /// The successor of a value that `shaped` some fields: the key that shapes one of those, or else the one with the
    /// closest name that has an effect.
    pub fn of(&mut self, ignored: &ValueLeaf, shaped: &Places) -> Result<Option<FieldPath>> {
        let mut namesake = None;
        for path in closest(ignored, self.new_keys.iter().map(|key| moved(ignored, key))) {
            let changed = self.effect_at(&path, ignored)?;
            if self.overlap(shaped, &self.telling(ignored, &path, &changed)) {
                return Ok(Some(path));
            }
            if !changed.is_empty() && path.last_key() == ignored.path.last_key() {
                namesake.get_or_insert(path);
            }
        }
        if let Some(path) = self.by_trace(ignored, shaped)? {
            return Ok(Some(path));
        }
        let shared = closest(ignored, self.shared_keys.iter().map(|key| moved(ignored, key)));
        for path in self.in_free_maps(ignored, shaped)?.into_iter().chain(shared) {
            // Without the same object, an old key's effect on a like field is that of another component.
            let changed = self.effect_at(&path, ignored)?;
            if self.telling(ignored, &path, &changed).iter().any(|place| shaped.contains(place)) {
                return Ok(Some(path));
            }
        }
        Ok(namesake)
    }

    /// The fields that change if the ignored value, or a variation of it, is put at `path`.
    fn effect_at(&self, path: &FieldPath, ignored: &ValueLeaf) -> Result<Places> {
        let varied = self.experiment.with([(path, ignored.varied())])?.places();
        // Only a switch can be varied into the default.
        if varied.is_empty() && ignored.value.is_boolean() {
            return Ok(self.experiment.with([(path, Some(ignored.value.clone()))])?.places());
        }
        Ok(varied)
    }

    /// Those of the fields that a `guess` shapes which speak for it. Many keys feed a configuration file, so that counts
    /// only for a guess that ends in a like name.
    fn telling(&self, ignored: &ValueLeaf, guess: &FieldPath, shaped: &Places) -> Places {
        let name = |path: &FieldPath| FieldPath::of(&[path.last_key().unwrap_or_default()]);
        let is_alike = likeness(&name(&ignored.path), &name(guess)) > 0;
        let is_file = |place| self.experiment.field(place).is_some_and(|field| text(field).trim_end().contains('\n'));
        shaped.iter().filter(|place| is_alike || !is_file(place)).cloned().collect()
    }

    /// Whether one of the `changed` fields is one that was `shaped`, in the same object or in the one that replaces it.
    fn overlap(&self, shaped: &Places, changed: &Places) -> bool {
        let is_same = |(old_key, old_field): &(ObjectKey, FieldPath), (key, field): &(ObjectKey, FieldPath)| {
            let is_heir = old_key.kind == key.kind && !self.experiment.base.contains_key(old_key);
            (old_key == key || is_heir) && !field.0.is_empty() && unnamed(old_field) == unnamed(field)
        };
        shaped.iter().any(|old| changed.iter().any(|new| is_same(old, new)))
    }

    /// The one new key that shapes one of these fields. A field that many keys feed points to none of them.
    fn by_trace(&mut self, ignored: &ValueLeaf, shaped: &Places) -> Result<Option<FieldPath>> {
        if self.key_traces.is_none() {
            self.key_traces = Some(self.experiment.trace(&Vec::from_iter(&self.new_keys))?);
        }
        let traces = self.key_traces.iter().flatten();
        let traced = traces.filter(|(path, places)| self.overlap(shaped, &self.telling(ignored, path, places)));
        Ok(match &Vec::from_iter(traced.map(|(path, _)| path.clone()))[..] {
            [only] => Some(only.clone()),
            _ => None,
        })
    }

    /// Where the value would stand in each map whose entries arrive at the fields that it shaped, or beside them.
    fn in_free_maps(&mut self, ignored: &ValueLeaf, shaped: &Places) -> Result<Vec<FieldPath>> {
        if self.entry_traces.is_none() {
            self.entry_traces = Some(self.experiment.trace(&Vec::from_iter(&self.extra_entries))?);
        }
        let own = &ignored.path.0;
        let mut guesses = Vec::new();
        for (entry, places) in self.entry_traces.iter().flatten() {
            let map = &entry.0[..entry.0.len() - 1];
            for (key, field) in places {
                let is_own_field = field.last_key().is_some_and(has_marker);
                let above = FieldPath(field.0[..field.0.len() - usize::from(is_own_field)].into());
                for (_, old) in shaped.iter().filter(|(old_key, old)| old_key == key && old.starts_with(&above)) {
                    // The fields below the map tell how much of the value's path lies below it. Inside a text they do not.
                    let depth = match old.0.len() - above.0.len() {
                        0 => self.depth_in_free_map(&ignored.path),
                        depth => depth.min(own.len()),
                    };
                    guesses.push(FieldPath([map, &own[own.len() - depth..]].concat()));
                }
            }
        }
        guesses.sort_by_cached_key(|path| (Reverse(likeness(&ignored.path, path)), path.0.len(), path.clone()));
        guesses.dedup();
        guesses.truncate(MOST_GUESSES);
        Ok(guesses)
    }

    /// How many of a path's keys were the user's own choice in the old chart. The last always counts.
    fn depth_in_free_map(&self, path: &FieldPath) -> usize {
        let is_known = |length: &usize| self.old_keys.has(&FieldPath(path.0[..*length].into()));
        path.0.len() - (1..path.0.len()).take_while(is_known).count()
    }
}

/// The few `guesses` whose names are most like the ignored value's.
fn closest(ignored: &ValueLeaf, guesses: impl Iterator<Item = FieldPath>) -> Vec<FieldPath> {
    let scored =
        guesses.filter(|path| *path != ignored.path).map(|path| (Reverse(likeness(&ignored.path, &path)), path));
    let mut scored = Vec::from_iter(scored.filter(|(Reverse(score), _)| *score > 0));
    scored.sort();
    scored.into_iter().take(MOST_GUESSES).map(|(_, path)| path).collect()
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
