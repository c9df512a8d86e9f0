//! Hooks that are replaced under running pods.

use std::collections::BTreeSet;

use super::hook_sentence;
use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{Recreation, deleted_by, list, surviving_pods},
    },
    object::{Object, views::VolumeView},
    pods::{account_of, inputs},
    recording::Role,
};

/// The finding for a hook that was replaced while running pods used it.
pub(super) fn finding(again: &Recreation) -> Option<Finding> {
    let step = again.deleted_in;
    let key = again.key;
    step.before.get(key).filter(|old| old.uid() == again.old.uid() && again.declared.role == Role::Hook)?;
    let is_account = key.is("", "ServiceAccount");
    let uses = |pod: &Object| match is_account {
        true => account_of(pod).as_ref() == Some(key) && has_token(pod),
        false => inputs(pod).iter().any(|input| input.object == *key),
    };
    let users: BTreeSet<_> =
        surviving_pods(step).into_iter().filter(|(_, pod)| uses(pod)).map(|(workload, _)| workload.key()).collect();
    let users = Some(list(users)).filter(|names| !names.is_empty())?;
    let (severity, headline, harm, for_author, for_deployer) = match is_account {
        true => (
            Severity::Error,
            "Running pods lose access to the API, because their account is replaced",
            "keep a token for the old account, which is refused until the kubelet renews it. That can take an hour",
            "Give the workload an ordinary account, and the hook one of its own.",
            "Run `kubectl rollout restart` on the workload after each upgrade.",
        ),
        false => (
            Severity::Warning,
            "An object that running pods use is deleted and created again",
            "use it, so one that starts while it is gone has to wait, and a hook that fails in between leaves \
             them without it",
            "Give the workload an ordinary object, and the hook a copy under another name.",
            "Check that the object is back before any pod restarts, if an upgrade fails.",
        ),
    };
    let finding = Finding::new(CheckId::DeleteRecreate, severity, step, key, headline)
        .evidence(format!("{} deleted {key} during step {}, and created it again.", deleted_by(step, key), step.name))
        .evidence(format!("The running pods of {users} {harm}."))
        .cause(hook_sentence(step, again.new).unwrap_or_default())
        .for_author(for_author)
        .for_deployer(for_deployer);
    Some(finding.template(Some(&again.declared.template)).about(Topic::Removed))
}

/// Whether a pod has its account's token. Admission adds that as a projected volume, unless the pod or the account
/// declines it.
fn has_token(pod: &Object) -> bool {
    let mut projections = pod.as_pod().volumes().flat_map(VolumeView::projections);
    projections.any(|projection| projection.account_token().is_object())
}
