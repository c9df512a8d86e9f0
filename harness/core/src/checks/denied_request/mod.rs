//! The check `denied-request`: requests of the new version's pods that the API server keeps refusing.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{FailureAccount, advice, denied_requests, failed_tasks, failures_of, list, quote},
};
use crate::{
    history::{History, Step},
    object::ObjectKey,
    recording::{
        StepKind,
        probe::{DeniedRequest, RequestTarget},
    },
};

pub(super) const CHECK: Check = Check {
    summary: "The API server keeps refusing a request of the new version's pods, as forbidden or not served",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    let is_baseline = |step: &Step| {
        let is_upgraded = history.steps[step.index..].iter().any(|later| later.kind == StepKind::Upgrade);
        step.runs_past_release || step.kind == StepKind::Install && is_upgraded
    };
    let mut known: Vec<&DeniedRequest> = Vec::new();
    for step in history.ran().filter(|step| step.kind.delivers()) {
        if is_baseline(step) {
            known.extend(denied_requests(step));
            continue;
        }
        let is_new = |request: &DeniedRequest| {
            !known.iter().any(|old| old.workload == request.workload && words(&old.target) == words(&request.target))
        };
        let mut by_workload: BTreeMap<&ObjectKey, Vec<&DeniedRequest>> = BTreeMap::new();
        // A program that asks once may only be finding out what it can do.
        let is_lasting = |request: &DeniedRequest| request.times > 1 || is_down(step, &request.workload);
        for request in denied_requests(step).filter(|request| is_new(request) && is_lasting(request)) {
            by_workload.entry(&request.workload).or_default().push(request);
        }
        judgement.report_each_once(by_workload.values().map(|requests| finding(history, step, requests)));
    }
}

/// Whether the workload has not come up in the step, or the Job has failed.
fn is_down(step: &Step, workload: &ObjectKey) -> bool {
    step.stuck.iter().any(|stuck| stuck.workload == *workload)
        || failed_tasks(step).iter().any(|failure| failure.workload == *workload)
}

/// A request as `kubectl auth can-i` takes it, such as `list ingresses.networking.k8s.io`.
fn words(target: &RequestTarget) -> String {
    let (plural, part) = target.resource.split_at(target.resource.find('/').unwrap_or(target.resource.len()));
    format!("{} {}{part}", target.verb, format!("{plural}.{}", target.group).trim_end_matches('.'))
}

/// One finding for all the refused `requests` of a workload.
fn finding(history: &History, step: &Step, requests: &[&DeniedRequest]) -> Finding {
    let first @ DeniedRequest { workload, account, message, .. } = requests[0];
    let is_down = is_down(step, workload);
    let failure = failures_of(step, workload).pop().filter(|_| is_down);
    let has_doubt = failure.is_some_and(|failure| FailureAccount::of(history, step, failure).doubt.is_some());
    let (headline, state) = match is_down {
        true => ("Pods do not come up, and the API server refuses their requests", "does not come up"),
        false => ("Pods look healthy, but the API server refuses their requests", "is ready all the same"),
    };
    let severity = if is_down && !has_doubt { Severity::Error } else { Severity::Warning };
    let (unserved, forbidden): (Vec<&DeniedRequest>, Vec<_>) = requests.iter().partition(|request| request.is_unserved);
    let deed = |request: &&DeniedRequest| match &request.target.namespace {
        Some(namespace) => format!("`{}` in namespace {namespace}", words(&request.target)),
        None => format!("`{}` in the whole cluster", words(&request.target)),
    };
    let api = |request: &&DeniedRequest| {
        let RequestTarget { group, version, resource, .. } = &request.target;
        format!("`{resource}` in `{}`", format!("{group}/{version}").trim_start_matches('/'))
    };
    let mut finding = Finding::new(CheckId::DeniedRequest, severity, step, workload, headline).evidence(format!(
        "In step {}, the API server refused requests of {workload}, and still would. It {state}.",
        step.name
    ));
    if !forbidden.is_empty() {
        finding = finding.cause(format!("{account} may not {}.", list(forbidden.iter().map(deed))));
    }
    if !unserved.is_empty() {
        let apis = std::collections::BTreeSet::from_iter(unserved.iter().map(api));
        finding = finding.cause(format!("The cluster does not serve {}.", list(apis)));
    }
    let (for_author, for_deployer) = match first.is_unserved {
        true => (
            "Ship the CRD that the new version needs, or have it ask for a version that is served.",
            format!("Install the API first, if your cluster lacks it too. {}", advice::apply_crds(step)),
        ),
        false => (
            "Add the right to the account's Role or ClusterRole.",
            "Give the account the right in a Role and a binding of your own, before you upgrade.".into(),
        ),
    };
    finding
        .output(quote(message, 400))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(step.attempted().get(workload).map(|declared| declared.template.as_str()))
        .faults(requests.iter().map(|request| (workload, words(&request.target))))
        .about(Topic::Container)
}
