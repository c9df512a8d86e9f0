//! Pods that a Service selects, although they do not serve it.

use crate::{
    checks::{CheckId, Finding, Severity, Topic, shared::advice},
    history::Step,
    object::{FieldPath, Object, views::PodView},
    recording::{Declared, Verb},
};

pub(super) fn findings(step: &Step) -> Vec<Finding> {
    let attempted = step.attempted();
    let workloads: Vec<&Declared> =
        attempted.values().copied().filter(|declared| declared.object.pod().is_some()).collect();
    // A headless Service balances nothing, and mostly gives names to pods.
    let services =
        step.after.values().filter(|object| object.kind() == "Service" && !object.as_service().is_headless());
    let pairs = services.flat_map(|service| workloads.iter().map(move |workload| (*service, *workload)));
    pairs.filter_map(|(service, workload)| finding(step, service, workload, &workloads)).collect()
}

/// The finding for the workload `declared`, if the Service newly selects its pods while others among `all` serve it.
fn finding(step: &Step, service: &Object, declared: &Declared, all: &[&Declared]) -> Option<Finding> {
    let key = declared.object.key();
    let pod = selected_pod(service, &declared.object)?;
    let appears = step.changes_to(&key).any(|change| change.verb == Verb::Added);
    let was_selected = || {
        let old = step.before.get(&service.key()).zip(step.before.get(&key));
        old.is_some_and(|(service, workload)| selected_pod(service, workload).is_some())
    };
    if !appears && (was_selected() || !step.after.contains_key(&key)) {
        return None;
    }
    let servers = all.iter().filter(|other| other.object.key() != key);
    let servers = servers.filter_map(|other| selected_pod(service, &other.object)).filter(|pod| pod.runs_for_ever());
    let servers: Vec<PodView> = servers.collect();
    // A port by name leads only to the pods that have it. A container need not list a number, so the others must.
    let port = service.as_service().ports().find(|port| {
        port.target().as_u64().is_some_and(|target| {
            !has_port(pod, target) && servers.iter().any(|server| !pod.runs_for_ever() || has_port(*server, target))
        })
    })?;
    let span = if pod.runs_for_ever() { "" } else { " while it runs" };
    let headline = "Some connections to a Service reach the wrong pod and are refused";
    let finding = Finding::new(CheckId::Downtime, Severity::Warning, step, &service.key(), headline)
        .evidence(format!(
            "{} sends port {} to the pod of {key} too, which is a ready endpoint{span}.",
            service.key(),
            port.number()
        ))
        .cause(format!("The pod of {key} has the selected labels but not the port {}.", port.target()))
        .for_author("Give that pod another value for one of the selected labels. A further label does not help.")
        .for_deployer(advice::patch(step, "narrow the Service's selector to its own pods"))
        .template(Some(&declared.template));
    let field = FieldPath::of(&["spec", "selector"]);
    Some(finding.field(&field).about(Topic::Field(field)))
}

/// The workload's pod template, if the Service selects its pods.
fn selected_pod<'a>(service: &Object, workload: &'a Object) -> Option<PodView<'a>> {
    workload.pod().filter(|pod| service.as_service().picks(*pod) && service.namespace() == workload.namespace())
}

fn has_port(pod: PodView, number: u64) -> bool {
    pod.ports().any(|port| port.number() == Some(number))
}
