//! What worked on a CRD's objects before a step and no longer does.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    checks::{
        Judgement,
        shared::{declared_by, list, quote, resources},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::probe::{DryRun, Operation, Resources},
};

/// The objects that a changed CRD harms, and how, in a finding's words.
#[derive(Default)]
pub(super) struct Harm<'r> {
    pub objects: BTreeSet<&'r ObjectKey>,
    pub sentences: Vec<String>,
    /// The API server's words.
    pub refusals: Vec<String>,
}

/// Compares the probes of the objects of `crd` before and after the step. Missing evidence goes into `judgement`.
pub(super) fn assess<'r>(history: &History<'r>, step: &Step<'r>, crd: &Object, judgement: &mut Judgement) -> Harm<'r> {
    let key = crd.key();
    let mut harm = Harm::default();
    let of_crd = |own: &&ObjectKey| crd.as_crd().defines(own);
    if !step.before.keys().filter(of_crd).any(|own| step.after.contains_key(own)) {
        return harm;
    }
    let earlier =
        history.ran().rfind(|earlier| earlier.index < step.index).and_then(|earlier| resources(earlier, &key));
    let (Some(before), Some(now)) = (earlier, resources(step, &key)) else {
        judgement
            .unknown
            .push(format!("the objects of {key} were not probed around step {}, which changed it", step.name));
        return harm;
    };
    unreadable(before, now, &mut harm);
    let stranded: BTreeMap<&ObjectKey, &str> = (before.writes.iter())
        .filter(|write| !crd.as_crd().served_versions().any(|version| version == write.version))
        .filter(|write| step.after.contains_key(&write.object))
        // A release moves its own objects to a version that it serves.
        .filter(|write| {
            declared_by(history, step, &write.object).is_none_or(|(own, _)| Some(own) != step.unit.as_deref())
        })
        .map(|write| (&write.object, write.version.as_str()))
        .collect();
    if let Some(version) = stranded.values().next() {
        let objects = list(stranded.keys());
        harm.sentences.push(format!("{objects} can no longer be read or applied as written, in {version}."));
        harm.objects.extend(stranded.keys());
    }
    let mut refused = Vec::new();
    for write in now.writes.iter().filter(|write| write.refusal.as_deref().is_some_and(is_schemas_doing)) {
        let same = |old: &&DryRun| old.object == write.object && old.operation == write.operation;
        match before.writes.iter().find(same).filter(|old| old.refusal.is_none()) {
            Some(old) if old.version != write.version && crd.as_crd().converts_by_webhook() => {
                judgement
                    .not_checked
                    .push(format!("{} in {}: it needs a real conversion", write.object, write.version));
            }
            Some(_) => refused.push(write),
            None => {}
        }
    }
    harm.objects.extend(refused.iter().map(|write| &write.object));
    if let Some((sentence, refusal)) = describe(&refused) {
        harm.sentences.push(sentence);
        harm.refusals.push(refusal);
    }
    harm
}

/// Whether the schema is behind a refusal. A webhook that cannot be reached is another check's, and one that says no is
/// doing its job.
fn is_schemas_doing(refusal: &str) -> bool {
    !["failed calling webhook", "conversion webhook", "admission webhook"].iter().any(|words| refusal.contains(words))
}

/// Adds to `harm` if the objects could be listed before and no longer can.
fn unreadable<'r>(before: &'r Resources, now: &Resources, harm: &mut Harm<'r>) {
    let worked = before.reads.iter().all(|read| read.refusal.is_none());
    let mut refusals = now.reads.iter().filter_map(|read| Some((&read.version, read.refusal.as_deref()?)));
    if let Some((version, refusal)) = refusals.find(|(_, refusal)| worked && is_schemas_doing(refusal)) {
        harm.sentences.push(format!("Its objects can no longer be listed in {version}."));
        harm.refusals.push(quote(refusal, 400));
        harm.objects.extend(before.writes.iter().map(|write| &write.object));
    }
}

/// The worst of the refused writes as a sentence, and the API server's words for it.
fn describe(refused: &[&DryRun]) -> Option<(String, String)> {
    let worst = refused.iter().min_by_key(|write| write.operation)?;
    let failing = |operation| refused.iter().any(|write| write.object == worst.object && write.operation == operation);
    let undeletable = failing(Operation::Delete) || failing(Operation::RemoveFinalizers);
    let state = match (failing(Operation::Update), undeletable) {
        (true, true) => "can be neither updated nor deleted",
        (true, false) => "can no longer be updated",
        (false, true) => "can no longer be deleted",
        (false, false) => "would now be refused if created again or restored, as would an edit to the invalid part",
    };
    let finalizer = if failing(Operation::RemoveFinalizers) { ", and a finalizer cannot be removed" } else { "" };
    let alike = refused.iter().filter(|write| write.operation == worst.operation).map(|write| &write.object);
    Some((format!("{} {state}{finalizer}.", list(alike)), quote(worst.refusal.as_deref()?, 400)))
}
