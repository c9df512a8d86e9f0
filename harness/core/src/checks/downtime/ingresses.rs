//! Ingresses that an upgrade replaces with others of a new name.

use std::collections::BTreeSet;

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, list},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::{Declared, Role, StepKind},
};

/// A warning for each Ingress that goes while a new one takes over some of its hosts and paths.
pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let previous = history.previous_delivery(step).filter(|_| step.kind != StepKind::Rollback && step.succeeded());
    let release = step.unit.as_deref().unwrap_or_default();
    let Some((old, new)) = previous.and_then(|previous| previous.declared(release)).zip(step.declared(release)) else {
        return Vec::new();
    };
    let is_ingress =
        |key: &ObjectKey, own: &Declared| key.is("networking.k8s.io", "Ingress") && own.role == Role::Resource;
    let gone = old.iter().filter(|(key, own)| is_ingress(key, own) && !new.contains_key(key));
    let finding = |(key, gone): (&ObjectKey, &&Declared)| {
        let served = routes(&gone.object);
        let mut added = new.iter().filter(|(key, own)| is_ingress(key, own) && !old.contains_key(key));
        let (heir, declared) = added.find(|(_, own)| !served.is_disjoint(&routes(&own.object)))?;
        let headline = "An Ingress is renamed, which may be refused or change its address";
        let finding = Finding::new(CheckId::Downtime, Severity::Warning, step, key, headline)
            .evidence(format!(
                "In step {}, {heir} takes the place of {key} for {}. A controller such as ingress-nginx refuses the new \
                 one while the old one exists, and one with a load balancer for each Ingress gives up the address.",
                step.name,
                list(served.intersection(&routes(&declared.object))),
            ))
            .cause("Under another name it is a new Ingress.")
            .for_author("Keep the Ingress's name, or make the name a value that defaults to the old one.")
            .for_deployer(advice::patch(step, "keep the Ingress's name"))
            .template(Some(&declared.template));
        Some(finding.about(Topic::Removed))
    };
    gone.filter_map(finding).collect()
}

/// Each host and path of an Ingress, such as `shop.example.com/api`.
fn routes(ingress: &Object) -> BTreeSet<String> {
    let rules = ingress.as_ingress().rules();
    rules
        .flat_map(|rule| rule.paths().map(move |own| format!("{}{}", rule.host(), own.path().unwrap_or("/"))))
        .collect()
}
