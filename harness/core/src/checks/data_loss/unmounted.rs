//! Workloads that come back without the data that they had, while their claims stay.

use std::collections::BTreeSet;

use super::{
    blocked::{is_blocked, would_go},
    mounts::{Mount, MountSource, mounts, successor},
};
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{deliveries, list, source, template_of},
    },
    history::{History, Step},
    object::{
        Object, ObjectKey,
        views::{ClaimView, ReferenceView},
    },
    recording::{Declared, Role, StepKind},
};

const KEEP_CLAIM: &str = "Keep the old claim: it may hold the only copy of the data.";

/// One mount whose data the workload no longer finds.
struct LostMount<'a> {
    claims: Vec<&'a ObjectKey>,
    path: &'a str,
    /// What is there now, as a clause.
    now: String,
    /// Why the data may get there all the same, as a sentence.
    doubt: Option<String>,
}

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    let mut reported = BTreeSet::new();
    for (step, release) in deliveries(history).filter(|(step, _)| step.succeeded() || is_blocked(step)) {
        // Templates are compared, since a failed attempt or the user may have removed the old workload already.
        let Some(previous) = history.previous_delivery(step) else { continue };
        let old = workloads(previous, release);
        let new = workloads(step, release);
        for workload in &old {
            let Some(successor) = successor(workload, &old, &new, &previous.after) else { continue };
            let before = mounts(workload);
            let mut losses: Vec<LostMount> = Vec::new();
            for loss in before.iter().filter_map(|mount| loss(previous, step, mount, successor)) {
                if losses.iter().all(|known| known.claims != loss.claims) {
                    losses.push(loss);
                }
            }
            losses.sort_by_key(|loss| loss.doubt.is_some());
            let Some(first) = losses.first() else { continue };
            // Going back over a change that was reported has the same cause.
            let pair = BTreeSet::from([workload.key(), successor.key()]);
            if reported.insert((pair, first.path.to_string())) || step.kind != StepKind::Rollback {
                judgement.findings.push(finding(history, step, workload, successor, &losses));
            }
        }
    }
}

/// The lasting workloads that `release` asks for once the step has got through.
pub(super) fn workloads<'r>(step: &Step<'r>, release: &str) -> Vec<&'r Object> {
    let own = if is_blocked(step) { Some(step.attempted()) } else { step.declared(release) };
    let declared = own.into_iter().flat_map(|objects| objects.values());
    let lasting = declared.filter(|own| own.role == Role::Resource && own.object.kind() != "Job");
    lasting.map(|own| &own.object).filter(|object| object.pod().is_some()).collect()
}

/// What all releases ask for once the step has got through.
fn wanted<'a, 'r>(step: &'a Step<'r>) -> impl Iterator<Item = (&'a ObjectKey, &'r Declared)> {
    let is_replaced = move |release: &str| is_blocked(step) && step.unit.as_deref() == Some(release);
    let unaffected = step.all_declared().filter(move |(release, ..)| !is_replaced(release));
    let attempted = step.attempted().iter().filter(move |_| is_blocked(step));
    unaffected.map(|(_, key, declared)| (key, declared)).chain(attempted.map(|(key, declared)| (key, *declared)))
}

