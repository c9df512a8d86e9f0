//! The changes to an object that someone meant to make, without the bookkeeping.

use super::Change;
use crate::{
    object::{FieldChange, Object, diff},
    recording::Verb,
};

/// What the API server, Kubernetes' controllers and client-side apply note down on an object by themselves.
const BOOKKEEPING: [&[&str]; 12] = [
    &["apiVersion"],
    &["status"],
    &["metadata", "uid"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "managedFields"],
    &["metadata", "creationTimestamp"],
    &["metadata", "deletionTimestamp"],
    &["metadata", "deletionGracePeriodSeconds"],
    &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", "deprecated.daemonset.template.generation"],
];

/// The differences between two states of an object that someone meant to make.
pub fn edits(old: &Object, new: &Object) -> Vec<FieldChange> {
    let mut changes = diff(old, new);
    changes.retain(|change| !BOOKKEEPING.iter().any(|keys| change.path.is_under(keys)));
    changes
}

impl Change<'_> {
    /// The [`edits`] of a modification; none for a creation or a deletion.
    pub fn edits(&self) -> Vec<FieldChange> {
        let previous = self.previous.filter(|_| self.verb == Verb::Modified);
        previous.map(|previous| edits(previous, self.object)).unwrap_or_default()
    }
}
