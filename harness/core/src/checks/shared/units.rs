//! Why an object goes, where the cause is a change to the set of units.

use super::last_declared;
use crate::{
    history::{History, Step},
    object::ObjectKey,
    recording::UnitStatus,
};

/// The remedy for an author whose change deletes an object by renaming it or what holds it.
pub const KEEP_NAMES: &str = "Keep the names of the object, its unit and its Helm release.";

/// The cause as a sentence, if the step moves the object to another unit or removes its unit.
pub fn unit_change(history: &History, step: &Step, key: &ObjectKey) -> Option<String> {
    let (_, old) = last_declared(history, step, key).filter(|(release, _)| step.unit.as_deref() == Some(*release))?;
    let old = step.unit_of(old);
    let mut rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
    let new = rendered.find(|declared| declared.object.key() == *key).map(|declared| step.unit_of(declared));
    // To remove its unit is the purpose of an uninstall, and no cause.
    let is_removed =
        step.kind.delivers() && step.unit_named(old).is_some_and(|unit| unit.status == UnitStatus::Removed);
    match new {
        Some(new) if old != new => Some(format!("It is deleted because it moves from {old} to {new}.")),
        None if is_removed => Some(format!("It is deleted because {old} is removed.")),
        _ => None,
    }
}
