//! Claims, CRDs and users' objects that an engine's step took away.

use std::collections::BTreeMap;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{
            KEEP_NAMES, LeftoverReason, actor, advice, crd_of, declared_by, last_declared, list, source_kind,
            template_of, unit_change,
        },
    },
    history::{History, Provenance, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Role, StepKind},
};

/// The headline for a deleted namespace.
const NAMESPACE: &str = "A namespace is deleted with everything in it";

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.is_engine_step()) {
        let mut losses: BTreeMap<ObjectKey, (&Object, Vec<&Object>)> = BTreeMap::new();
        let by_uid: BTreeMap<&str, &Object> = step.before.values().map(|object| (object.uid(), *object)).collect();
        for object in step.before.values().copied().filter(|object| went(step, object)) {
            let root = root_cause(step, &by_uid, object);
            if is_loss(history, step, object, root) {
                losses.entry(root.key()).or_insert((root, Vec::new())).1.push(object);
            } else if is_dropped_crd(history, step, object) {
                losses.entry(object.key()).or_insert((object, Vec::new()));
            }
        }
        judgement.findings.extend(losses.values().map(|(root, lost)| finding(history, step, root, lost)));
    }
}

/// Whether the step deleted the object, or began to.
fn went(step: &Step, object: &Object) -> bool {
    !object.is_terminating()
        && step.after.get(&object.key()).is_none_or(|now| now.uid() != object.uid() || now.is_terminating())
}

fn is_claim(object: &Object) -> bool {
    object.kind() == "PersistentVolumeClaim"
}

/// Whether the object is a CRD that a delivery deleted. In a real cluster it has users' objects, whether or not the
/// trial has any.
fn is_dropped_crd(history: &History, step: &Step, object: &Object) -> bool {
    let key = object.key();
    let undone = step.kind == StepKind::Rollback && came_with_last_upgrade(history, step, &key);
    key.is_crd() && step.kind.delivers() && !undone
}

/// The CRD, namespace or owner that took the object with it; else the object itself.
fn root_cause<'r>(step: &Step<'r>, by_uid: &BTreeMap<&str, &'r Object>, object: &'r Object) -> &'r Object {
    let key = object.key();
    let namespace = object.namespace().and_then(|name| step.before.get(&ObjectKey::new("", "Namespace", None, name)));
    let owners = object.as_any().owners().filter_map(|owner| by_uid.get(owner.uid()?));
    let direct = step.deleter(&key).is_some_and(|request| request.actor == Actor::Engine);
    let mut holders = crd_of(&key, &step.before).into_iter().chain(namespace.copied()).chain(owners.copied());
    holders.find(|holder| !direct && went(step, holder)).unwrap_or(object)
}

/// Whether the deletion of `object`, which `root` took with it, loses something that was not the step's to remove.
fn is_loss(history: &History, step: &Step, object: &Object, root: &Object) -> bool {
    let key = object.key();
    let uninstall = step.kind == StepKind::Uninstall;
    let declarer = |step| declared_by(history, step, &key).map(|(release, _)| release);
    let is_own = history.previous(step).and_then(declarer).is_some_and(|release| Some(release) == step.unit.as_deref());
    // Neither an expired Job nor a pod's scratch volume is anyone's data.
    let expired = matches!(object.kind(), "Job" | "Pod") && root.uid() == object.uid();
    // A claim that is not the release's, or that is marked to be kept, is meant to outlive the release.
    let kept = is_claim(object)
        && object.owners().is_empty()
        && (!is_own || LeftoverReason::of(step, object, None).is_by_design());
    if uninstall && kept && root.kind() == "Namespace" {
        return true;
    }
    if expired || root.kind() == "Pod" || (uninstall && is_own) {
        return false;
    }
    let with_crd = root.key().is_crd() && !key.is_crd();
    match history.provenance(object) {
        _ if is_claim(object) && !uninstall => true,
        Provenance::User => !is_own && (!uninstall || with_crd || object.owners().is_empty()),
        Provenance::Chart { .. } => !is_own && declarer(step).is_some() && (with_crd || is_claim(object)),
        Provenance::Controller { .. } | Provenance::Baseline => with_crd && !uninstall,
        Provenance::Kubernetes | Provenance::Engine => false,
    }
}

