//! Names that lead nowhere, and hosts and addresses that are taken twice, among all the units of a repository.

use std::collections::BTreeMap;

use crate::{
    checks::{CheckId, Finding, Severity, Topic, shared::list},
    history::Step,
    object::{FieldPath, ObjectKey},
    products::{ExclusiveName, SharedName},
    recording::{Oversight, unit_name},
};

/// One finding for each missing name, and one for each object that takes what another has.
pub(super) fn findings(step: &Step) -> Vec<Finding> {
    let mut referrers: BTreeMap<(&SharedName, bool), Vec<(&ObjectKey, &FieldPath)>> = BTreeMap::new();
    let mut findings = Vec::new();
    for oversight in step.units.iter().flat_map(|unit| unit.oversights) {
        match oversight {
            // An engine that does not prune leaves the object where it is.
            Oversight::DanglingName { name, .. }
                if name.listener.is_none() && step.after.contains_key(&name.object) => {}
            Oversight::DanglingName { object, field, name, was_there } => {
                referrers.entry((name, *was_there)).or_default().push((object, field))
            }
            Oversight::TakenTwice { object, field, name, other } => {
                findings.push(taken_twice(step, object, name, other).field(field))
            }
            Oversight::UnsetVariable { .. } | Oversight::StaleChart { .. } => {}
        }
    }
    findings.extend(referrers.into_iter().map(|((name, was_there), all)| dangling(step, name, was_there, &all)));
    findings
}

/// The finding for the objects that need a missing name. The first of them is told in full.
fn dangling(step: &Step, name: &SharedName, was_there: bool, referrers: &[(&ObjectKey, &FieldPath)]) -> Finding {
    // Only the running program knows whether it uses a host name, and a volume that exists needs no class.
    let (headline, is_always_needed) = match name.object.kind.as_str() {
        "Gateway" => ("A route gets no traffic, because its Gateway or its listener is missing", true),
        "Issuer" | "ClusterIssuer" => ("A certificate is not issued or renewed, because its issuer is missing", true),
        "SecretStore" | "ClusterSecretStore" => ("A Secret is not fetched, because its store is missing", true),
        "StorageClass" => ("New volumes are not made, because their storage class is missing", false),
        _ => ("A host name does not resolve, because its Service is missing", false),
    };
    let is_surely_missing = was_there || name.listener.is_some();
    let severity = if is_always_needed && is_surely_missing { Severity::Error } else { Severity::Warning };
    let (object, field) = referrers[0];
    let mut others = Vec::from_iter(referrers.iter().map(|(other, _)| *other).filter(|other| *other != object));
    others.dedup();
    let others = if others.is_empty() { String::new() } else { format!("The same goes for {}.", list(others)) };
    let (cause, remedy) = match was_there {
        true => {
            (format!("The change removes {name}."), "Keep the name, or change what refers to it in the same commit.")
        }
        false => (format!("No unit of the repository has {name}."), "Correct the name, or add what it names."),
    };
    let finding = Finding::new(CheckId::BrokenReference, severity, step, object, headline)
        .evidence(format!("`{field}` of {object} names {name}."))
        .evidence(others)
        .cause(cause)
        .for_author(remedy)
        .for_deployer(remedy)
        .field(field)
        .faults(referrers.iter().map(|(object, _)| (*object, name)));
    if name.listener.is_none() { finding.because(&name.object, Topic::Removed) } else { finding }
}

/// The finding for an object that takes the host or the address of `other`.
fn taken_twice(step: &Step, object: &ObjectKey, name: &ExclusiveName, other: &ObjectKey) -> Finding {
    let (severity, headline, cause) = match name {
        ExclusiveName::Address { port: Some(_), .. } => {
            (Severity::Error, "Two load balancers ask for one address and port", "Only one of them can have it.")
        }
        ExclusiveName::Address { port: None, .. } => (
            Severity::Warning,
            "Two load balancers ask for one address",
            "Some clouds let them share it, while MetalLB and Cilium give it to only one.",
        ),
        ExclusiveName::Host { .. } => (
            Severity::Warning,
            "Two routes ask for the same host and path",
            "Most controllers send all the traffic to the older one.",
        ),
    };
    let remedy = "Give one of the two another, or remove the old one in the same commit.";
    Finding::new(CheckId::BrokenReference, severity, step, object, headline)
        .evidence(format!("{object} now asks for `{}`, and so does {}.", name.text(), unit_name(other)))
        .cause(cause)
        .for_author(remedy)
        .for_deployer(remedy)
        .faults([(object, name.text())])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        history::fixture::{Fixture, key, namespaced},
        recording::{StepKind, UnitState, UnitStatus},
        scenario::EngineKind,
    };

    #[test]
    fn a_name_is_an_error_only_where_it_is_surely_missing_and_surely_needed() {
        let gateway = namespaced("gateway.networking.k8s.io/v1", "Gateway", "edge", json!({}));
        let service = namespaced("v1", "Service", "db", json!({}));
        for (target, listener, was_there, is_live, expected) in [
            (&gateway, None, true, false, Some(Severity::Error)),
            (&gateway, None, true, true, None),
            (&gateway, Some("https"), false, true, Some(Severity::Error)),
            (&gateway, None, false, false, Some(Severity::Warning)),
            (&service, None, true, false, Some(Severity::Warning)),
        ] {
            let name = SharedName { object: key(target), listener: listener.map(Into::into) };
            let dangling = |referrer| Oversight::DanglingName {
                object: ObjectKey::new("example.test", "Thing", Some("web"), referrer),
                field: FieldPath::of(&["spec"]),
                name: name.clone(),
                was_there,
            };
            let state = UnitState {
                unit: ObjectKey::new("kustomize.toolkit.fluxcd.io", "Kustomization", Some("flux-system"), "web"),
                status: UnitStatus::LeftOut,
                changed: false,
                reason: String::new(),
                oversights: vec![dangling("one"), dangling("two")],
            };
            let mut fixture = Fixture::new(EngineKind::Flux);
            fixture.install(if is_live { std::slice::from_ref(&target) } else { &[] });
            let found = fixture.begin(StepKind::Upgrade, "upgrade").unit_is(state).end().findings(&super::super::CHECK);
            assert_eq!(
                Vec::from_iter(found.iter().map(|finding| finding.severity)),
                Vec::from_iter(expected),
                "{name}"
            );
            assert!(found.iter().all(|finding| finding.evidence.ends_with("The same goes for Thing/two.")));
        }
    }
}
