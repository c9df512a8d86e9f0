//! A workload with data that goes, while its clients move to another one that starts empty.

use serde_json::Value;

use super::{
    mounts::{mounts, successor},
    unmounted::workloads,
};
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{deliveries, list, template_of},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    products::Database,
    recording::StepKind,
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history).filter(|(step, _)| step.kind == StepKind::Upgrade && step.succeeded()) {
        let Some(previous) = history.previous_delivery(step) else { continue };
        let old = workloads(previous, release);
        let new = workloads(step, release);
        let is_added = |one: &&&Object| old.iter().all(|other| other.key() != one.key());
        // One that comes back under another name has a finding of its own, and so has one whose claims are deleted.
        for gone in old.iter().filter(|one| successor(one, &old, &new, &previous.after).is_none()) {
            let has_user = |claim: &&ObjectKey| new.iter().any(|one| uses(one, claim));
            let left = Vec::from_iter(step.after.keys().filter(|claim| uses(gone, claim)));
            if left.is_empty() || left.iter().any(has_user) {
                continue;
            }
            let starts_empty = |one: &&&Object| !step.before.keys().any(|claim| uses(one, claim));
            let swap = new.iter().filter(is_added).filter(starts_empty).find_map(|heir| {
                let client = moved_client(previous, step, gone, heir);
                (client.is_some() || (is_database(gone) && is_database(heir))).then_some((heir, client))
            });
            if let Some((heir, client)) = swap {
                judgement.report_once(finding(history, step, gone, heir, client, &left));
            }
        }
    }
}

fn uses(workload: &Object, claim: &ObjectKey) -> bool {
    claim.kind == "PersistentVolumeClaim" && mounts(workload).iter().any(|mount| mount.uses(claim))
}

fn is_database(workload: &Object) -> bool {
    workload
        .pod()
        .is_some_and(|pod| pod.containers().any(|container| Database::in_image(container.image_name()).is_some()))
}

/// A workload or ConfigMap that named a Service of `gone`, and now names one of `heir` instead.
fn moved_client<'a>(previous: &Step, step: &'a Step, gone: &Object, heir: &Object) -> Option<&'a ObjectKey> {
    let old_hosts = services_of(previous, gone);
    let new_hosts = services_of(step, heir);
    let mut clients =
        step.attempted().iter().filter(|(key, own)| key.kind == "ConfigMap" || own.object.pod().is_some());
    let (client, _) = clients.find(|(key, new)| {
        let names = |object: &Object, hosts: &[&str]| hosts.iter().any(|host| names_host(object, host));
        previous
            .attempted()
            .get(key)
            .is_some_and(|old| names(&old.object, &old_hosts) && !names(&old.object, &new_hosts))
            && names(&new.object, &new_hosts)
            && !names(&new.object, &old_hosts)
    })?;
    Some(client)
}

/// The names of the Services that select a workload's pods after the step.
fn services_of<'r>(step: &Step<'r>, workload: &Object) -> Vec<&'r str> {
    let selects = |service: &&Object| {
        service.kind() == "Service"
            && service.namespace() == workload.namespace()
            && workload.pod().is_some_and(|pod| service.as_service().picks(pod))
    };
    step.after.values().copied().filter(selects).map(Object::name).collect()
}

/// Whether some text below `value`, outside any `metadata`, has `host` as a name or as a part of a longer address.
fn names_host(value: &Value, host: &str) -> bool {
    match value {
        Value::String(text) => {
            text.split(|letter: char| !letter.is_alphanumeric() && letter != '-').any(|word| word == host)
        }
        Value::Array(list) => list.iter().any(|item| names_host(item, host)),
        Value::Object(map) => map.iter().any(|(key, item)| key != "metadata" && names_host(item, host)),
        _ => false,
    }
}

fn finding(
    history: &History,
    step: &Step,
    gone: &Object,
    heir: &Object,
    client: Option<&ObjectKey>,
    left: &[&ObjectKey],
) -> Finding {
    let old = gone.key();
    let new = heir.key();
    let moved = client.map(|client| format!(", and points {client} at the new one")).unwrap_or_default();
    let headline = "A data store is swapped for one that starts empty";
    let finding = Finding::new(CheckId::DataLoss, Severity::Warning, step, left[0], headline)
        .evidence(format!(
            "Step {} replaces {old} with {new}{moved}. The data stays behind on {}.",
            step.name,
            list(left)
        ))
        .cause(format!("Nothing is seen to copy the data of {old} to {new}."))
        .for_author("Keep the old store as an option, and give the steps to dump and restore it in the upgrade notes.")
        .for_deployer("Dump the data before the upgrade, and restore it afterwards. Keep the old claim until then.")
        .template(template_of(history, step, heir));
    left.iter().fold(finding, |finding, claim| finding.because(claim, Topic::Leftover))
}
