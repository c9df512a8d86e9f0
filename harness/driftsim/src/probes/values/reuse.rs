//! The new chart's defaults that an upgrade goes without if it keeps the previous chart's.

use std::collections::BTreeMap;

use anyhow::Result;
use driftsim_core::{recording::probe::ShapingValue, values};

use super::{
    change::ValuesChange,
    experiment::Experiment,
    leaves::{ValueLeaf, leaves},
};

/// The defaults that are new or changed and that the user does not set, each with the fields where it is seen to arrive.
pub(super) fn unused_defaults(change: &ValuesChange) -> Result<Vec<ShapingValue>> {
    let old = change.old.keys.defaults();
    let mut all = change.new.keys.defaults();
    let defaults = leaves(&all);
    let unused = defaults
        .iter()
        .filter(|leaf| leaf.path.get(change.given).is_none() && leaf.path.get(&old) != Some(&leaf.value));
    let unused = Vec::from_iter(unused);
    // A list's item can be varied only in a list that is given whole.
    values::merge(&mut all, change.given);
    let experiment = if unused.is_empty() { None } else { Experiment::new(change.new.render, &all)? };
    let mut traces = BTreeMap::new();
    if let Some(experiment) = experiment {
        traces = experiment.trace(&unused)?;
        // A switch or a small number has no marker. It leaves a gap only if it is new, and a template prints it.
        let may_leave_gap = |leaf: &&ValueLeaf| {
            !traces.contains_key(&leaf.path)
                && leaf.path.get(&old).is_none()
                && change.new.keys.printed.contains(&leaf.path)
        };
        let unseen = Vec::from_iter(unused.iter().copied().filter(may_leave_gap));
        traces
            .extend(experiment.classify(&unseen)?.active.into_iter().map(|(leaf, shaped)| (leaf.path.clone(), shaped)));
    }
    let described = unused.iter().map(|leaf| ShapingValue {
        path: leaf.path.clone(),
        is_new: leaf.path.get(&old).is_none(),
        shaped: traces.remove(&leaf.path).unwrap_or_default(),
    });
    Ok(described.collect())
}
