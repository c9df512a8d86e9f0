//! Finds the values that the new chart does nothing with, and hands them on to be explained.

use anyhow::Result;
use driftsim_core::recording::probe::{ShapingValue, ValueEffects};

use super::{
    change::ValuesChange,
    experiment::{Classified, Experiment, Places},
    ignored::IgnoredSearch,
    leaves::{ValueLeaf, leaves, paths},
    unread::UnreadSearch,
};

/// Examines the values of an upgrade. `None` if none of them calls for it.
pub(super) fn search(change: &ValuesChange) -> Result<Option<ValueEffects>> {
    let ValuesChange { old, new, .. } = change;
    let all = leaves(&new.values);
    let suspects = Vec::from_iter(all.iter().filter(|leaf| change.is_suspect(leaf)));
    let traced = if change.chart_differs { all.iter().collect() } else { suspects.clone() };
    if traced.is_empty() {
        return Ok(None);
    }
    let Some(after) = Experiment::new(new.render, &new.values)? else {
        return Ok(Some(ValueEffects { undecided: paths(&suspects), ..ValueEffects::default() }));
    };
    let traces = after.trace(&traced)?;
    let unseen = Vec::from_iter(suspects.into_iter().filter(|leaf| !traces.contains_key(&leaf.path)));
    let Classified { idle, guarded, unknown, .. } = after.classify(&unseen)?;
    let mut effects = ValueEffects { undecided: paths(&unknown), ..ValueEffects::default() };
    if change.chart_differs {
        effects.images = traced.iter().filter_map(|leaf| image_value(change, leaf, traces.get(&leaf.path)?)).collect();
    }

    let mut unread = idle.clone();
    let carried = [idle, guarded].concat().into_iter().filter(|leaf| change.chart_differs && change.carries(leaf));
    let carried = Vec::from_iter(carried);
    if !carried.is_empty() {
        // The old chart gets the new values if it takes them, so that what the user switches off in this step is not
        // blamed on the new chart.
        let before = match Experiment::new(old.render, &new.values)? {
            None => Experiment::new(old.render, &old.values)?,
            experiment => experiment,
        };
        let never_read = match &before {
            Some(before) => IgnoredSearch { change, before, after: &after }.add_to(&mut effects, &carried)?,
            None => {
                effects.undecided.extend(paths(&carried));
                Vec::new()
            }
        };
        unread.retain(|leaf| !change.carries(leaf) || never_read.contains(&leaf.path));
    }
    effects.unread = UnreadSearch { change, after: &after, all: &all, idle: &unread }.run()?;
    Ok(Some(effects))
}

/// The value with the images among the fields that it shapes, if there are any.
fn image_value(change: &ValuesChange, leaf: &ValueLeaf, shaped: &Places) -> Option<ShapingValue> {
    let images = Vec::from_iter(shaped.iter().filter(|(_, field)| field.last_key() == Some("image")).cloned());
    (!images.is_empty()).then(|| ShapingValue { path: leaf.path.clone(), is_new: change.brings(leaf), shaped: images })
}
