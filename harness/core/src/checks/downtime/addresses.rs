//! External addresses that an upgrade gives up.

use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, deleted_by, goes_with_its_unit, list, template_of},
    },
    history::{History, Provenance, Step},
    object::{Object, views::ServicePortView},
    products::reserves_address,
    recording::{Role, StepKind},
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    // A rollback is meant to take away what the upgrade brought, and the way there has had its finding.
    let upgrades = step.kind != StepKind::Rollback;
    let services = step.before.values().filter(|object| upgrades && object.kind() == "Service");
    let own = services.filter(|service| {
        matches!(history.provenance(service), Provenance::Chart { declared, .. } if declared.role == Role::Resource)
    });
    own.filter_map(|old| finding(history, step, old)).collect()
}

/// The finding for the Service `old`, if the step gives up its external address or a node port.
fn finding(history: &History, step: &Step, old: &Object) -> Option<Finding> {
    let key = old.key();
    let kind = old.as_service().service_type();
    let now = step.after.get(&key).copied().filter(|now| !now.is_terminating());
    let is_new = |other: &&Object| {
        other.kind() == "Service"
            && other.as_service().service_type() == kind
            && !step.before.contains_key(&other.key())
    };
    let successor = step.after.values().copied().find(is_new);
    let (change, cause) = match (now, successor) {
        (Some(now), _) if now.as_service().service_type() != kind => (
            format!("{key} changes from {kind} to {}", now.as_service().service_type()),
            "A Service keeps its address only while it keeps its type.",
        ),
        (Some(now), _) if reservation(now) != reservation(old) && reservation(old).is_some() => {
            (format!("{key} asks for another address"), "The setting that reserves the address has changed.")
        }
        (Some(_), _) => return None,
        (None, Some(new)) => (
            format!("{} deleted {key}, and {} takes its place", deleted_by(step, &key), new.key()),
            "Under another name it is a new Service.",
        ),
        (None, None) => {
            (format!("{} deleted {key}", deleted_by(step, &key)), "The Service is removed, and none takes its place.")
        }
    };
    let heir = now.or(successor);
    let (severity, headline, harm) = match kind {
        "LoadBalancer"
            if now.is_none() && reservation(old).is_some() && heir.and_then(reservation) == reservation(old) =>
        {
            (
                Severity::Warning,
                "An external address is down until a new load balancer is ready",
                "The address is reserved, but serves nothing until the new load balancer has taken it over.".into(),
            )
        }
        "LoadBalancer" => (
            // Whoever removes a whole app means its address to go.
            if heir.is_none() && goes_with_its_unit(history, step, &key) { Severity::Warning } else { Severity::Error },
            "A Service's external address is given up",
            "Clients fail until DNS records and allow-lists are changed, and a rollback does not bring the \
             address back."
                .to_string(),
        ),
        "NodePort" => {
            let kept: Vec<u64> =
                heir.iter().flat_map(|heir| heir.as_service().ports()).filter_map(ServicePortView::node_port).collect();
            // Which numbers the cluster chose differs from run to run.
            let lost =
                old.as_service().ports().filter(|port| port.node_port().is_some_and(|number| !kept.contains(&number)));
            let lost = Some(list(lost.map(ServicePortView::number))).filter(|lost| !lost.is_empty())?;
            (
                Severity::Warning,
                "A Service loses a node port, so clients from outside fail",
                format!("The node port for its port {lost} is given up."),
            )
        }
        _ => return None,
    };
    let finding = Finding::new(CheckId::Downtime, severity, step, &key, headline)
        .evidence(format!("In step {}, {change}. {harm}", step.name))
        .cause(cause)
        .for_author("Keep the Service's name and type, or ship both Services until the clients have moved.")
        .for_deployer(advice::patch(step, "keep the Service's name, type and address"))
        .template(template_of(history, step, old));
    Some(finding.about(Topic::Removed))
}

/// The setting that ties a Service's load balancer to an address of the user's, if it has one.
fn reservation(service: &Object) -> Option<&Value> {
    let annotations = service.as_any().annotations().as_object().into_iter().flatten();
    let mut reserving = annotations.filter(|(name, _)| reserves_address(name));
    service.as_service().load_balancer_ip().or_else(|| reserving.next().map(|(_, value)| value))
}
