//! Objects of a chart that the engine creates again after they were deleted.

use std::collections::BTreeMap;

use crate::{
    history::{Change, History, Provenance, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Declared, Request, Verb},
};

/// One deletion of an object, and the creation that followed it.
pub struct Recreation<'a, 'r> {
    pub key: &'a ObjectKey,
    pub declared: &'r Declared,
    pub old: &'r Object,
    pub new: &'r Object,
    pub deleted_in: &'a Step<'r>,
    pub created_in: &'a Step<'r>,
    /// Whether the engine acted although no command and no commit asked it to.
    pub unprompted: bool,
}

/// The recreations of a history, in order. An object that the user deleted, or that the chart dropped and later brought
/// back, is not among them.
pub fn recreations<'a, 'r>(history: &'a History<'r>) -> Vec<Recreation<'a, 'r>> {
    let mut found = Vec::new();
    let mut gone: BTreeMap<&ObjectKey, (&Step, &Object)> = BTreeMap::new();
    let by_user = |(_, request): &(u32, &Request)| request.actor == Actor::User && request.verb.starts_with("delete");
    let user_deletes: Vec<bool> = history.steps.iter().map(|step| step.requests.iter().any(by_user)).collect();
    for step in history.ran() {
        for change in &step.changes {
            let key = &change.key;
            match (change.verb, history.provenance(change.object)) {
                (Verb::Deleted, Provenance::Kubernetes) => {}
                // What went with something that the user deleted is the user's doing too.
                (Verb::Deleted, _) if !user_deletes[deletion_began(history, step, change)] => {
                    gone.insert(key, (step, change.object));
                }
                (Verb::Added, Provenance::Chart { declared, .. }) => {
                    let Some((deleted_in, old)) = gone.remove(key) else { continue };
                    let unprompted = step.facts().reconciles && is_unprompted(step, change, old);
                    found.push(Recreation {
                        key,
                        declared,
                        old,
                        new: change.object,
                        deleted_in,
                        created_in: step,
                        unprompted,
                    });
                }
                _ => {}
            }
        }
        gone.retain(|key, _| step.declares(key));
    }
    found
}

/// The index of the step in which the object was deleted: an earlier one if a finalizer held it until now.
fn deletion_began(history: &History, step: &Step, change: &Change) -> usize {
    let living = |earlier: &&Step| earlier.before.get(&change.key).is_none_or(|object| !object.is_terminating());
    history.steps[..=step.index].iter().rfind(living).unwrap_or(step).index
}

/// Whether the engine made this creation by itself, with no command or commit to account for it.
fn is_unprompted(step: &Step, creation: &Change, old: &Object) -> bool {
    // A command or a commit accounts for one creation in its round.
    let second = (step.changes_to(&creation.key))
        .any(|change| change.verb == Verb::Added && change.round == creation.round && change.object.uid() == old.uid());
    second || step.is_plain_round(creation.round) || !step.kind.is_engine_step()
}
