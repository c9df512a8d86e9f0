//! The values that nothing reads, and the keys that were meant.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::Result;
use driftsim_core::{
    object::{FieldPath, Segment},
    recording::probe::{ShapingValue, UnreadValue},
    values::{self, is_switch},
};
use serde_json::Value;

use super::{
    change::ValuesChange,
    experiment::{Difference, Experiment},
    leaves::{ValueLeaf, leaves},
    likeness::{likeness, resembles},
};

/// For each unread value, how many keys get a rendering of their own.
const MOST_GUESSES: usize = 3;

/// Keys of Kubernetes' own that charts take inside a free-form map, each with the usual name of that map.
const WITHIN: [(&str, &str); 2] = [("limits", "resources"), ("requests", "resources")];

/// The search among the values that make no difference to either chart.
pub(super) struct UnreadSearch<'a> {
    pub change: &'a ValuesChange<'a>,
    pub after: &'a Experiment<'a>,
    /// All of the new values.
    pub all: &'a [ValueLeaf],
    pub idle: &'a [&'a ValueLeaf],
}

/// A move of the values at one key to another.
#[derive(PartialEq)]
struct Correction {
    written: FieldPath,
    meant: FieldPath,
}

impl UnreadSearch<'_> {
    /// The idle values that are mistakes. Where a whole map is in the wrong place, it counts as one.
    pub fn run(&self) -> Result<Vec<UnreadValue>> {
        let keys = self.change.new.keys;
        let mut merged = keys.listed.clone();
        values::merge(&mut merged, &self.change.new.values);
        let old_values = leaves(&self.change.old.values);
        let dropped = Vec::from_iter(old_values.iter().filter(|old| old.path.get(&self.change.new.values).is_none()));
        let mut settled: Vec<FieldPath> = Vec::new();
        let mut found = Vec::new();
        for leaf in self.idle.iter().filter(|leaf| !self.is_excused(leaf)) {
            if settled.iter().any(|path| leaf.path.starts_with(path)) {
                continue;
            }
            let mut strays = self.strays(&leaf.path);
            if keys.offers(&leaf.path) {
                strays = Vec::from_iter(self.first_in_use(strays)?);
            }
            let Some(stray) = strays.first() else { continue };
            let is_off = is_switched_off(&merged, stray);
            let correction = self.correction(leaf, &strays, &dropped, is_off)?;
            let path = correction.as_ref().map_or(stray, |correction| &correction.written).clone();
            settled.push(path.clone());
            let is_mistake = match &correction {
                // With the same value at the right key, this one is an anchor's home or stands ready for another version.
                Some(Correction { written, meant }) => !self.is_repeated_at(written, meant),
                None => !is_off && !keys.may_reach(stray) && !self.is_copied(stray),
            };
            if is_mistake {
                let is_new = self.below(&path).any(|leaf| self.change.brings(leaf));
                found.push(UnreadValue {
                    is_new,
                    is_charts_own: self.change.is_charts_own(&path),
                    meant: correction.map(|correction| correction.meant),
                    replaces: self.replaced(&path, &dropped)?,
                    path,
                });
            }
        }
        Ok(found)
    }

    /// Whether a value may well be idle. Any chart may leave a `global` value to others, and one that the chart offers is
    /// idle because of another setting.
    fn is_excused(&self, leaf: &ValueLeaf) -> bool {
        let has_anchor = |anchor: &FieldPath| leaf.path.starts_with(anchor) && !self.change.new.keys.has(anchor);
        leaf.is_blank()
            || leaf.path.0.contains(&Segment::Key("global".into()))
            || self.change.anchors.iter().any(has_anchor)
            || (self.change.new.keys.offers(&leaf.path) && !self.change.is_new_in_free_map(leaf))
    }

    /// Of the `strays` inside a free-form map or a list, the first that no template has a word for, and that makes no
    /// difference although the entry around it does.
    fn first_in_use(&self, strays: Vec<FieldPath>) -> Result<Option<FieldPath>> {
        for stray in strays.into_iter().filter(|stray| !self.change.new.keys.has_word_for(stray)) {
            let entry = FieldPath(parent(&stray).into());
            // The entry stays even if this was its only key.
            let mut rest = entry.get(&self.change.new.values).cloned().unwrap_or_default();
            rest.as_object_mut().map(|keys| keys.remove(stray.last_key().unwrap_or_default()));
            if self.after.with([(&entry, Some(rest))])?.is_none()
                && !self.after.with([(&entry, None)])?.places().is_empty()
            {
                return Ok(Some(stray));
            }
        }
        Ok(None)
    }

    fn below<'s>(&'s self, path: &'s FieldPath) -> impl Iterator<Item = &'s ValueLeaf> {
        self.all.iter().filter(move |leaf| leaf.path.starts_with(path))
    }

    /// The keys on the way to `path` that may be the mistake, from the top: the chart does not know them, and all below
    /// them is idle. A key that is listed and never read is one itself.
    fn strays(&self, path: &FieldPath) -> Vec<FieldPath> {
        let is_idle = |leaf: &ValueLeaf| leaf.is_blank() || self.idle.iter().any(|idle| idle.path == leaf.path);
        let keys = path.0.iter().take_while(|segment| matches!(segment, Segment::Key(_))).count();
        let prefixes = (1..=path.0.len()).map(|length| FieldPath(path.0[..length].into()));
        let unknown = prefixes.filter(|prefix| prefix.0.len() >= keys || !self.change.new.keys.has(prefix));
        unknown
            .filter(|prefix| matches!(prefix.0.last(), Some(Segment::Key(_))) && self.below(prefix).all(is_idle))
            .collect()
    }

    /// The likeliest move of one of the `strays` that gives its values an effect. Inside a feature that `is_off`, only a
    /// slip in a key's name counts, such as in that of the switch itself.
    fn correction(
        &self,
        leaf: &ValueLeaf,
        strays: &[FieldPath],
        dropped: &[&ValueLeaf],
        is_off: bool,
    ) -> Result<Option<Correction>> {
        let keys = self.change.new.keys;
        let listed = values::nodes(&keys.listed).into_iter().map(|(path, _)| path);
        let known: BTreeSet<FieldPath> = listed.chain(keys.named.iter().cloned()).collect();
        let mut guesses = Vec::new();
        for written in strays {
            let key = written.last_key().unwrap_or_default();
            for path in known.iter().filter(|path| *path != written) {
                let name = path.last_key().unwrap_or_default();
                // A switch says nothing without the name of its feature.
                let feature = FieldPath(parent(path).into()).last_key().unwrap_or_default().to_lowercase();
                let is_clear = parent(path) == parent(written)
                    || !(is_switch(key) || (is_switch(name) && !key.to_lowercase().contains(&feature)));
                let meant = match WITHIN.contains(&(key, name)) {
                    true => path.child(Segment::Key(key.into())),
                    false if resembles(key, name) && is_clear => path.clone(),
                    false => continue,
                };
                guesses.push(Correction { written: written.clone(), meant });
            }
        }
        // A key under one of the chart's components is not meant for another.
        guesses.retain(|Correction { written, meant }| {
            let own = parent(written);
            let theirs = parent(meant);
            let is_within = |inner: &[Segment], outer: &[Segment]| inner.iter().all(|segment| outer.contains(segment));
            is_within(own, theirs) || is_within(theirs, own) || !keys.has(&FieldPath(own.into()))
        });
        guesses.retain(|guess| !is_off || parent(&guess.meant) == parent(&guess.written));
        guesses.sort_by_cached_key(|Correction { written, meant }| {
            let is_beside = parent(meant) == parent(written);
            let fits = written.get(&self.change.new.values).map(Value::is_object)
                == meant.get(&keys.listed).map(Value::is_object);
            (written.0.len(), Reverse((is_beside, fits, likeness(written, meant))), meant.0.len())
        });
        guesses.truncate(MOST_GUESSES);
        let former = dropped.iter().find(|old| is_moved(old, leaf));
        guesses.splice(..0, former.map(|old| Correction { written: leaf.path.clone(), meant: old.path.clone() }));
        for guess in guesses {
            if self.has_effect(&guess)? {
                return Ok(Some(guess));
            }
        }
        Ok(None)
    }

    /// Whether the values change the output after the move. One that restates a default does so only once it is varied.
    fn has_effect(&self, Correction { written, meant }: &Correction) -> Result<bool> {
        let Some(value) = written.get(&self.change.new.values) else { return Ok(false) };
        let mut moved = meant.get(&self.change.new.values).cloned().unwrap_or_default();
        values::merge(&mut moved, value);
        let is_effect =
            |difference: Difference| matches!(difference, Difference::Changes(changes) if !changes.is_empty());
        if is_effect(self.after.with([(meant, Some(moved.clone()))])?) {
            return Ok(true);
        }
        let place = |leaf: &ValueLeaf| FieldPath([&meant.0[..], &leaf.path.0[written.0.len()..]].concat());
        let varied = Vec::from_iter(self.below(written).map(|leaf| (place(leaf), leaf.varied())));
        let edits = varied.iter().map(|(path, value)| (path, value.clone()));
        Ok(is_effect(self.after.with([(meant, Some(moved))].into_iter().chain(edits))?))
    }

    /// Whether each value below `written` stands at the same place below `meant` too.
    fn is_repeated_at(&self, written: &FieldPath, meant: &FieldPath) -> bool {
        let copy = meant.get(&self.change.new.values).unwrap_or(&Value::Null);
        self.below(written).all(|leaf| FieldPath(leaf.path.0[written.0.len()..].into()).get(copy) == Some(&leaf.value))
    }

    /// Whether a key at the top only holds what is used elsewhere. A manifest's anchors are resolved before its values
    /// get here, so this is all that shows of them.
    fn is_copied(&self, stray: &FieldPath) -> bool {
        let is_copy = |leaf: &ValueLeaf, other: &ValueLeaf| {
            let is_distinctive =
                leaf.value.is_string() || (leaf.path.0.len() > 1 && leaf.path.last_key() == other.path.last_key());
            is_distinctive && other.value == leaf.value && !self.idle.iter().any(|idle| idle.path == other.path)
        };
        stray.0.len() == 1 && self.below(stray).all(|leaf| self.all.iter().any(|other| is_copy(leaf, other)))
    }

    /// The dropped value that one below `path` was meant to replace, if it had an effect that is now lost.
    fn replaced(&self, path: &FieldPath, dropped: &[&ValueLeaf]) -> Result<Option<ShapingValue>> {
        let mut formers = dropped.iter().filter(|old| self.below(path).any(|leaf| is_moved(old, leaf))).peekable();
        let old = self.change.old;
        let before = formers.peek().map(|_| Experiment::new(old.render, &old.values)).transpose()?;
        let Some(before) = before.flatten() else { return Ok(None) };
        for former in formers.take(MOST_GUESSES) {
            let mut shaped = before.with([(&former.path, None)])?.places();
            shaped.retain(|place| before.differs_from(self.after, place));
            if !shaped.is_empty() {
                return Ok(Some(ShapingValue { path: former.path.clone(), is_new: false, shaped }));
            }
        }
        Ok(None)
    }
}

/// Whether `new` looks like `old` under another key. Two switches are equal too often for their values to tell.
fn is_moved(old: &ValueLeaf, new: &ValueLeaf) -> bool {
    let has_same_key = old.path.last_key() == new.path.last_key();
    let least = if has_same_key && old.path.last_key().is_some_and(is_switch) { 4 } else { 1 };
    old.value == new.value && likeness(&old.path, &new.path) >= least
}

fn parent(path: &FieldPath) -> &[Segment] {
    path.0.split_last().map_or(&[], |(_, above)| above)
}

/// Whether one of the maps above `path` has a switch that is off.
fn is_switched_off(merged: &Value, path: &FieldPath) -> bool {
    let above = (1..path.0.len()).filter_map(|length| FieldPath(path.0[..length].into()).get(merged)?.as_object());
    above.flatten().any(|(key, value)| is_switch(key) && *value == false)
}
