//! The values that the old chart reads and the new one does not.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::{
    object::{FieldChange, FieldPath, ObjectKey},
    recording::probe::{IgnoredValue, ValueEffects},
};

use serde_json::Value;

use super::{
    change::ValuesChange,
    experiment::{Classified, Difference, Experiment, Places},
    leaves::{ValueLeaf, paths},
    successor::Successors,
};

/// The experiments on the old chart and on the new one.
pub(super) struct IgnoredSearch<'a> {
    pub change: &'a ValuesChange<'a>,
    pub before: &'a Experiment<'a>,
    pub after: &'a Experiment<'a>,
}

impl IgnoredSearch<'_> {
    /// Adds those of the values that seem `idle` in the new chart which had an effect in the old one. Returns those that
    /// had none.
    pub fn add_to(&self, effects: &mut ValueEffects, idle: &[&ValueLeaf]) -> Result<Vec<FieldPath>> {
        let Classified { idle: never_read, active, unknown, .. } = self.before.classify(idle)?;
        effects.undecided.extend(paths(&unknown));
        let mut ignored = Vec::new();
        for (leaf, shaped) in active {
            match self.is_ignored(leaf, &shaped)? {
                None => effects.undecided.push(leaf.path.clone()),
                Some(false) => {}
                Some(true) => ignored.push((leaf, shaped)),
            }
        }
        // The hints get the renderings that are left.
        let mut successors = Successors::new(self.after, self.change);
        for (leaf, shaped) in ignored {
            let successor = successors.of(leaf, &shaped)?;
            // Users set both keys ahead of an upgrade.
            if successor.as_ref().is_none_or(|path| path.get(&self.change.new.values) != Some(&leaf.value)) {
                let is_charts_own = self.change.is_charts_own(&leaf.path);
                let fits = |path: &FieldPath| {
                    let default = path.get(&self.change.new.keys.listed).filter(|default| !default.is_null());
                    default.is_none_or(|default| is_boolean(default) == is_boolean(&leaf.value))
                };
                let (successor, superseded_by) = match successor {
                    Some(path) if !fits(&path) => (None, Some(path)),
                    successor => (successor, None),
                };
                let path = leaf.path.clone();
                effects.ignored.push(IgnoredValue { path, shaped, successor, superseded_by, is_charts_own });
            }
        }
        effects.ignored.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(paths(&never_read))
    }

    /// Whether the new chart really ignores a value, once the innocent reasons for which it can seem idle are ruled out.
    /// It is `None` if the renderings ran out.
    fn is_ignored(&self, leaf: &ValueLeaf, shaped: &Places) -> Result<Option<bool>> {
        let Self { change, before, after } = self;
        // In its group, another value may have masked it; and any other word may mean the same, unless it is the default.
        let varied = after.vary(&[leaf])?;
        let removed = after.with([(&leaf.path, None)])?;
        let is_guarded = matches!(varied, Difference::Refused);
        if matches!(removed, Difference::Unknown) {
            return Ok(None);
        }
        let is_default = leaf.path.get(&change.new.keys.listed) == Some(&leaf.value);
        if !removed.is_none() || !(varied.is_none() || is_guarded && !is_default) {
            return Ok(Some(false));
        }
        // The new chart may get to the same output in another way: by a default, or by a value that has replaced this one.
        let old_effect = match before.vary(&[leaf])? {
            Difference::Refused => before.with([(&leaf.path, None)])?,
            effect => effect,
        };
        let Difference::Changes(changes) = old_effect else { return Ok(None) };
        let is_lost = |place: &&(ObjectKey, FieldPath)| {
            let change = changes.iter().find(|(key, change)| *key == place.0 && change.path == place.1);
            let in_text = change.and_then(|(_, change)| is_lost_from_text(change, after.field(place)?.as_str()?));
            in_text.unwrap_or_else(|| before.differs_from(after, place))
        };
        let lost = Vec::from_iter(shaped.iter().filter(is_lost));
        if !shaped.is_empty() && lost.is_empty() {
            return Ok(Some(false));
        }
        let has_moved = |place: &(ObjectKey, FieldPath)| !place.1.0.is_empty() && before.field(place).is_some();
        Ok(match before.with([(&leaf.path, None)])? {
            Difference::Unknown => None,
            // The value only restates the old default, so it matters only if the new chart has moved on from that.
            effect if effect.is_none() => Some(!is_default && lost.into_iter().any(has_moved)),
            _ => Some(true),
        })
    }
}

/// Whether the lines that a value decided in a file are otherwise in the `new` chart's file, which may differ in much else.
/// `variation` leads from the old chart's file to what another value makes of it. `None` for a field that is no file.
fn is_lost_from_text(variation: &FieldChange, new: &str) -> Option<bool> {
    fn lines(text: &str) -> BTreeSet<&str> {
        text.lines().map(str::trim).collect()
    }

    let own = lines(variation.old.as_ref()?.as_str().filter(|text| text.trim_end().contains('\n'))?);
    let varied = lines(variation.new.as_ref()?.as_str()?);
    let new = lines(new);
    Some(
        own.difference(&varied).any(|line| !new.contains(line))
            || varied.difference(&own).any(|line| new.contains(line)),
    )
}

/// Whether a value is `true` or `false`, in quotes or not.
fn is_boolean(value: &Value) -> bool {
    value.is_boolean() || value == "true" || value == "false"
}
