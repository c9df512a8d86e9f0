//! Hooks that a repository's base has already. Every delivery replaces them, so what that loses is not the change's fault.

use std::collections::BTreeSet;

use crate::{
    checks::{CheckId, Finding},
    history::{History, Step},
    object::{Object, ObjectKey},
    pods::{account_of, inputs},
    recording::Role,
};

/// The annotations that say when a hook runs, and when it is deleted.
const HOOK_ANNOTATIONS: [&str; 4] =
    ["helm.sh/hook", "helm.sh/hook-delete-policy", "argocd.argoproj.io/hook", "argocd.argoproj.io/hook-delete-policy"];

/// Whether the finding tells of what a replaced hook loses, and another delivery of the base would lose the same.
pub(super) fn lose_the_same(history: &History, finding: &Finding) -> bool {
    let step = &history.steps[finding.step_index];
    [CheckId::DeleteRecreate, CheckId::DataLoss].contains(&finding.check)
        && history.ran().any(|base| base.delivers_base() && has_as_much_at_stake(base, step, &finding.object))
}

/// Whether `base` has the same hook as `step`, with each of its generated values, finalizers and users.
fn has_as_much_at_stake(base: &Step, step: &Step, key: &ObjectKey) -> bool {
    let (Some(old), Some(new)) = (base.attempted().get(key), step.attempted().get(key)) else { return false };
    old.role == Role::Hook
        && HOOK_ANNOTATIONS.iter().all(|name| old.object.annotation(name) == new.object.annotation(name))
        && new.unstable.iter().all(|field| old.unstable.contains(field))
        && finalizers(step, key).is_subset(&finalizers(base, key))
        && users(step, key).is_subset(&users(base, key))
}

/// The finalizers that the object has after the step.
fn finalizers<'r>(step: &Step<'r>, key: &ObjectKey) -> BTreeSet<&'r str> {
    step.after.get(key).into_iter().flat_map(|object| object.finalizers()).collect()
}

/// The step's workloads, other than hooks, that run as the object or read it.
fn users(step: &Step, key: &ObjectKey) -> BTreeSet<ObjectKey> {
    let uses = |workload: &&Object| {
        account_of(workload).as_ref() == Some(key) || inputs(workload).iter().any(|input| input.object == *key)
    };
    let lasting = step.attempted().values().filter(|declared| declared.role != Role::Hook);
    lasting.map(|declared| &declared.object).filter(uses).map(Object::key).collect()
}
