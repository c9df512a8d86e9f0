//! The finding for the references to one thing that is missing.

use super::{
    Broken,
    reference::Reference,
    target::{Target, monitored},
};
use crate::{
    checks::{
        CheckId, Finding, Topic,
        shared::{actor, advice, list, selected, show, source, template_of},
    },
    history::{History, State, Step},
    object::{Object, ObjectKey, views::ServicePortView},
};

/// One finding for all `referrers`, which lack the same thing. The first of them is told in full.
pub(super) fn finding(history: &History, step: &Step, before: &State, referrers: &[Broken]) -> Finding {
    let Broken { object, reference: reference @ Reference { field, target, harm }, severity, held } = &referrers[0];
    let key = object.key();
    let (seen, cause) = describe(step, before, object, reference);
    let mut others: Vec<ObjectKey> =
        referrers.iter().map(|other| other.object.key()).filter(|other| *other != key).collect();
    others.dedup();
    let others = if others.is_empty() { String::new() } else { format!(" The same goes for {}.", list(others)) };
    let delivered = if step.kind.delivers() { format!(", which delivered {}", source(step)) } else { String::new() };
    let since = if *held { "held until" } else { "is new in" };
    let for_author = match target.key().map(|missing| missing.kind.as_str()) {
        Some("PersistentVolumeClaim") => "Name the claim that holds the data: a claim under a new name starts empty.",
        Some("Secret") => "Keep the Secret's name and keys, or carry its values over and change the reference with it.",
        Some("Service") => {
            "Keep the Service's name and ports, and refer to those: under a new name it gets a new address."
        }
        _ => "Change a reference and its target together, from one helper, and keep the names that users refer to.",
    };
    let for_deployer = match step.declares(&key) {
        true => advice::patch(step, "make the reference and its target agree"),
        false => "Change the reference in your own object along with this step, or supply what it names.".into(),
    };
    let finding = Finding::new(CheckId::BrokenReference, *severity, step, &key, *harm)
        .evidence(format!("{seen} The reference {since} step {}{delivered}.{others}", step.name))
        .cause(cause)
        .for_author(for_author)
        .for_deployer(for_deployer)
        .field(field)
        .template(template_of(history, step, object))
        .about(Topic::Field(field.clone()));
    let finding = referrers.iter().fold(finding, |finding, Broken { object, reference, .. }| {
        finding.faults([(&object.key(), format!("{:?}", reference.target))])
    });
    match target.key() {
        Some(missing) => finding.because(missing, Topic::Removed),
        None if object.kind() != "Service" => finding,
        None => {
            let former = selected(before, before.get(&key).copied().unwrap_or(object)).into_iter().map(Object::key);
            let gone = former.filter(|own| own.kind != "Pod" && !step.after.contains_key(own));
            gone.fold(finding.about(Topic::Backend), |finding, workload| finding.because(&workload, Topic::Removed))
        }
    }
}

/// The evidence, which names the referrer, and the cause, which names what is missing.
fn describe(step: &Step, before: &State, object: &Object, reference: &Reference) -> (String, String) {
    let key = object.key();
    let field = &reference.field;
    let selector = show(Some(match reference.target {
        Target::Monitored => object.as_monitor().selector(),
        _ => object.as_service().selector(),
    }));
    match &reference.target {
        Target::Pods => (format!("The selector {selector} of {key} matches no pod."), lost_pods(step, before, object)),
        Target::PodPort(port) => (
            format!("{key} sends traffic to the port {}.", ServicePortView(port).target()),
            format!("The pods with the labels {selector} have no port {}.", ServicePortView(port).target()),
        ),
        Target::Monitored => {
            (format!("The selector of {key} matches nothing."), format!("Nothing has the labels of {selector}."))
        }
        Target::MonitoredPort(port) => {
            let targets = list(monitored(&step.after, object).iter().map(|target| target.key()));
            (
                format!("{key} names the port {port}."),
                format!("{port} is not among the ports of what it selects: {targets}."),
            )
        }
        Target::Part(missing, part) if Target::Object(missing.clone()).resolves(&step.after, object) => {
            let noun = if missing.kind == "Service" { "port" } else { "key" };
            (
                format!("`{field}` of {key} needs the {noun} {part} of {missing}."),
                format!("{missing} has no {noun} {part}."),
            )
        }
        Target::Object(missing) | Target::Part(missing, _) if before.contains_key(missing) => (
            format!("`{field}` of {key} names {missing}."),
            format!("{} deleted {missing}.", actor(step, step.deleter(missing))),
        ),
        Target::Object(missing) | Target::Part(missing, _) => {
            let elsewhere = missing.namespace.as_deref().filter(|own| Some(*own) != object.namespace());
            let place = elsewhere.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            (format!("`{field}` of {key} now names {missing}."), format!("{missing} does not exist{place}."))
        }
    }
}

/// Why a Service selects no pod any more, as a sentence.
fn lost_pods(step: &Step, before: &State, service: &Object) -> String {
    let old = before.get(&service.key()).copied().unwrap_or(service);
    let former = selected(before, old);
    let selector = show(Some(old.as_service().selector()));
    match former.iter().find(|one| one.kind() != "Pod").map(|workload| workload.key()) {
        _ if old.as_service().selector() != service.as_service().selector() => {
            format!("The selector changed. It was {selector}.")
        }
        Some(workload) if step.after.contains_key(&workload) => {
            format!("The pods of {workload} have other labels now.")
        }
        Some(workload) => format!("{workload}, whose pods it matched, is gone."),
        None if former.is_empty() => format!("No workload's pods have the labels {selector}."),
        None => format!("The selector matched {}.", list(former.iter().map(|pod| pod.name()))),
    }
}
