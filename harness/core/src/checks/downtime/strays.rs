//! Pods that a Service selects, although they do not serve it.

use serde_json::Value;

use crate::{
    checks::{CheckId, Finding, Severity, Topic, shared::advice},
    history::{History, Step},
    object::{FieldPath, Object, items},
    pods::{containers, pod_of, runs_for_ever},
    recording::{Declared, Verb},
};

pub(super) fn findings(_: &History, step: &Step) -> Vec<Finding> {
    let attempted = step.attempted();
    let workloads: Vec<&Declared> = attempted.values().copied().filter(|it| pod_of(&it.object).is_some()).collect();
    // A headless Service balances nothing, and mostly gives names to pods.
    let services = step.after.values().filter(|it| it.kind() == "Service" && it["spec"]["clusterIP"] != "None");
    let pairs = services.flat_map(|service| workloads.iter().map(move |workload| (*service, *workload)));
    pairs.filter_map(|(service, workload)| finding(step, service, workload, &workloads)).collect()
}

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
    let servers = servers.filter_map(|other| selected_pod(service, &other.object)).filter(|pod| runs_for_ever(pod));
    let servers: Vec<&Value> = servers.collect();
    // A port by name leads only to the pods that have it. A container need not list a number, so the others must.
    let port = items(&service["spec"]["ports"]).iter().find(|port| {
        let target = &port["targetPort"];
        target.is_number()
            && !has_port(pod, target)
            && servers.iter().any(|server| !runs_for_ever(pod) || has_port(server, target))
    })?;
    let span = if runs_for_ever(pod) { "" } else { " while it runs" };
    let headline = "Some connections to a Service reach the wrong pod and are refused";
    let finding = Finding::new(CheckId::Downtime, Severity::Warning, step, &service.key(), headline)
        .evidence(format!(
            "{} sends port {} to the pod of {key} too, which is a ready endpoint{span}.",
            service.key(),
            port["port"]
        ))
        .cause(format!("The pod of {key} has the selected labels but not the port {}.", port["targetPort"]))
        .for_author("Give that pod another value for one of the selected labels. A further label does not help.")
        .for_deployer(advice::patch(step, "narrow the Service's selector to its own pods"))
        .template(Some(&declared.template));
    let field = FieldPath::of(&["spec", "selector"]);
    Some(finding.field(&field).about(Topic::Field(field)))
}

fn selected_pod<'a>(service: &Object, workload: &'a Object) -> Option<&'a Value> {
    let selector = service["spec"]["selector"].as_object().filter(|it| !it.is_empty())?;
    let pod = pod_of(workload)?.1;
    let matches = selector.iter().all(|(name, value)| pod["metadata"]["labels"][name] == *value);
    (matches && service.namespace() == workload.namespace()).then_some(pod)
}

fn has_port(pod: &Value, number: &Value) -> bool {
    containers(pod).flat_map(|container| items(&container["ports"])).any(|port| port["containerPort"] == *number)
}
