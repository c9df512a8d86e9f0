//! The classes of refusal, and the other programs' phrases by which they are told apart.

use crate::recording::LOST_DEPENDENCY;

/// Why a step was refused, as far as the words of Helm, the engines and the API server tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A claim grows, and its storage class does not allow that.
    Resize,
    /// A webhook denied a write, or could not be reached.
    Webhook,
    /// A ValidatingAdmissionPolicy denied a write.
    Policy,
    /// An object does not fit into a ResourceQuota.
    Quota,
    /// An object exists already, and Helm will not adopt it.
    Ownership,
    /// A server-side apply met a field that another manager owns.
    ApplyConflict,
    Immutable,
    TooLarge,
    /// The cluster does not serve a kind in some version: a removed API or a missing CRD.
    Unserved,
    Render,
    Invalid,
    /// An earlier operation left Helm's release pending.
    Locked,
    /// A unit depends on another that the change removes.
    LostDependency,
    /// The step waited for something in vain.
    Waiting,
    Other,
}

/// The phrases of each class. The first match counts: a webhook may quote any other message, and an immutable field is
/// also "invalid".
const PHRASES: [(Class, &[&str]); 14] = [
    (Class::LostDependency, &[LOST_DEPENDENCY]),
    (Class::Resize, &["pvc can be resized"]),
    (Class::Webhook, &["failed calling webhook", "admission webhook \"", "conversion webhook for"]),
    (Class::Policy, &["validatingadmissionpolicy '"]),
    (Class::Quota, &["exceeded quota: ", "failed quota: "]),
    (Class::Render, &["execution error at", "parse error", "error calling ", "nil pointer evaluating", "executing \""]),
    (Class::Ownership, &["invalid ownership metadata", "cannot be imported into the current release"]),
    (Class::ApplyConflict, &["apply failed with", "conflict with \"", "conflicts with \""]),
    (
        Class::Immutable,
        &[
            "is immutable",
            "are immutable",
            "may not change",
            "cannot change roleref",
            "updates to statefulset spec",
            "forbidden: updates to",
            "can not be less than",
        ],
    ),
    (Class::TooLarge, &["too long: ", "too large", "larger than max"]),
    (
        Class::Unserved,
        &[
            "no matches for kind",
            "resource mapping not found",
            "could not find the requested resource",
            "kubernetes api could not find",
        ],
    ),
    (
        Class::Invalid,
        &[
            "is invalid",
            "unknown field",
            "field not declared in schema",
            "error validating",
            "cannot be handled as",
            "failed to create typed patch object",
            "cannot unmarshal",
            "failed to convert new object",
        ],
    ),
    (Class::Locked, &["another operation (install/upgrade/rollback) is in progress"]),
    (
        Class::Waiting,
        &[
            "object is being deleted",
            "timed out",
            "deadline exceeded",
            "not ready",
            "timeout waiting",
            "still exists",
            "stalled resources",
        ],
    ),
];

/// Helm's own checks of a chart and its values, and Argo CD's word for any of them.
const BEFORE_RENDERING: [&str; 6] = [
    "post render",
    "values don't meet the specifications",
    "chart requires kubeversion",
    "missing in charts/ directory",
    "failed to generate manifest",
    "template: ",
];

impl Class {
    pub fn of(message: &str) -> Self {
        let message = message.to_lowercase().replace("\\\"", "\"");
        let holds = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        match PHRASES.iter().find(|(_, phrases)| holds(phrases)) {
            Some((class, _)) => *class,
            None if holds(&BEFORE_RENDERING) => Self::Render,
            None => Self::Other,
        }
    }
}
