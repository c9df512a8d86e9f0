//! Why an object goes, where the cause lies in a repository's units.

use super::last_declared;
use crate::{
    history::{History, Step},
    object::ObjectKey,
    recording::{UnitStatus, unit_name},
};

pub const KEEP_NAMES: &str = "Keep the names of the object, its unit and its Helm release.";

/// The cause as a sentence, if the step moves the object to another unit or removes its unit.
pub fn unit_change(history: &History, step: &Step, key: &ObjectKey) -> Option<String> {
    let old = last_declared(history, step, key)?.1.member.as_ref()?;
    let new = step.rendered().and_then(|all| all.objects.iter().find(|it| it.object.key() == *key)?.member.as_ref());
    let is_removed = step.members.iter().any(|it| it.status == UnitStatus::Removed && unit_name(&it.unit) == *old);
    match new {
        Some(new) if old != new => Some(format!("It is deleted because it moves from {old} to {new}.")),
        None if is_removed => Some(format!("It is deleted because {old} is removed.")),
        _ => None,
    }
}