/// What `successor` has in the place of the mount `old`, if that is not the data that was there.
fn loss<'a>(previous: &Step, step: &'a Step, old: &Mount<'a>, successor: &Object) -> Option<LostMount<'a>> {
    // A claim that the step deleted, or was to delete, has a finding of its own.
    let stays = |key: &ObjectKey| {
        let both = step.before.get(key).zip(step.after.get(key));
        both.is_some_and(|(old, now)| old.uid() == now.uid() && !now.is_terminating())
            && !(is_blocked(step)
                && step.all_declared().any(|(release, own, declared)| {
                    own == key && step.unit.as_deref() == Some(release) && would_go(step, declared)
                }))
    };
    let claims: Vec<&ObjectKey> = step.before.keys().filter(|key| old.uses(key) && stays(key)).collect();
    if claims.is_empty() || old.read_only {
        return None;
    }
    let has_data =
        |mount: &Mount| (old.path.is_empty() || !mount.path.is_empty()) && claims.iter().any(|claim| mount.uses(claim));
    let users = |step: &Step| -> BTreeSet<ObjectKey> {
        let using = wanted(step).filter(|(_, own)| mounts(&own.object).iter().any(has_data));
        using.map(|(key, _)| key.clone()).collect()
    };
    let now = mounts(successor);
    let had = users(previous);
    let in_place: Vec<&Mount> = now.iter().filter(|mount| mount.path == old.path).collect();
    let loss = |now: String, doubt| Some(LostMount { claims: claims.clone(), path: old.path, now, doubt });
    if let Some(same) = in_place.iter().find(|mount| has_data(mount)) {
        let moved = in_place.iter().all(|mount| mount.sub_path != old.sub_path);
        let doubt = "The files are still on the volume, and are found only if something moves them.";
        let now = format!("now mounts {} of the volume there, instead of {}", folder(same), folder(old));
        return loss(now, Some(doubt.into())).filter(|_| moved);
    }
    let (jobs, others): (Vec<_>, Vec<_>) = users(step).into_iter().partition(|key| key.kind == "Job");
    let in_place = in_place.first();
    let replacement = in_place.and_then(|mount| mount.first_claim());
    let copier = if others.contains(&successor.key()) {
        replacement.as_ref()?;
        Some(successor.key())
    } else if others.iter().any(|key| key.kind != "CronJob" && (in_place.is_none() || !had.contains(key))) {
        // Another workload has taken the data over, or goes on with data that this one only shared.
        return None;
    } else {
        jobs.into_iter().find(|job| replacement.is_some() && !had.contains(job))
    };
    let copied = copier.map(|key| format!("{key} mounts the old claim too, so the data arrives only if it copies it."));
    let Some(mount) = in_place else {
        let known = mounts(old.workload);
        let mounted = now.iter().filter(|mount| !mount.path.is_empty());
        let elsewhere = mounted.filter_map(Mount::first_claim).find(|key| !known.iter().any(|own| own.uses(key)));
        return loss(elsewhere.map_or("has no volume there".into(), |key| format!("has {key} at another path")), None);
    };
    let claim = match (&mount.source, &replacement) {
        (MountSource::ClaimTemplate(template), _) => *template,
        (_, Some(claim)) => match wanted(step).find(|(key, _)| *key == claim) {
            Some((_, declared)) => declared.object.as_claim(),
            // A reference that now leads nowhere is for `broken-reference`.
            None if mount.volume == old.volume && !step.after.contains_key(claim) => return None,
            None => ClaimView(&serde_json::Value::Null),
        },
        (MountSource::Other(volume), None) => {
            let kind = volume.0.as_object().and_then(|fields| fields.keys().find(|key| *key != "name"));
            let kind = kind.map_or("emptyDir", String::as_str);
            let empty = ["emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI"].contains(&kind);
            let doubt = (!empty).then(|| "It finds its data only if that storage holds a copy.".into());
            return loss(format!("has a volume of type {kind} there"), doubt);
        }
        (MountSource::Claim(_), None) => return None,
    };
    let origins: Vec<ReferenceView> = claim.data_source().into_iter().chain(claim.data_source_ref()).collect();
    if origins.iter().any(|origin| origin.kind() == Some(claims[0].kind.as_str()) && origin.name() == claims[0].name) {
        return None;
    }
    let filled = !origins.is_empty() || claim.volume_selector().is_object() || !claim.volume_name().is_empty();
    let doubt = filled.then(|| "That claim names a volume or a source of its own, which may hold a copy.".into());
    loss(format!("has {} there", replacement?), copied.or(doubt))
}

/// The part of its volume that a mount shows, in words.
fn folder(mount: &Mount) -> String {
    if mount.sub_path.is_empty() { "the root".into() } else { format!("the subPath {}", mount.sub_path) }
}

fn finding(history: &History, step: &Step, old: &Object, new: &Object, losses: &[LostMount]) -> Finding {
    let first = &losses[0];
    let key = old.key();
    let claims: Vec<&ObjectKey> = losses.iter().flat_map(|loss| loss.claims.iter().copied()).collect();
    let subject = if new.key() == key { "it".into() } else { format!("{}, which takes its place,", new.key()) };
    let effect = first.doubt.as_deref().unwrap_or("The data stays behind unused.");
    let more = match list(losses[1..].iter().flat_map(|loss| &loss.claims)) {
        claims if claims.is_empty() => claims,
        claims => format!(" The same goes for {claims}."),
    };
    let place = if first.path.is_empty() { String::new() } else { format!(" at {}", first.path) };
    let when = match step.succeeded() {
        true => format!("After step {}, which delivered {}", step.name, source(step)),
        false => format!("Once the failed step {} gets through with {}", step.name, source(step)),
    };
    let evidence = format!(
        "{key} had its data{place} on {}. {when}, {subject} {}. {effect}{more}",
        list(&first.claims),
        first.now
    );
    let (cause, naming) = match old.as_workload().claim_templates().next() {
        None => (
            format!("The volume that {key} had{place} is no longer mounted in the same way."),
            "Go on mounting it in the same way",
        ),
        _ => (
            format!("The `volumeClaimTemplates` of {key} no longer lead to the same files{place}."),
            "Keep the names of the StatefulSet and its `volumeClaimTemplates`",
        ),
    };
    let headline = match first.doubt {
        None if !step.succeeded() => "A workload starts without its data once the failed upgrade gets through",
        None => "A workload starts without its data",
        Some(_) => "A workload may start without its data",
    };
    // A rollback is meant to take away the storage that the upgrade brought.
    let sure = first.doubt.is_none() && step.succeeded() && step.kind != StepKind::Rollback;
    let severity = if sure { Severity::Error } else { Severity::Warning };
    let finding = Finding::new(CheckId::DataLoss, severity, step, claims[0], headline)
        .evidence(evidence)
        .cause(cause)
        .for_author(format!("{KEEP_CLAIM} {naming}, or copy the data over before the workload starts."))
        .for_deployer(format!(
            "{KEEP_CLAIM} Point the workload at it, if a value such as `existingClaim` allows that, or copy the \
             data over first."
        ))
        .faults(losses.iter().flat_map(|loss| loss.claims.iter().map(|claim| (*claim, &loss.now))))
        .template(template_of(history, step, new));
    claims.iter().fold(finding, |finding, claim| finding.because(claim, Topic::Leftover))
}
