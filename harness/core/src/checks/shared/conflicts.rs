//! Fields and objects that two writers take from each other.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    history::{Change, History, Step},
    object::{FieldChange, FieldPath, ObjectKey},
    recording::{Actor, CA_INJECTOR, Declared, Outcome, Request, Role},
};

/// A field in which the engine undid a controller's value, and the controller wrote its own again.
pub struct FieldConflict<'a, 'r> {
    pub key: &'a ObjectKey,
    pub field: FieldPath,
    pub declared: &'r Declared,
    /// The step in which the engine first undid the other writer's value.
    pub step: &'a Step<'r>,
    pub other_writer: &'r str,
    pub other_value: Option<Value>,
    /// How often the engine undid the other writer's value.
    pub resets: usize,
}

/// What has been seen so far of the writes to one field.
#[derive(Default)]
struct FieldWrites<'a, 'r> {
    /// Whether the field has the other writer's value now.
    other_holds: bool,
    /// The step in which the engine first undid that value, with the template.
    first_reset: Option<(&'a Step<'r>, &'r Declared)>,
    resets: usize,
    /// The other writer's latest write after a reset.
    rewritten: Option<OtherWrite<'r>>,
}

struct OtherWrite<'r> {
    writer: &'r str,
    value: Option<Value>,
}

/// The fields that the engine and a controller take from each other. The audit log does not say which write made which
/// change. A change to the chart's value therefore counts as the engine's, and one away from it as a controller's if a
/// controller wrote to the object in that step.
pub fn field_conflicts<'a, 'r>(history: &'a History<'r>) -> Vec<FieldConflict<'a, 'r>> {
    let requests = history.steps.iter().flat_map(|step| &step.requests).map(|(_, request)| request);
    let engine: BTreeSet<&str> = requests
        .clone()
        .filter(|request| request.actor == Actor::Engine)
        .map(|request| request.client.as_str())
        .collect();
    let contested: BTreeSet<&ObjectKey> =
        requests.filter(|request| may_be_other_writer(request)).map(|request| &request.object).collect();
    let mut writes_by_field: BTreeMap<(&ObjectKey, FieldPath), FieldWrites> = BTreeMap::new();
    for step in history.ran().filter(|step| *step.outcome == Outcome::Succeeded) {
        let templates: BTreeMap<&ObjectKey, &Declared> = (step.all_declared())
            .filter(|(_, _, declared)| declared.role != Role::Hook)
            .map(|(_, key, declared)| (key, declared))
            .collect();
        for change in step.changes.iter().filter(|change| contested.contains(&change.key)) {
            let Some(declared) = templates.get(&change.key) else { continue };
            for edit in change.edits().into_iter().filter(|edit| !is_aggregated(change, edit)) {
                let writes = writes_by_field.entry((&change.key, edit.path.clone())).or_default();
                if asks_for(declared, &edit) {
                    if writes.other_holds {
                        writes.other_holds = false;
                        // A new version that goes on with a past release's fight answers for it.
                        if writes
                            .first_reset
                            .is_some_and(|(first, _)| first.runs_past_release && !step.runs_past_release)
                        {
                            *writes = FieldWrites::default();
                        }
                        writes.first_reset.get_or_insert((step, declared));
                        writes.resets += 1;
                    }
                } else if let Some(other_writer) = other_writer(step, change, &edit.path, &engine) {
                    writes.other_holds = true;
                    writes.rewritten = writes.first_reset.map(|_| OtherWrite { writer: other_writer, value: edit.new });
                }
            }
        }
    }
    let field_conflicts = writes_by_field.into_iter().filter_map(|((key, field), writes)| {
        let (step, declared) = writes.first_reset?;
        let OtherWrite { writer: other_writer, value: other_value } = writes.rewritten?;
        Some(FieldConflict { key, field, declared, step, other_writer, other_value, resets: writes.resets })
    });
    let mut field_conflicts: Vec<FieldConflict> = field_conflicts.collect();
    field_conflicts.sort_by_key(|conflict| (conflict.key, conflict.step.runs_past_release));
    field_conflicts
}

/// Whether an edit is to the rules of an aggregated ClusterRole. They are Kubernetes' to fill in, and `rules: []` is
/// the documented way to write such a role.
fn is_aggregated(change: &Change, edit: &FieldChange) -> bool {
    change.object.as_role().aggregation_rule().is_object() && edit.path.is_under(&["rules"])
}

