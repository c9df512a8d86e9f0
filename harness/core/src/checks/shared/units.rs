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
    match new {
        Some(new) if old != new => Some(format!("It is deleted because it moves from {old} to {new}.")),
        None if goes_with_its_unit(history, step, key) => Some(format!("It is deleted because {old} is removed.")),
        _ => None,
    }
}

/// Whether a delivery removes the unit that declared an object. To do that is the purpose of an uninstall, and no cause.
pub fn goes_with_its_unit(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let unit = last_declared(history, step, key).and_then(|(_, old)| step.unit_named(step.unit_of(old)));
    step.kind.delivers() && unit.is_some_and(|unit| unit.status == UnitStatus::Removed)
}
