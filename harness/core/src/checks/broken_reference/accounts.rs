//! Workloads that move to another ServiceAccount while their bindings stay with the old one.

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{list, template_of},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    pods::{account_of, is_subject},
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let workloads =
        || step.after.iter().filter(|(key, _)| step.declares(key)).filter(|(_, object)| account_of(object).is_some());
    let bindings = |account: &ObjectKey| {
        Vec::from_iter(step.after.values().filter(|object| is_subject(object, account)).map(|binding| binding.key()))
    };
    let finding = |(key, workload): (&ObjectKey, &&Object)| {
        let old = account_of(step.before.get(key)?)?;
        let new = account_of(workload).filter(|new| *new != old)?;
        let left = bindings(&old);
        let is_used = workloads().any(|(_, other)| account_of(other).as_ref() == Some(&old));
        if left.is_empty() || is_used || !bindings(&new).is_empty() {
            return None;
        }
        let headline = "A workload loses its permissions, so its calls may be refused";
        let finding = Finding::new(CheckId::BrokenReference, Severity::Warning, step, key, headline)
            .evidence(format!("{key} now runs as {new}, which no binding names."))
            .cause(format!("{} stayed with {old}, which nothing uses any more.", list(left)))
            .for_author("Take the account's name from one helper, in the workload and in the bindings' subjects.")
            .for_deployer("Bind the same roles to the new account, or set the account's old name in the values.")
            .template(template_of(history, step, workload));
        Some(finding.because(&old, Topic::Removed))
    };
    workloads().filter_map(finding).collect()
}