/// Whether an edit gives a field the value that the template asks for.
fn asks_for(declared: &Declared, edit: &FieldChange) -> bool {
    match (edit.path.get(&declared.object), &edit.new) {
        (Some(wanted), Some(written)) => wanted == written,
        // The server drops an empty value.
        (Some(wanted), None) => wanted.is_null() || wanted == "" || wanted.as_array().is_some_and(Vec::is_empty),
        (None, _) => false,
    }
}

fn may_be_other_writer(request: &Request) -> bool {
    matches!(request.actor, Actor::Controller | Actor::Kubernetes) && request.client != CA_INJECTOR
}

/// The controller that made a change to a field, if one did. `engine` holds the engine's field managers.
fn other_writer<'r>(
    step: &Step<'r>,
    change: &Change<'r>,
    field: &FieldPath,
    engine: &BTreeSet<&str>,
) -> Option<&'r str> {
    let writes: Vec<_> = step.requests_to(&change.key).filter(|request| request.succeeded()).collect();
    if writes.iter().any(|request| request.actor == Actor::User) {
        return None;
    }
    let write = writes.iter().find(|request| may_be_other_writer(request))?;
    match &change.object.managers_of(field)[..] {
        [] => Some(&write.client),
        managers => managers.iter().copied().find(|manager| !engine.contains(manager) && *manager != CA_INJECTOR),
    }
}

/// An object that two releases declare at once.
pub struct SharedObject<'a, 'r> {
    pub key: &'a ObjectKey,
    /// The step in which the second release began to declare the object.
    pub step: &'a Step<'r>,
    /// The two releases, each with its template.
    pub owners: [(&'r str, &'r Declared); 2],
    /// The fields of each rewrite by the engine while both declared the object.
    pub rewrites: Vec<Vec<FieldPath>>,
    /// Whether a later delivery of one release stopped declaring the object.
    pub handed_over: bool,
}

/// The objects that two releases declared at once, at any step.
pub fn shared_objects<'a, 'r>(history: &'a History<'r>) -> Vec<SharedObject<'a, 'r>> {
    let mut shared: BTreeMap<&ObjectKey, SharedObject> = BTreeMap::new();
    for step in history.ran() {
        let mut owners: BTreeMap<&ObjectKey, Vec<(&str, &Declared)>> = BTreeMap::new();
        for (release, key, declared) in step.all_declared().filter(|(_, _, declared)| is_managed(step, declared)) {
            owners.entry(key).or_default().push((release, declared));
        }
        owners.retain(|_, owners| owners.len() > 1);
        for known in shared.values_mut().filter(|known| step.kind.delivers() && !owners.contains_key(known.key)) {
            known.handed_over |= known.owners.iter().all(|(release, _)| step.declared(release).is_some());
        }
        for (key, owners) in owners {
            let owners = [owners[0], owners[1]];
            let entry = shared.entry(key).or_insert(SharedObject {
                key,
                step,
                owners,
                rewrites: Vec::new(),
                handed_over: false,
            });
            if entry.step.runs_past_release && !step.runs_past_release && step.unit == entry.step.unit {
                entry.step = step;
            }
            if step.requests_to(key).any(|request| request.actor == Actor::Engine && request.succeeded()) {
                let edits = step.changes_to(key).map(Change::edits).filter(|edits| !edits.is_empty());
                entry.rewrites.extend(edits.map(|edits| edits.into_iter().map(|edit| edit.path).collect()));
            }
        }
    }
    shared.into_values().collect()
}

/// The objects that one step delivers twice, from two units or from two charts of one unit.
pub fn declared_twice<'r>(step: &Step<'r>) -> Vec<[&'r Declared; 2]> {
    let mut pairs = Vec::new();
    let mut seen: BTreeMap<ObjectKey, &Declared> = BTreeMap::new();
    let rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
    for second in rendered.filter(|declared| is_managed(step, declared)) {
        if let Some(first) = seen.insert(second.object.key(), second)
            && step.declarer_of(first) != step.declarer_of(second)
        {
            pairs.push([first, second]);
        }
    }
    pairs
}

/// Whether the engine keeps an object as it is declared. Helm creates what is in `crds/` only if it is missing, so any
/// number of charts may ship that.
fn is_managed(step: &Step, declared: &Declared) -> bool {
    match declared.role {
        Role::Resource => true,
        Role::CrdFolder => step.facts().manages_crd_folder,
        Role::Hook => false,
    }
}
