//! Fields of custom resources that a changed CRD drops.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{code_list, declared_by, deliveries, list, resources, source, template_of},
    },
    history::{History, Step},
    object::{FieldPath, Object, ObjectKey, diff, views::SchemaView},
    recording::probe::{DryRun, Operation, Resources},
};

/// A CRD and its objects at one moment.
#[derive(Clone, Copy)]
struct CrdState<'r> {
    crd: &'r Object,
    probed: &'r Resources,
}

impl<'r> CrdState<'r> {
    /// The dry run of an update of the object `key`, and that object as it was read in the same version.
    fn update(self, key: &ObjectKey) -> Option<(&'r DryRun, &'r Object)> {
        let write =
            self.probed.writes.iter().find(|write| write.object == *key && write.operation == Operation::Update)?;
        let read = self.probed.reads.iter().find(|read| read.version == write.version)?;
        Some((write, read.objects.iter().find(|object| object.key() == *key)?))
    }
}

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history) {
        let Some(earlier) = history.ran().rfind(|earlier| earlier.index < step.index) else { continue };
        for (key, crd) in step.after.iter().filter(|(key, _)| key.is_crd()) {
            // Probes that are missing here are `breaking-crd`'s to report.
            let old = step.before.get(key).filter(|old| old.as_any().spec() != crd.as_any().spec());
            let Some(old) = old else { continue };
            let Some(probed_before) = resources(earlier, key) else { continue };
            let Some(probed) = resources(step, key) else { continue };
            let before = CrdState { crd: old, probed: probed_before };
            let now = CrdState { crd, probed };
            let mut lost = BTreeMap::new();
            for write in probed.writes.iter().filter(|write| write.operation == Operation::Update) {
                // The release is free to drop fields from its own objects.
                if declared_by(history, step, &write.object).is_none_or(|(own, _)| own != release) {
                    lost.extend(lost_fields(before, now, &write.object).map(|fields| (&write.object, fields)));
                }
            }
            if !lost.is_empty() {
                judgement.findings.push(finding(history, step, crd, &lost));
            }
        }
    }
}

/// The fields of the object `key` that the new schema has pruned, or prunes at the next write. `None` if there are
/// none.
fn lost_fields(before: CrdState, now: CrdState, key: &ObjectKey) -> Option<BTreeSet<FieldPath>> {
    let (old_write, old) = before.update(key)?;
    let (write, new) = now.update(key)?;
    // Across versions, the stand-in for a webhook drops fields that the real one would have moved.
    let simulated = now.crd.as_crd().converts_by_webhook();
    let rewritten = old.resource_version() != new.resource_version();
    if old.uid() != new.uid() || (simulated && (rewritten || old_write.version != write.version)) {
        return None;
    }
    let gone = diff(old, new).into_iter().filter(|change| change.new.is_none()).map(|change| change.path);
    let gone = gone.filter(|path| now.crd.as_crd().schema_at(&write.version, path).is_none());
    let going = write.dropped.iter().filter(|path| !simulated && !old_write.dropped.contains(path)).cloned();
    let is_data = |path: &FieldPath| {
        !path.is_under(&["metadata"]) && !path.is_under(&["status"]) && !is_default(before.crd, old_write, old, path)
    };
    Some(gone.chain(going).filter(is_data).collect::<BTreeSet<_>>()).filter(|fields| !fields.is_empty())
}

/// Whether the field, or something that holds it, is just what the old schema filled in.
fn is_default(crd: &Object, write: &DryRun, object: &Object, path: &FieldPath) -> bool {
    let mut prefixes = (1..=path.0.len()).map(|length| FieldPath(path.0[..length].to_vec()));
    prefixes.any(|prefix| {
        prefix.get(object) == crd.as_crd().schema_at(&write.version, &prefix).and_then(SchemaView::default)
    })
}

fn finding(history: &History, step: &Step, crd: &Object, lost: &BTreeMap<&ObjectKey, BTreeSet<FieldPath>>) -> Finding {
    let fields: BTreeSet<&FieldPath> = lost.values().flatten().collect();
    let fields = code_list(fields);
    Finding::new(
        CheckId::DataLoss,
        Severity::Error,
        step,
        &crd.key(),
        "A changed CRD drops fields from existing objects",
    )
    .evidence(format!(
        "With the schema that {} gives {} in step {}, the API server now prunes fields from {}. The next write to an \
             object makes the loss permanent.",
        source(step),
        crd.key(),
        step.name,
        list(lost.keys()),
    ))
    .cause(format!("The new schema has no place for {fields}."))
    .for_author("Keep the field in the schema, marked as deprecated, until existing objects have been migrated.")
    .for_deployer(
        "Export the objects before the upgrade, and move what these fields hold to wherever the new version reads it.",
    )
    .template(template_of(history, step, crd))
    .faults(lost.iter().flat_map(|(object, fields)| fields.iter().map(|field| (*object, field))))
    .about(Topic::Schema)
}
