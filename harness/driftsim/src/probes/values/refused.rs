//! The one value of the user's that makes the chart or the API server refuse a delivery.

use std::cell::Cell;

use anyhow::Result;
use driftsim_cluster::api::Api;
use driftsim_core::{
    checks::blamed_field,
    object::{FieldPath, Object, Segment},
    recording::{Declared, Role, probe::RefusedValue},
    values::{Values, is_switch},
};
use driftsim_engines::helm::{Renderer, Template};
use serde_json::Value;

use super::leaves::put;
use crate::probes::dry_run::DRY_RUN;

/// How many renderings the search may cost.
const MOST_RENDERINGS: usize = 60;

/// What becomes of a refusal under other values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RefusalFate {
    Cured,
    Stays,
    /// Something else fails first, or the refused object is gone, so the values say nothing of the refusal.
    Hidden,
}

/// Finds the value without which a delivery would not have failed with `message`. `written` has the files that it may
/// stand in.
pub fn probe_refusal(
    api: &Api,
    renderer: &Renderer,
    template: &Template,
    written: Option<&Values>,
    message: &str,
) -> Result<Option<RefusedValue>> {
    if template.values.is_empty() {
        return Ok(None);
    }
    let values = template.values.tree();
    let render = |values: &Value| renderer.render(&Template { values: values.clone().into(), ..template.clone() });
    let (path, object) = match render(values)? {
        Err(error) => {
            let fate = |values: &Value| {
                Ok(match render(values)? {
                    Ok(_) => RefusalFate::Cured,
                    Err(other) if other == error => RefusalFate::Stays,
                    Err(_) => RefusalFate::Hidden,
                })
            };
            (culprit(values, &fate)?, None)
        }
        Ok(objects) => {
            let invalid = first_invalid(api, &objects, message)?;
            // A dry run leaves some checks out, such as that of a node port. There, the field that is blamed must change.
            let field = blamed_field(message).filter(|_| invalid.is_none());
            let is_named =
                |object: &&Object| message.contains(&format!("{} \"{}\" is invalid", object.kind(), object.name()));
            let named = objects.iter().map(|declared| &declared.object).find(is_named).filter(|_| field.is_some());
            let Some(refused) = invalid.or(named) else { return Ok(None) };
            let key = refused.key();
            let fate = |values: &Value| {
                let objects = render(values)?.unwrap_or_default();
                let Some(declared) = objects.iter().find(|declared| declared.object.key() == key) else {
                    return Ok(RefusalFate::Hidden);
                };
                let stays = match &field {
                    Some(field) => field.get(&declared.object) == field.get(refused),
                    None => is_invalid(api, &declared.object)?,
                };
                Ok(if stays { RefusalFate::Stays } else { RefusalFate::Cured })
            };
            (culprit(values, &fate)?, Some(key))
        }
    };
    Ok(path.map(|path| RefusedValue { place: written.and_then(|values| values.place_of(&path)), path, object }))
}

/// The first object that `message` may be about, and whose content the API server refuses.
fn first_invalid<'a>(api: &Api, objects: &'a [Declared], message: &str) -> Result<Option<&'a Object>> {
    let message = message.to_lowercase();
    for Declared { object, role, .. } in objects {
        let is_named = message.contains(&object.kind().to_lowercase());
        if is_named && *role != Role::CrdFolder && is_invalid(api, object)? {
            return Ok(Some(object));
        }
    }
    Ok(None)
}

/// Whether the API server refuses an object for its content. It answers 500 to one that does not decode.
fn is_invalid(api: &Api, object: &Object) -> Result<bool> {
    let refusal = api.apply(object, true, DRY_RUN)?.err();
    Ok(refusal.is_some_and(|refusal| match refusal.code {
        500 => ["typed patch", "failed to convert"].iter().any(|words| refusal.message.contains(words)),
        code => [400, 422].contains(&code),
    }))
}

/// The deepest key whose removal cures the refusal.
pub(super) fn culprit(values: &Value, fate: &dyn Fn(&Value) -> Result<RefusalFate>) -> Result<Option<FieldPath>> {
    let left = Cell::new(MOST_RENDERINGS);
    let without = |path: &FieldPath| {
        let Some(fewer) = left.get().checked_sub(1) else { return Ok(RefusalFate::Stays) };
        left.set(fewer);
        let mut rest = values.clone();
        put(&mut rest, path, None);
        fate(&rest)
    };
    below(&FieldPath::default(), values, &without)
}

fn below(
    path: &FieldPath,
    value: &Value,
    without: &dyn Fn(&FieldPath) -> Result<RefusalFate>,
) -> Result<Option<FieldPath>> {
    let mut children = match value {
        Value::Object(map) => Vec::from_iter(map.iter().map(|(key, item)| (Segment::Key(key.clone()), item))),
        Value::Array(list) => list.iter().enumerate().map(|(index, item)| (Segment::Index(index), item)).collect(),
        _ => Vec::new(),
    };
    // Turning a feature off, or to another type, cures whatever is wrong with its settings.
    children.sort_by_key(|(segment, _)| matches!(segment, Segment::Key(key) if is_switch(key) || key == "type"));
    for (segment, item) in children {
        let child = path.child(segment);
        let fate = without(&child)?;
        if fate != RefusalFate::Stays {
            let deeper = below(&child, item, without)?;
            if deeper.is_some() || fate == RefusalFate::Cured {
                return Ok(deeper.or(Some(child)));
            }
        }
    }
    Ok(None)
}
