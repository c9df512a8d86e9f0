//! Pods that no drain can evict any more.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Severity,
        shared::{advice, count, list, template_of},
    },
    history::{History, State, Step},
    object::{Object, ObjectKey, picks, text},
    pods::replicas,
    recording::StepKind,
};

pub(super) const EVICTABLE: &str =
    "Have one budget select these pods, with `maxUnavailable: 1` or a `minAvailable` below the replicas.";

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    if !step.succeeded() || step.kind == StepKind::Rollback {
        return Vec::new();
    }
    let before = unevictable(&step.before);
    let was_so = |workload: &ObjectKey, budget: &Object| {
        before.contains_key(workload) || before.values().any(|old| old.budget.key() == budget.key())
    };
    let new = unevictable(&step.after).into_iter().filter(|(workload, now)| !was_so(workload, now.budget));
    let finding = |(workload, Unevictable { budget, why }): (ObjectKey, Unevictable)| {
        let headline = "Pods cannot be evicted, so node drains and cluster upgrades hang";
        Finding::new(CheckId::Downtime, Severity::Error, step, &budget.key(), headline)
            .evidence(format!("After step {}, no pod of {workload} can be evicted.", step.name))
            .cause(format!("{why}."))
            .for_author(EVICTABLE)
            .for_deployer(advice::patch(step, "have a single budget that lets one pod go"))
            .template(template_of(history, step, budget))
    };
    new.map(finding).collect()
}

/// What keeps a workload's pods from being evicted.
pub(super) struct Unevictable<'r> {
    pub budget: &'r Object,
    /// The reason, as a clause.
    pub why: String,
}

/// The workloads in `state` of which no pod can be evicted.
pub(super) fn unevictable<'r>(state: &State<'r>) -> BTreeMap<ObjectKey, Unevictable<'r>> {
    let of = |kinds: &[&str]| Vec::from_iter(state.values().copied().filter(|object| kinds.contains(&object.kind())));
    let budgets = of(&["PodDisruptionBudget"]);
    let workloads = of(&["Deployment", "StatefulSet"]);
    let covers = |budget: &Object, workload: &Object| {
        budget.namespace() == workload.namespace()
            && workload.pod().is_some_and(|pod| picks(budget.as_budget().selector(), pod.labels()))
    };
    let reason = |workload: &Object| {
        let own: Vec<&Object> = budgets.iter().copied().filter(|budget| covers(budget, workload)).collect();
        let budget = *own.first()?;
        let pods: u64 = workloads.iter().filter(|other| covers(budget, other)).map(|other| replicas(other)).sum();
        let why = if own.len() > 1 {
            format!(
                "{} all select them, and the API server allows only one",
                list(own.iter().map(|budget| budget.key()))
            )
        } else if share(budget.as_budget().max_unavailable(), pods) == Some(0) {
            format!("{} has a `maxUnavailable` of 0", budget.key())
        } else {
            let least = share(budget.as_budget().min_available(), pods).filter(|least| *least >= pods)?;
            format!("{} asks for {least} of {} to stay available", budget.key(), count(pods as usize, "pod"))
        };
        Some((workload.key(), Unevictable { budget, why }))
    };
    workloads.iter().filter(|workload| replicas(workload) > 0).filter_map(|workload| reason(workload)).collect()
}

/// How many of `pods` a budget's number or percentage comes to. Percentages round up.
fn share(amount: &Value, pods: u64) -> Option<u64> {
    amount.as_u64().or_else(|| Some((text(amount).strip_suffix('%')?.parse::<u64>().ok()? * pods).div_ceil(100)))
}
