//! The changes that were made by hand on a copied cluster, and what the next upgrade does with them.

use serde::Serialize;
use serde_json::Value;

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{code_list, list, show},
    },
    history::{History, Step, edits},
    object::{FieldPath, Object, ObjectKey, Segment, text},
    recording::{Declared, Role, StepKind},
};

/// The starts of the field managers of the engines, of Kubernetes and of driftsim.
const AUTOMATIC: [&str; 10] = [
    "argocd-",
    "before-first-apply",
    "cloud-controller-manager",
    "driftsim",
    "helm",
    "k3s",
    "kube-",
    "kubelet",
    "kustomize-controller",
    "terraform-provider-helm",
];

/// One difference between what was delivered and what runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ManualChange {
    pub object: ObjectKey,
    /// The edited field; none if the object was deleted.
    pub field: Option<FieldPath>,
    /// The value that was delivered.
    pub delivered: Option<Value>,
    /// The value that the cluster has.
    pub live: Option<Value>,
    /// The field manager that wrote the value. Kubernetes notes none for a removal.
    pub manager: Option<String>,
    /// When that manager last wrote to the object, where Kubernetes has noted that.
    pub time: Option<String>,
    pub fate: Fate,
}

/// What the next upgrade does with a manual change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    Undone,
    /// The upgrade is refused, because the field has another owner.
    Conflicts,
    /// The upgrade fails for another reason before it shows, or is not run.
    Unknown,
}

/// Every manual change to an object that the copied cluster's units have delivered.
pub fn manual_changes(history: &History) -> Vec<ManualChange> {
    let mut changes = Vec::new();
    for copied in history.ran().filter(|step| step.copied) {
        let upgrade = upgrade_after(history, copied);
        let is_covered = |key: &ObjectKey| history.header.copy.as_ref().is_some_and(|copy| copy.covers(key));
        let delivered = copied.attempted().iter().filter(|(key, _)| copied.declares(key) && is_covered(key));
        for (key, declared) in delivered.filter(|(_, declared)| declared.role == Role::Resource) {
            // The engine of a trial syncs a repository's base, which the real one does only for a unit that changes.
            let is_synced = |step: &&Step| step.unit_named(copied.unit_of(declared)).is_none_or(|unit| unit.changed);
            match copied.before.get(key) {
                _ if copied.delivers_base() && !upgrade.as_ref().is_some_and(is_synced) => {}
                Some(live) => changes.extend(edited_fields(declared, live, upgrade)),
                None => changes.extend(deletion(key, declared, upgrade)),
            }
        }
        // What the cluster lacks of a base may never have been delivered.
        changes.retain(|change| change.manager.is_some() || !copied.delivers_base());
    }
    changes
}

fn upgrade_after<'a, 'r>(history: &'a History<'r>, copied: &Step) -> Option<&'a Step<'r>> {
    history.ran().find(|step| step.index > copied.index && step.unit == copied.unit && step.kind == StepKind::Upgrade)
}

fn deletion(key: &ObjectKey, declared: &Declared, upgrade: Option<&Step>) -> Option<ManualChange> {
    let fate = match upgrade {
        Some(step) if step.after.contains_key(key) => Fate::Undone,
        Some(step) if step.succeeded() => Fate::Kept,
        _ => Fate::Unknown,
    };
    // A Job may have removed itself, and an object with a random name has another.
    let was_there =
        key.kind != "Job" && !key.name.is_empty() && !declared.unstable.contains(&FieldPath::of(&["metadata", "name"]));
    was_there.then(|| ManualChange {
        object: key.clone(),
        field: None,
        delivered: None,
        live: None,
        manager: None,
        time: None,
        fate,
    })
}

