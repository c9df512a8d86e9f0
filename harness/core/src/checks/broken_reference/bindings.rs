//! Bindings that leave the ServiceAccount of a workload, while their role stays and serves nobody.

use std::collections::BTreeSet;

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{list, template_of},
    },
    history::{History, State, Step},
    object::{Object, ObjectKey, views::ReferenceView},
    pods::{account_of, is_subject, role_of, rules_of},
    recording::{Role, StepKind},
};

/// A warning for each account that keeps its workloads and loses a role. A role that goes too, or that passes to another
/// workload, is taken away on purpose.
pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let lasting =
        step.all_declared().filter(|(_, _, own)| own.role == Role::Resource && step.kind == StepKind::Upgrade);
    let mut seen = BTreeSet::new();
    let finding = |key: &ObjectKey| {
        let account = account_of(step.after.get(key)?)
            .filter(|now| step.before.get(key).and_then(|old| account_of(old)).as_ref() == Some(now))?;
        let former = step.before.values().filter(|binding| is_subject(binding, &account));
        let (binding, role) = former
            .map(|binding| (binding, role_of(binding)))
            .find(|(binding, role)| is_lost(step, &account, binding, role))?;
        if !seen.insert(account.clone()) {
            return None;
        }
        let heir = bindings_of(&step.after, &role).next();
        let cause = match heir {
            Some(heir) => format!(
                "{} now names {}, which no pod uses.",
                heir.key(),
                list(heir.as_binding().subjects().map(|subject| name_of(heir, subject)))
            ),
            None => format!("{} no longer gives {role} to anybody.", binding.key()),
        };
        let headline = "A workload loses its permissions, so its calls may be refused";
        let finding = Finding::new(CheckId::BrokenReference, Severity::Warning, step, key, headline)
            .evidence(format!("{key} still runs as {account}, which loses {role} in step {}.", step.name))
            .cause(cause)
            .for_author(
                "Take the account's name from one helper, in `serviceAccountName` and in the bindings' subjects.",
            )
            .for_deployer(format!("Set the pods' account in the values, or bind {role} to {account} yourself."))
            .template(heir.and_then(|heir| template_of(history, step, heir)));
        // If the binding now names an account that does not exist, that is the cause.
        let named =
            heir.into_iter().flat_map(|heir| heir.as_binding().subjects().map(|subject| account_named(heir, subject)));
        Some(named.chain([account]).fold(finding, |finding, account| finding.because(&account, Topic::Removed)))
    };
    lasting.map(|(_, key, _)| key).filter_map(finding).collect()
}

/// Whether the account no longer has the rights that `binding` gave it, although `role` stays and nobody else has a use
/// for it.
fn is_lost(step: &Step, account: &ObjectKey, binding: &Object, role: &ObjectKey) -> bool {
    let heirs = Vec::from_iter(bindings_of(&step.after, role));
    let users = Vec::from_iter(step.all_declared().filter_map(|(_, _, own)| account_of(&own.object)));
    let has_use = |heir: &&Object| {
        users.iter().any(|user| is_subject(heir, user))
            || heir.as_binding().subjects().any(|subject| subject.kind() != Some("ServiceAccount"))
    };
    // A role of Kubernetes' own, such as `view`, stays whatever the chart means.
    let stays = step.declares(role) || heirs.iter().any(|heir| heir.key() == binding.key());
    if !stays || heirs.iter().any(has_use) {
        return false;
    }
    let granted = rules_of(account, binding.namespace(), &Vec::from_iter(step.after.values().copied()));
    step.after.get(role).is_none_or(|role| role.as_role().rules().any(|rule| !granted.contains(&rule.0)))
}

fn bindings_of<'a, 'r>(state: &'a State<'r>, role: &'a ObjectKey) -> impl Iterator<Item = &'r Object> {
    state.values().copied().filter(|object| object.kind().ends_with("RoleBinding") && role_of(object) == *role)
}

fn account_named(binding: &Object, subject: ReferenceView) -> ObjectKey {
    ObjectKey::new("", "ServiceAccount", subject.namespace().or(binding.namespace()), subject.name())
}

/// An account that a binding names, with its namespace if that is another than the binding's.
fn name_of(binding: &Object, subject: ReferenceView) -> String {
    let elsewhere = subject.namespace().filter(|own| Some(*own) != binding.namespace());
    format!("ServiceAccount/{}{}", subject.name(), elsewhere.map(|own| format!(" in {own}")).unwrap_or_default())
}
