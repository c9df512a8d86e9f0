//! The images that an upgrade replaces.

use crate::{
    history::{History, Step},
    object::{FieldPath, ObjectKey, diff},
    pods::replaced_image,
    recording::{Declared, StepKind},
};

/// One field of an object in which an image takes another's place.
pub struct ReplacedImage<'r> {
    pub key: ObjectKey,
    pub declared: &'r Declared,
    pub field: FieldPath,
    pub old: String,
    pub new: String,
}

/// The images that an upgrade replaces or was to replace, other than those of tests.
pub fn replaced_images<'r>(history: &History<'r>, step: &Step<'r>) -> Vec<ReplacedImage<'r>> {
    let previous = history.previous_delivery(step).filter(|_| step.kind == StepKind::Upgrade && !step.unchanged);
    let Some(before) = previous.and_then(|previous| previous.declared(step.unit.as_deref()?)) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (key, declared) in step.attempted().iter().filter(|(key, own)| !key.is_crd() && !own.is_hook_only_of("test")) {
        for change in before.get(key).map(|old| diff(&old.object, &declared.object)).unwrap_or_default() {
            let Some((old, new)) = replaced_image(&change) else { continue };
            let field = change.path.clone();
            found.push(ReplacedImage { key: key.clone(), declared, field, old: old.into(), new: new.into() });
        }
    }
    found
}