fn edited_fields(declared: &Declared, live: &Object, upgrade: Option<&Step>) -> Vec<ManualChange> {
    let mut fields = Vec::from_iter(edits(&declared.object, live).into_iter().map(|edit| whole_list(edit.path)));
    fields.dedup();
    let change = |field: FieldPath| {
        let delivered = field.get(&declared.object).filter(|value| !value.is_null());
        let value = field.get(live);
        let fate = upgrade.map_or(Fate::Unknown, |step| fate(step, live, &field));
        let writer = writer(live, &field);
        // The server drops empty and unknown fields by itself, but then no upgrade brings them back.
        let is_removal = value.is_none()
            && upgrade
                .and_then(|step| field.get(step.after.get(&live.key())?))
                .is_some_and(|back| Some(back) == delivered);
        // Injectors fill in certificates, a restart leaves its time, and controllers note their own state among the
        // finalizers and owners.
        let is_bookkeeping = matches!(field.last_key(), Some("caBundle" | "kubectl.kubernetes.io/restartedAt"))
            || ["finalizers", "ownerReferences"].iter().any(|own| field.is_under(&["metadata", own]));
        ((writer.is_some() || is_removal) && !is_bookkeeping).then(|| ManualChange {
            object: live.key(),
            delivered: delivered.cloned(),
            live: value.cloned(),
            manager: writer.map(|entry| text(&entry["manager"]).into()),
            time: writer.and_then(|entry| entry["time"].as_str()).map(Into::into),
            field: Some(field),
            fate,
        })
    };
    fields.into_iter().filter_map(change).collect()
}

/// The path up to the first list whose items have no names, since one insertion there moves all that follows.
fn whole_list(path: FieldPath) -> FieldPath {
    FieldPath(path.0.into_iter().take_while(|segment| !matches!(segment, Segment::Index(_))).collect())
}

/// The latest entry of `managedFields` that has the field, and that is neither an engine's nor Kubernetes' own.
fn writer<'a>(live: &'a Object, field: &FieldPath) -> Option<&'a Value> {
    field.get(live)?;
    let entries = live.as_any().managed_fields().filter(|entry| entry.has(field, live));
    let by_others =
        entries.filter(|entry| !AUTOMATIC.iter().any(|start| entry.manager().to_lowercase().starts_with(start)));
    by_others.map(|entry| entry.0).max_by_key(|entry| text(&entry["time"]))
}

fn fate(upgrade: &Step, live: &Object, field: &FieldPath) -> Fate {
    let key = live.key();
    let mut refusals =
        upgrade.requests_to(&key).filter(|request| request.code == 409).filter_map(|request| request.message.as_ref());
    let names_field = |message: &String| {
        message.contains("conflict") && message.contains(&format!(".{}", field.last_key().unwrap_or_default()))
    };
    match upgrade.after.get(&key) {
        _ if !upgrade.succeeded() && refusals.any(names_field) => Fate::Conflicts,
        after if after.and_then(|after| field.get(after)) != field.get(live) => Fate::Undone,
        _ if upgrade.succeeded() || upgrade.requests_to(&key).any(|request| request.succeeded()) => Fate::Kept,
        _ => Fate::Unknown,
    }
}

/// A warning for each object on which an upgrade undoes manual changes. An object that it removes has other checks.
pub(super) fn findings(history: &History) -> Vec<Finding> {
    let mut undone = manual_changes(history);
    undone.retain(|change| change.fate == Fate::Undone);
    let finding = |changes: &[ManualChange]| {
        let key = &changes[0].object;
        let copied = history.ran().find(|step| step.copied && step.declares(key))?;
        let step = upgrade_after(history, copied)?;
        let after = step.after.get(key)?;
        let fields = Vec::from_iter(changes.iter().filter_map(|change| change.field.as_ref()));
        let describe = |change: &ManualChange| {
            let Some(field) = &change.field else { return format!("{key} comes back") };
            format!("`{field}` of {key} goes from {} to {}", show(change.live.as_ref()), show(field.get(after)))
        };
        let cause = match changes.iter().find_map(|change| Some((change.manager.as_ref()?, &change.time))) {
            Some((manager, Some(time))) => format!(
                "{manager} wrote {} at {time}, and the {} knows nothing of that.",
                code_list(&fields),
                step.source_noun()
            ),
            Some((manager, None)) => {
                format!("{manager} wrote {}, and the {} knows nothing of that.", code_list(&fields), step.source_noun())
            }
            None => format!("It was removed from the cluster, and the {} still has it.", step.source_noun()),
        };
        let mut finding =
            Finding::new(CheckId::Drift, Severity::Warning, step, key, "The upgrade undoes a manual change")
                .evidence(format!("In step {}, {}.", step.name, list(changes.iter().map(describe))))
                .cause(cause)
                .for_deployer("Put the change into your values before you upgrade, if it is still wanted.")
                .template(step.attempted().get(key).map(|declared| declared.template.as_str()));
        finding.field = fields.first().copied().cloned();
        Some(fields.into_iter().fold(finding, |finding, field| finding.about(Topic::Field(field.clone()))))
    };
    undone.chunk_by(|one, other| one.object == other.object).filter_map(finding).collect()
}
