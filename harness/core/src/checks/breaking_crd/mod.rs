//! The check `breaking-crd`: changes to a CRD that its objects may not survive.

mod definition;
mod harm;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use self::{
    definition::{breaks, removed_unstored},
    harm::Harm,
};
use crate::{
    checks::{
        Check, CheckId, Finding, Judgement, Severity, Topic,
        shared::{deliveries, resources, source, template_of},
    },
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::StepKind,
};

pub(super) const CHECK: Check = Check {
    summary: "An incompatible change to a CRD, and the objects that it harms",
    explanation: include_str!("explanation.md"),
    run,
};

/// How many incompatible changes a finding describes.
const MOST_LISTED: usize = 6;

const MIGRATE: &str =
    "Back up the objects of this kind, and migrate them to fit the new definition before it is applied.";
const UNSTORE: &str = "If the CRD's `status.storedVersions` lists a version that goes, write every object again, and \
    then take that version off the list.";

fn run(history: &History, judgement: &mut Judgement) {
    let mut reported = BTreeSet::new();
    for (step, _) in deliveries(history) {
        for (key, old) in step.before.iter().filter(|(key, _)| key.is_crd()) {
            let Some(live) = step.after.get(key) else { continue };
            let applied = live.as_any().spec() != old.as_any().spec();
            let rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
            let shipped = rendered.filter(|_| !step.unchanged).find(|declared| declared.object.key() == *key);
            let (new, harm) = match shipped {
                _ if applied => (*live, harm::assess(history, step, live, judgement)),
                // What the server refused or the engine passed over will break things when someone applies it.
                Some(shipped) if step.kind != StepKind::Rollback => (&shipped.object, Harm::default()),
                _ => continue,
            };
            let unknown = versions_of_unknown_past(history, step, old, new);
            let removals = unknown.iter().map(|version| {
                format!(
                    "{version} is removed, which the API server refuses wherever `status.storedVersions` still lists it"
                )
            });
            let mut narrowings = Vec::from_iter(removals.map(Into::into).chain(breaks(old.as_crd(), new.as_crd())));
            narrowings.sort_by_key(|narrowing| narrowing.is_remote);
            let is_remote = narrowings.iter().all(|narrowing| narrowing.is_remote);
            let changes = Vec::from_iter(narrowings.into_iter().map(|narrowing| narrowing.clause));
            // A rollback takes away what the upgrade added, which matters only if an object has come to need it.
            let risky = !changes.is_empty() && step.kind != StepKind::Rollback;
            let is_harmless = is_remote || (knows_all_objects(history, step, old, applied) && unknown.is_empty());
            let severity = match (harm.objects.is_empty(), risky) {
                (false, _) => Severity::Error,
                (true, true) if is_harmless => Severity::Note,
                (true, true) => Severity::Warning,
                (true, false) => continue,
            };
            if !reported.insert((key, severity, changes.clone())) {
                continue;
            }
            let (headline, effect) = match (severity, applied) {
                (Severity::Error, _) => ("A changed CRD breaks objects that exist already", harm.sentences.join(" ")),
                (Severity::Note, _) => ("A CRD changes in a way that can hardly harm existing objects", String::new()),
                (_, true) => (
                    "A changed CRD may break objects that exist already",
                    "No object in this trial was refused for it, but others may be.".into(),
                ),
                (_, false) => (
                    "A changed CRD may break existing objects once it is applied",
                    "The cluster still has the old definition.".into(),
                ),
            };
            let mut finding = Finding::new(CheckId::BreakingCrd, severity, step, key, headline)
                .evidence(format!("{} changes {key} in step {}. {effect}", source(step), step.name))
                .evidence(describe(key, &changes))
                .cause("The definition that the step brings accepts less than the old one did.")
                .output_if_any((!harm.refusals.is_empty()).then(|| harm.refusals.join("; ")))
                .for_author(
                    "Keep a published version compatible: make new fields optional or give them a default, \
                     and put other changes in a new version.",
                )
                .for_deployer(if unknown.is_empty() { MIGRATE.into() } else { format!("{MIGRATE} {UNSTORE}") })
                .faults(changes.iter().map(|change| (key, change)))
                .faults(harm.objects.iter().map(|object| (*object, "is harmed")))
                .template(shipped.map(|declared| declared.template.as_str()).or(template_of(history, step, live)))
                .about(Topic::Schema);
            // If the new webhook is dead, that is the cause.
            if severity == Severity::Warning
                && live.as_crd().converts_by_webhook()
                && !old.as_crd().converts_by_webhook()
            {
                finding = finding.about(Topic::Backend);
            }
            if !applied && !step.succeeded() {
                finding = finding.about(Topic::Refused);
            }
            for object in harm.objects {
                finding = finding.about(Topic::Stuck).because(object, Topic::Stuck).because(object, Topic::Refused);
            }
            judgement.findings.push(finding);
        }
    }
}

/// Whether the trial runs on a copy with every object of the CRD, and has tried each under a definition that is `applied`.
fn knows_all_objects(history: &History, step: &Step, crd: &Object, applied: bool) -> bool {
    let view = crd.as_crd();
    let probed = resources(step, &crd.key()).filter(|_| applied);
    let is_tried =
        |key: &ObjectKey| probed.is_some_and(|probed| probed.writes.iter().any(|write| write.object == *key));
    history.header.copy.as_ref().is_some_and(|copy| copy.has_whole(view.group(), view.kind()))
        && step.before.keys().filter(|key| view.defines(key)).all(is_tried)
}

/// The removed versions that a cluster older than the trial may have stored objects in. Of one that the trial itself
/// stored and migrated, and of a copied cluster, the past is known.
fn versions_of_unknown_past<'a>(history: &History, step: &Step, old: &'a Object, new: &Object) -> Vec<&'a str> {
    let key = old.key();
    let earlier = || history.steps[..step.index].iter().filter_map(|earlier| earlier.after.get(&key));
    let mut versions = removed_unstored(old.as_crd(), new.as_crd());
    versions.retain(|version| {
        step.kind != StepKind::Rollback
            && history.header.copy.is_none()
            && !earlier().any(|crd| crd.as_crd().stored_versions().contains(version))
    });
    versions
}

/// The incompatible changes as a sentence.
fn describe(key: &ObjectKey, changes: &[String]) -> String {
    let listed = match changes.len() {
        0 => return format!("The new definition of {key} does not accept what the old one did."),
        1..=MOST_LISTED => changes.join("; "),
        count => format!("{}; and {} more", changes[..MOST_LISTED].join("; "), count - MOST_LISTED),
    };
    format!("The new definition is incompatible: {listed}.")
}
