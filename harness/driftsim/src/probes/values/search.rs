//! Finds the values that the old chart reads and the new one does not.

use anyhow::Result;
use driftsim_core::{
    object::{FieldChange, FieldPath, ObjectKey},
    recording::probe::{IgnoredValue, ValueEffects},
};
use driftsim_engines::helm::{Renderer, Template};
use serde_json::Value;

use super::{
    experiment::{Difference, Experiment, ProbedChart},
    leaves::{ValueLeaf, leaves},
    successor::{self, Successors},
};

/// Which of the values that were carried over from `old` to `new` have lost their effect. It is `None` if the chart is the
/// same, or if no value was carried over.
pub fn probe(renderer: &Renderer, old: &Template, new: &Template) -> Result<Option<ValueEffects>> {
    let mut carried = leaves(new.values.tree());
    carried.retain(|leaf| leaf.path.get(old.values.tree()).is_some());
    if carried.is_empty() || old.chart.info.digest == new.chart.info.digest {
        return Ok(None);
    }
    // As an install without `lookup`, so that nothing in the cluster can stand in for a value.
    let render = |template: &Template, values: &Value| {
        let values = values.clone().into();
        let template = Template { values, lookups: false, is_upgrade: false, skip_crds: true, ..template.clone() };
        Ok(renderer.render(&template)?.ok())
    };
    let before = ProbedChart { render: &|values| render(old, values), defaults: successor::defaults(&old.chart.dir) };
    let after = ProbedChart { render: &|values| render(new, values), defaults: successor::defaults(&new.chart.dir) };
    search(&before, &after, new.values.tree(), &carried).map(Some)
}

/// Finds the `carried` values that only the old chart reads.
///
/// Both charts get the same values, so that what the user switched off in this step is not blamed on the new chart.
pub(super) fn search(
    old: &ProbedChart,
    new: &ProbedChart,
    values: &Value,
    carried: &[ValueLeaf],
) -> Result<ValueEffects> {
    let carried: Vec<&ValueLeaf> = carried.iter().collect();
    let undecided = |leaves: &[&ValueLeaf]| ValueEffects {
        ignored: Vec::new(),
        undecided: leaves.iter().map(|leaf| leaf.path.clone()).collect(),
    };
    let Some(after) = Experiment::new(new.render, values)? else { return Ok(undecided(&carried)) };
    let traces = after.trace(&carried)?;
    let unseen: Vec<&ValueLeaf> = carried.into_iter().filter(|leaf| !traces.contains_key(&leaf.path)).collect();
    let Classified { idle, unknown, .. } = classify(&after, &unseen)?;
    let mut effects = undecided(&unknown);
    if idle.is_empty() {
        return Ok(effects);
    }
    let Some(before) = Experiment::new(old.render, values)? else { return Ok(undecided(&[idle, unknown].concat())) };
    let Classified { active, unknown, .. } = classify(&before, &idle)?;
    effects.undecided.extend(undecided(&unknown).undecided);
    let mut successors = Successors::new(&after, old, new, values);
    for (leaf, shaped) in active {
        match is_ignored(&before, &after, new, leaf, &shaped)? {
            None => effects.undecided.push(leaf.path.clone()),
            Some(false) => {}
            Some(true) => {
                let successor = successors.of(leaf, &shaped)?;
                // Users set both keys ahead of an upgrade.
                if successor.as_ref().is_none_or(|path| path.get(values) != Some(&leaf.value)) {
                    effects.ignored.push(IgnoredValue { path: leaf.path.clone(), shaped, successor });
                }
            }
        }
    }
    effects.ignored.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(effects)
}

/// Fields of rendered objects.
type Places = Vec<(ObjectKey, FieldPath)>;

/// Values by whether they make a difference to one chart. One that the chart refuses to have varied may be in no list.
#[derive(Default)]
struct Classified<'a> {
    /// The values that make no difference.
    idle: Vec<&'a ValueLeaf>,
    /// The values that make a difference, each with the fields that it shapes.
    active: Vec<(&'a ValueLeaf, Places)>,
    /// The values for which no rendering was left.
    unknown: Vec<&'a ValueLeaf>,
}

/// Varies the values in groups, and splits each group that makes a difference until single values are left.
fn classify<'a>(experiment: &Experiment, leaves: &[&'a ValueLeaf]) -> Result<Classified<'a>> {
    let mut classified = Classified::default();
    let mut groups: Vec<&[&ValueLeaf]> = leaves.chunks(leaves.len().max(1)).collect();
    while let Some(group) = groups.pop() {
        match (experiment.vary(group)?, group) {
            (Difference::Unknown, _) => classified.unknown.extend(group),
            (effect, _) if effect.is_none() => classified.idle.extend(group),
            (Difference::Changes(changes), [leaf]) => classified.active.push((leaf, places(changes))),
            (Difference::Refused, [leaf]) => {
                // A value that the chart validates shows its effect when it is taken away.
                if let Difference::Changes(changes) = experiment.with([(&leaf.path, None)])?
                    && !changes.is_empty()
                {
                    classified.active.push((leaf, places(changes)));
                }
            }
            // Halving costs two renderings for each value that matters, which in a small group is most of them.
            _ => groups.extend(group.chunks(if group.len() <= 8 { 1 } else { group.len().div_ceil(2) })),
        }
    }
    Ok(classified)
}

/// The fields that `changes` are to.
fn places(changes: Vec<(ObjectKey, FieldChange)>) -> Places {
    // An object that only the varied value brings is named after the variation, which says nothing and may quote the value.
    let own = changes.into_iter().filter(|(key, change)| !format!("{key}{}", change.path).contains("zq4"));
    own.map(|(key, change)| (key, change.path)).collect()
}

/// Whether the new chart really ignores a value, once the innocent reasons for which it can seem idle are ruled out. It is
/// `None` if the renderings ran out.
fn is_ignored(
    before: &Experiment,
    after: &Experiment,
    new: &ProbedChart,
    leaf: &ValueLeaf,
    shaped: &Places,
) -> Result<Option<bool>> {
    // In its group, another value may have masked it; and any other word may mean the same, unless it is the default.
    for effect in [after.vary(&[leaf])?, after.with([(&leaf.path, None)])?] {
        match effect {
            Difference::Unknown => return Ok(None),
            effect if !effect.is_none() => return Ok(Some(false)),
            _ => {}
        }
    }
    let differs = |(key, path): &(ObjectKey, FieldPath)| {
        let old = before.base.get(key).and_then(|object| path.get(object));
        let now = after.base.get(key).and_then(|object| path.get(object));
        old.is_some() && old != now && !path.0.is_empty()
    };
    Ok(match before.with([(&leaf.path, None)])? {
        Difference::Unknown => None,
        // The value only restates the old default, so it matters only if the new chart has moved on from that.
        effect if effect.is_none() => {
            Some(leaf.path.get(&new.defaults) != Some(&leaf.value) && shaped.iter().any(differs))
        }
        _ => Some(true),
    })
}
