//! The fields in which a live object differs from its template, with all the innocent differences taken out.

use serde_json::Value;

use crate::{
    history::{History, Step},
    object::{FieldChange, FieldPath, Object, ObjectKey, Segment, diff, items},
    recording::{Actor, CA_INJECTOR, Declared},
};

/// Labels that engines overwrite for their own bookkeeping.
const ENGINE_LABELS: [&str; 2] = ["app.kubernetes.io/managed-by", "app.kubernetes.io/instance"];

/// The fields in which a live object differs from a fresh one. In each change, `old` is what the fresh object has and
/// `new` what the live one has.
#[derive(Default)]
pub(super) struct Residue {
    /// Fields that the template sets.
    pub wrong: Vec<FieldChange>,
    /// Fields that only an earlier template set.
    pub lingering: Vec<FieldChange>,
}

/// The differences between `fresh` and `live` that are the engine's doing.
pub(super) fn compare(history: &History, step: &Step, declared: &Declared, fresh: &Object, live: &Object) -> Residue {
    let key = live.key();
    let earlier =
        history.previous_delivery(step).and_then(|earlier| earlier.declared(step.unit.as_deref()?)?.get(&key));
    let requests: Vec<_> = history.steps[..=step.index].iter().flat_map(|step| step.requests_to(&key)).collect();
    let is_engine = |manager: &&str| requests.iter().any(|one| one.actor == Actor::Engine && one.client == *manager);
    let edited = requests.iter().any(|one| matches!(one.actor, Actor::User | Actor::Controller) && one.succeeded());
    // The simulated injector hands the field back to the engine, so the managers do not show its writes.
    let injected = requests.iter().any(|one| one.client == CA_INJECTOR);
    let mut residue = Residue::default();
    for change in diff(fresh, live).into_iter().filter(|change| is_content(&change.path)) {
        let path = &change.path;
        let managers = live.managers_of(path);
        let foreign =
            if change.new.is_some() { !managers.is_empty() && !managers.iter().any(is_engine) } else { edited };
        let mended = injected && path.last_key() == Some("caBundle");
        // An autoscaler may have put the same number back.
        let scaled = path.is_under(&["spec", "replicas"])
            && requests.iter().any(|one| one.subresource.as_deref() == Some("scale"));
        if foreign || mended || scaled || is_unstable(declared, path) || is_reordered(fresh, live, path) {
            continue;
        }
        let wanted = set(&declared.object, path);
        let once_wanted = earlier.and_then(|earlier| set(&earlier.object, path));
        let kept = step.before.get(&key).is_some_and(|old| set(old, path) == change.new.as_ref());
        // Without Helm's own record, a third value is one that the engine's rendering made up, such as a time.
        let made_up = step.stored().is_none() && !kept && change.new.is_some();
        if wanted.is_some() && change.old.is_some() && !made_up && !(kept && wanted == once_wanted) {
            residue.wrong.push(change);
        } else if wanted.is_none() && once_wanted.is_some() && kept && change.new.is_some() {
            residue.lingering.push(change);
        }
    }
    residue
}

/// Whether an install leaves the field out, and the upgrade only copies the value that the cluster gave it then, such
/// as a claim's volume or a Service's address. In `change`, `old` is from the install and `new` from the upgrade.
pub(super) fn is_filled_in(history: &History, step: &Step, key: &ObjectKey, change: &FieldChange) -> bool {
    let is_empty = |value: Option<&Value>| value.is_none_or(|value| value.is_null() || value == "");
    let filled_it = |earlier: &Step| {
        let declared = step.unit.as_deref().and_then(|release| earlier.declared(release)?.get(key));
        // The install of a copied release lies before the copy.
        declared.is_some_and(|declared| earlier.copied || is_empty(change.path.get(&declared.object)))
            && earlier.after.get(key).is_some_and(|live| change.path.get(live) == change.new.as_ref())
    };
    is_empty(change.old.as_ref()) && history.steps[..step.index].iter().any(filled_it)
}

/// Whether a field is part of what a template asks for, and not the server's or the engine's bookkeeping.
pub(super) fn is_content(path: &FieldPath) -> bool {
    let tagged = path.is_under(&["metadata", "annotations"])
        || (path.is_under(&["metadata", "labels"]) && !ENGINE_LABELS.contains(&path.last_key().unwrap_or_default()));
    tagged || !["metadata", "status", "apiVersion"].iter().any(|field| path.is_under(&[field]))
}

/// Whether a field, or a part of it, differs between two renderings of the same input.
pub(super) fn is_unstable(declared: &Declared, path: &FieldPath) -> bool {
    declared.unstable.iter().any(|field| path.starts_with(field) || field.starts_with(path))
}

/// The value at `path`, unless it is absent or null.
fn set<'a>(object: &'a Value, path: &FieldPath) -> Option<&'a Value> {
    path.get(object).filter(|value| !value.is_null())
}

/// Whether `path` lies in a list whose items differ only in their order, as a merge may leave them.
fn is_reordered(fresh: &Value, live: &Value, path: &FieldPath) -> bool {
    let Some(end) = path.0.iter().position(|segment| matches!(segment, Segment::Index(_))) else { return false };
    let list = FieldPath(path.0[..end].to_vec());
    let fresh = list.get(fresh).map(items).unwrap_or_default();
    let live = list.get(live).map(items).unwrap_or_default();
    fresh.len() == live.len() && fresh.iter().all(|item| item.is_object() && live.contains(item))
}