/// One finding for the deletion of `root` and all that was `lost` through it.
fn finding(history: &History, step: &Step, root: &Object, lost: &[&Object]) -> Finding {
    let key = root.key();
    let others = list(lost.iter().map(|object| object.key()).filter(|own| *own != key));
    let took = format!("That took {others} with it.");
    let (headline, effect, for_author) = match root.kind() {
        "CustomResourceDefinition" => (
            "A CRD is deleted with all objects of its kind",
            match others.as_str() {
                "" => {
                    "Every object of its kind goes with it, in every namespace, though this trial has none of a user's."
                        .into()
                }
                others => format!("Every object of its kind went with it: {others}."),
            },
            "Annotate the CRD with `helm.sh/resource-policy: keep` (`Prune=false` for Argo CD) one release before it \
             moves or goes.",
        ),
        "Namespace" if step.kind == StepKind::Uninstall => (
            NAMESPACE,
            took,
            "Annotate the Namespace with `helm.sh/resource-policy: keep` (`Delete=false` for Argo CD), so that \
             what is in it \
             outlives the release.",
        ),
        kind if !others.is_empty() => (
            if kind == "Namespace" {
                NAMESPACE
            } else {
                "An object is deleted, and takes data or your own objects with it"
            },
            took,
            "Keep the object under its name, or annotate it with `helm.sh/resource-policy: keep` one release \
             before it goes.",
        ),
        "PersistentVolumeClaim" => {
            let (headline, effect) = reclaim_effect(step, root);
            let in_chart = "Keep the claim's name, offer an `existingClaim` value, and annotate it with \
                `helm.sh/resource-policy: keep`.";
            // The author of a unit's own definition can keep its name, which the author of a chart cannot.
            let author_names_units = step.chart.is_none() && step.units.iter().any(|unit| unit.definition.is_some());
            (headline, effect, if author_names_units { KEEP_NAMES } else { in_chart })
        }
        _ => (
            "An object that you made yourself is deleted",
            format!("The user had made it, and no {} can bring it back.", source_kind(history, step)),
            "Keep the engine's tracking labels and annotations off objects that are not the chart's.",
        ),
    };
    let by_design = match step.kind {
        StepKind::Uninstall => key.is_crd() || key.is("", "Namespace"),
        StepKind::Rollback => is_claim(root) && came_with_last_upgrade(history, step, &key),
        _ => false,
    };
    let severity = if by_design || lost.is_empty() { Severity::Warning } else { Severity::Error };
    let deleter = actor(step, step.deleter(&key));
    // An annotation keeps only what the engine would prune, not what it replaces.
    let for_deployer = match step.attempted().get(&key).map(|declared| declared.role) {
        Some(Role::Hook) => {
            format!("Back up what it holds. {}", advice::patch_source(step, "make it an ordinary object"))
        }
        Some(Role::Resource) if unit_change(history, step, &key).is_none() => advice::stop_replacing(step),
        _ if is_claim(root) => {
            format!("{} Then point the workload at that claim, or copy the data over.", advice::keep(step))
        }
        _ => advice::keep(step),
    };
    let finding = Finding::new(CheckId::DataLoss, severity, step, &key, headline)
        .evidence(format!("{deleter} deleted {key} in step {}. {effect}", step.name))
        .cause(reason(history, step, root))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(template_of(history, step, root))
        .about(Topic::Removed);
    lost.iter().fold(finding, |finding, object| finding.because(&object.key(), Topic::Removed))
}

fn came_with_last_upgrade(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let upgrade = history.steps[..step.index]
        .iter()
        .rfind(|earlier| earlier.unit == step.unit && earlier.kind == StepKind::Upgrade && !earlier.unchanged);
    upgrade.is_some_and(|upgrade| !upgrade.before.contains_key(key))
}

/// Why the engine deleted the object, as a sentence; empty if that is not known.
fn reason(history: &History, step: &Step, object: &Object) -> String {
    let rendered = step.rendered().map(|manifest| manifest.objects.iter().find(|own| own.object.key() == object.key()));
    let was_hook = last_declared(history, step, &object.key()).is_none_or(|(_, old)| old.role != Role::Resource);
    if let Some(cause) = unit_change(history, step, &object.key()) {
        return cause;
    }
    match (rendered, history.provenance(object)) {
        (Some(None), Provenance::Chart { .. }) => format!("The {} no longer renders it.", source_kind(history, step)),
        (Some(Some(declared)), _) => match declared.role {
            Role::Hook if was_hook => "It is a hook, and a hook is deleted before it runs again.".into(),
            Role::Hook => String::new(),
            Role::CrdFolder => "It moved from `templates/` to `crds/`.".into(),
            Role::Resource => "It is deleted to create it anew.".into(),
        },
        (_, Provenance::Chart { .. }) if step.kind == StepKind::Uninstall => {
            "It is part of the release that is removed.".into()
        }
        _ => String::new(),
    }
}

/// The headline for a deleted claim, and what becomes of its data.
fn reclaim_effect(step: &Step, claim: &Object) -> (&'static str, String) {
    let name = claim.as_claim().volume_name();
    let volume = step.before.get(&ObjectKey::new("", "PersistentVolume", None, name));
    let (headline, effect) =
        match volume.is_some_and(|volume| volume.as_persistent_volume().reclaim_policy() == "Retain") {
            true => (
                "A volume claim is deleted, which cuts its pods off from their data",
                "Its volume is retained, but no pod can use it until someone binds it again.",
            ),
            false => ("A volume claim is deleted with its data", ""),
        };
    let is_new = |now: &&&Object| step.before.get(&now.key()).is_none_or(|old| old.uid() != now.uid());
    match list(step.after.values().filter(|now| is_claim(now)).filter(is_new).map(|now| now.key())) {
        fresh if fresh.is_empty() => (headline, effect.into()),
        fresh => (headline, format!("The new {fresh} starts empty. {effect}")),
    }
}
