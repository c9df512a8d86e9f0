//! What follows from a trial's start on the copy of a cluster: which faults that had already, and what the copy lacks.

use std::collections::BTreeSet;

use super::comparison::{Wording, is_new};
use crate::{
    checks::{Finding, Judgement, Severity},
    history::{History, Provenance, Step, edits},
    object::ObjectKey,
    recording::{CopyOrigin, Declared, Verb},
};

const ADMISSION: &str = "admissionregistration.k8s.io";
/// The kinds that decide whether any write is taken.
const FOR_EVERY_WRITE: [(&str, &str); 8] = [
    ("", "Namespace"),
    ("", "ResourceQuota"),
    (ADMISSION, "MutatingAdmissionPolicy"),
    (ADMISSION, "MutatingWebhookConfiguration"),
    (ADMISSION, "ValidatingAdmissionPolicy"),
    (ADMISSION, "ValidatingAdmissionPolicyBinding"),
    (ADMISSION, "ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];
/// The kinds that decide whether a new pod runs.
const FOR_A_POD: [(&str, &str); 6] =
    [("", "ConfigMap"), ("", "LimitRange"), ("", "Node"), ("", "Pod"), ("", "Secret"), ("", "ServiceAccount")];
/// The kinds that decide whether a claim gets its volume.
const FOR_A_CLAIM: [(&str, &str); 2] = [("", "PersistentVolume"), ("storage.k8s.io", "StorageClass")];

/// Turns the faults that the copied cluster has already into notes, and drops those that are none of the release's. A
/// fault that makes a later step fail stays what it is.
pub(super) fn excuse_old_faults(history: &History, findings: &mut Vec<Finding>) {
    let step_of = |finding: &Finding| &history.steps[finding.step_index];
    let is_before = |finding: &Finding| step_of(finding).copied && !step_of(finding).delivers_base();
    let old = Vec::from_iter(findings.extract_if(.., |finding| is_before(finding)));
    findings.retain(|finding| !step_of(finding).succeeded() || is_new(finding, &old, Wording::Comparable));
    let is_releases =
        |finding: &Finding| step_of(finding).declares(&finding.object) && finding.severity != Severity::Note;
    let is_told_later = |finding: &Finding| !is_new(finding, findings.iter(), Wording::Comparable);
    let notes = old.into_iter().filter(|finding| is_releases(finding) && !is_told_later(finding));
    let notes = Vec::from_iter(notes.map(|finding| finding.into_note("The cluster has this fault already.")));
    findings.splice(..0, notes);
}

/// Whether the finding is on a part of the base that the cluster has not received, and that the change to its unit now
/// brings along. An Application without automatic sync can be behind its repository for months.
pub(super) fn is_released_by_change(history: &History, finding: &Finding) -> bool {
    let step = &history.steps[finding.step_index];
    let key = &finding.object;
    let is_changed = |declared: &&Declared| step.unit_named(step.unit_of(declared)).is_some_and(|unit| unit.changed);
    let was_behind = |base: &Step| match (base.before.get(key), base.after.get(key)) {
        (Some(old), Some(new)) => edits(old, new).iter().any(|edit| !edit.path.is_under(&["metadata"])),
        (old, new) => old.is_none() && new.is_some(),
    };
    !step.copied
        && step.attempted().get(key).is_some_and(is_changed)
        && history.ran().any(|base| base.copied && base.delivers_base() && was_behind(base))
}

/// Names what the copy lacks. Where that could have changed how a step ends, the trial is inconclusive.
pub(super) fn note_gaps(history: &History, judgement: &mut Judgement) {
    let Some(copy) = &history.header.copy else { return };
    judgement.not_checked.extend(copy.refused_kinds().map(|kinds| format!("kinds that could not be listed: {kinds}")));
    let mut needed = BTreeSet::new();
    let mut gaps = BTreeSet::new();
    for step in history.ran().filter(|step| step.kind.is_engine_step() && !step.copied) {
        let writes =
            |kind: &str| step.changes.iter().any(|change| change.key.is("", kind) && change.verb == Verb::Added);
        let for_pods = FOR_A_POD.iter().filter(|_| writes("Pod"));
        let for_claims = FOR_A_CLAIM.iter().filter(|_| writes("PersistentVolumeClaim"));
        let general = FOR_EVERY_WRITE.iter().chain(for_pods).chain(for_claims);
        needed.extend(general.filter_map(|(group, kind)| refused(copy, group, kind, None)));
        let delivered = step.attempted().keys();
        needed.extend(delivered.filter_map(|key| refused(copy, &key.group, &key.kind, key.namespace.as_deref())));
        if writes("Pod") && !copy.knows_room {
            judgement.not_checked.push("the room that other namespaces' pods take: those could not be listed".into());
        }
        gaps.extend(step.attempted().keys().filter_map(|key| uncovered(history, step, copy, key)));
        gaps.extend(partly_copied_crds(history, step, copy));
    }
    if !needed.is_empty() {
        let kinds = Vec::from_iter(needed).join(", ");
        gaps.insert(format!("the outcome depends on kinds that the login may not list, so let it list them: {kinds}"));
    }
    judgement.unknown.extend(gaps);
}

/// The kind's name, if the server refused to list it.
fn refused<'a>(copy: &'a CopyOrigin, group: &str, kind: &str, namespace: Option<&str>) -> Option<&'a str> {
    copy.lack_of(group, kind, namespace).filter(|lack| lack.refusal.is_some()).map(|lack| lack.kind.as_str())
}

/// Why the copy cannot tell what an object that a step delivers would meet.
fn uncovered(history: &History, step: &Step, copy: &CopyOrigin, key: &ObjectKey) -> Option<String> {
    let namespace = key.namespace.as_ref().filter(|own| !copy.namespaces.contains(*own) && !copy.covers(key))?;
    let existed = history.baseline.contains_key(&ObjectKey::new("", "Namespace", None, namespace));
    (existed && step.after.contains_key(key)).then(|| {
        format!("namespace {namespace} gets objects, and was not copied; take a snapshot whose `-n` names it too")
    })
}

/// A sentence for each CRD that a step changes or deletes, and whose objects the copy has only from some namespaces.
fn partly_copied_crds<'a>(history: &'a History, step: &'a Step, copy: &'a CopyOrigin) -> impl Iterator<Item = String> {
    step.before.iter().filter(|(key, _)| key.is_crd()).filter_map(move |(key, old)| {
        let crd = old.as_crd();
        let is_copied =
            history.baseline.contains_key(key) && !matches!(history.provenance(old), Provenance::Kubernetes);
        let is_changed = step.after.get(key).is_none_or(|new| new.as_any().spec() != old.as_any().spec());
        (is_copied && is_changed && !copy.has_whole(crd.group(), crd.kind()))
            .then(|| format!("{key} changes, and its objects were not copied from every namespace"))
    })
}
