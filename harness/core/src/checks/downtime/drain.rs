//! What the drain of the nodes came up against, and what it took for good.

use std::collections::BTreeMap;

use super::budgets::{EVICTABLE, unevictable};
use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, list, quote, template_of},
    },
    history::{History, Step},
    object::{Object, ObjectKey, picks},
    recording::Request,
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let evictions = step.requests.iter().filter(|(_, request)| request.subresource.as_deref() == Some("eviction"));
    let last: BTreeMap<&ObjectKey, &Request> = evictions.map(|(_, request)| (&request.object, *request)).collect();
    let finding = |(key, request): (&ObjectKey, &Request)| match (step.after.get(key), request.succeeded()) {
        (Some(pod), false) if request.code != 404 => Some(blocked(history, step, pod, request)),
        (None, true) => step.before.get(key).filter(|pod| pod.owners().is_empty()).map(|pod| lost(history, step, pod)),
        _ => None,
    };
    last.into_iter().filter_map(finding).collect()
}

/// The finding for a pod whose eviction was refused.
fn blocked(history: &History, step: &Step, pod: &Object, request: &Request) -> Finding {
    let covers = |budget: &&Object| {
        budget.key().is("policy", "PodDisruptionBudget")
            && budget.namespace() == pod.namespace()
            && picks(budget.as_budget().selector(), pod.as_pod().labels())
    };
    let budgets: Vec<&Object> = step.after.values().copied().filter(covers).collect();
    let object = budgets.first().copied().unwrap_or(pod);
    let known = unevictable(&step.after).into_values().find(|known| known.budget.key() == object.key());
    let cause = match (known, &budgets[..]) {
        (Some(known), _) => format!("{}.", known.why),
        (None, []) => "No budget covers the pod, so an admission rule refuses it.".into(),
        (None, _) => {
            format!("{} lets no more pods go than are down already.", list(budgets.iter().map(|budget| budget.key())))
        }
    };
    let headline = "A node cannot be drained, so the upgrade of the cluster hangs";
    Finding::new(CheckId::Downtime, Severity::Error, step, &object.key(), headline)
        .evidence(format!(
            "In step {}, the API server refused to evict a pod although the cluster was at rest.",
            step.name
        ))
        .cause(cause)
        .output_if_any(request.message.as_deref().map(|message| quote(message, 330)))
        .for_author(EVICTABLE)
        .for_deployer(advice::patch(step, "have a single budget that lets one pod go"))
        .template(template_of(history, step, object))
}

/// The finding for an evicted pod that no controller owns.
fn lost(history: &History, step: &Step, pod: &Object) -> Finding {
    let key = pod.key();
    let headline = "A pod goes with its node, and nothing brings it back";
    Finding::new(CheckId::Downtime, Severity::Warning, step, &key, headline)
        .evidence(format!("{key} was evicted in step {}.", step.name))
        .cause("No controller owns it. `kubectl drain` stops at such a pod, unless it gets `--force`.")
        .for_author("Run the pod from a Deployment or a StatefulSet.")
        .for_deployer("Create the pod again after its node has been drained.")
        .template(template_of(history, step, pod))
        .about(Topic::Removed)
}
