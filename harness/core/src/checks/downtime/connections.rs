//! Services that take no connection although their pods are ready, which only real pods can show.

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, selected, service_gaps, template_of},
    },
    history::{History, Step},
    object::Object,
    pods::{max_unavailable, replicas},
    recording::probe::ServiceGap,
};

/// A shorter gap, in milliseconds, comes with any rollout of pods that stop at once: kube-proxy syncs once a second.
const SHORTEST_GAP: u64 = 2000;

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    service_gaps(step).filter_map(|gap| finding(history, step, gap)).collect()
}

fn finding(history: &History, step: &Step, gap: &ServiceGap) -> Option<Finding> {
    let ServiceGap { service: key, port, .. } = gap;
    let service = step.after.get(key).filter(|_| step.succeeded())?;
    let endpoints = step.endpoints().remove(key).filter(|endpoints| endpoints.after() > 0)?;
    let is_stuck = |workload: &&Object| step.stuck.iter().any(|stuck| stuck.workload == workload.key());
    let workloads = selected(&step.after, service);
    let rolls = |workload: &&Object| max_unavailable(workload).is_some_and(|most| most < replicas(workload));
    let is_unexpected = gap.milliseconds >= SHORTEST_GAP && endpoints.fewest() > 0 && workloads.iter().any(rolls);
    let name = &step.name;
    let finding = match gap.has_ended {
        _ if workloads.iter().any(is_stuck) => return None,
        false => Finding::new(CheckId::Downtime, Severity::Error, step, key, "A Service goes down and stays down")
            .evidence(format!(
                "{key} stopped taking connections on port {port} in step {name}, and still took none after {}.",
                gap.length()
            ))
            .cause("Its pods are ready, but nothing listens on the port that it sends to.")
            .for_author("Send to the port that the program listens on, and give the container a readiness probe on it.")
            .for_deployer("Set the Service's target port and the program's own port to the same number."),
        true if is_unexpected => Finding::new(
            CheckId::Downtime,
            Severity::Warning,
            step,
            key,
            "A Service is down for a time",
        )
        .evidence(format!(
            "{key} took no connection on port {port} for {} in step {name}, although it had ready pods throughout.",
            gap.length()
        ))
        .cause("Its pods count as ready before they listen, so the rolling update stops the old ones too early.")
        .for_author("Give the container a readiness probe on that port.")
        .for_deployer(advice::patch(step, "give the container a readiness probe")),
        true => return None,
    };
    Some(finding.template(template_of(history, step, service)).about(Topic::Backend))
}
