//! Claims and users' objects that an engine's step took away.

use std::collections::BTreeMap;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        content::{actor, chart, declared_by, template_of},
        lifecycle::{crd_of, list},
    },
    history::{History, Provenance, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Role, StepKind},
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.is_engine_step()) {
        let mut losses: BTreeMap<ObjectKey, (&Object, Vec<&Object>)> = BTreeMap::new();
        let by_uid: BTreeMap<&str, &Object> = step.before.values().map(|object| (object.uid(), *object)).collect();
        for object in step.before.values().copied().filter(|object| went(step, object)) {
            let root = root_cause(step, &by_uid, object);
            if is_loss(history, step, object, root) {
                losses.entry(root.key()).or_insert((root, Vec::new())).1.push(object);
            }
        }
        judgement.findings.extend(losses.values().map(|(root, lost)| finding(history, step, root, lost)));
    }
}

fn went(step: &Step, object: &Object) -> bool {
    !object.is_terminating()
        && step.after.get(&object.key()).is_none_or(|now| now.uid() != object.uid() || now.is_terminating())
}

fn is_claim(object: &Object) -> bool {
    object.kind() == "PersistentVolumeClaim"
}

/// The CRD, namespace or owner that took the object with it; else the object itself.
fn root_cause<'r>(step: &Step<'r>, by_uid: &BTreeMap<&str, &'r Object>, object: &'r Object) -> &'r Object {
    let key = object.key();
    let namespace = object.namespace().and_then(|name| step.before.get(&ObjectKey::new("", "Namespace", None, name)));
    let owners = object.owners().iter().filter_map(|owner| by_uid.get(owner["uid"].as_str()?));
    let direct = step.deleter(&key).is_some_and(|request| request.actor == Actor::Engine);
    let mut holders = crd_of(&key, &step.before).into_iter().chain(namespace.copied()).chain(owners.copied());
    holders.find(|holder| !direct && went(step, holder)).unwrap_or(object)
}

fn is_loss(history: &History, step: &Step, object: &Object, root: &Object) -> bool {
    let key = object.key();
    let uninstall = step.kind == StepKind::Uninstall;
    let declarer = |step| declared_by(history, step, &key).map(|(release, _)| release);
    let is_own =
        history.previous(step).and_then(declarer).is_some_and(|release| Some(release) == step.release.as_deref());
    // Neither an expired Job nor a pod's scratch volume is anyone's data.
    let expired = matches!(object.kind(), "Job" | "Pod") && root.uid() == object.uid();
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

fn finding(history: &History, step: &Step, root: &Object, lost: &[&Object]) -> Finding {
    let key = root.key();
    let others = list(lost.iter().map(|object| object.key()).filter(|own| *own != key));
    let (effect, remedy) = match root.kind() {
        "CustomResourceDefinition" if !others.is_empty() => (
            format!("Every object of its kind went with it: {others}."),
            "Annotate the CRD with helm.sh/resource-policy: keep (Prune=false for Argo CD) one release before it moves or goes.",
        ),
        _ if !others.is_empty() => (
            format!("That took {others} with it."),
            "Keep the object under its name, or annotate it with helm.sh/resource-policy: keep one release before it goes.",
        ),
        "PersistentVolumeClaim" => (
            fate_of_volume(step, root),
            "Keep the claim's name, offer an existingClaim value, and annotate it with helm.sh/resource-policy: keep.",
        ),
        _ => (
            "The user had made it, and no chart can bring it back.".into(),
            "Keep the engine's tracking labels and annotations off objects that are not the chart's.",
        ),
    };
    let by_design = match step.kind {
        StepKind::Uninstall => key.is_crd(),
        StepKind::Rollback => is_claim(root) && came_with_last_upgrade(history, step, &key),
        _ => false,
    };
    let severity = if by_design { Severity::Warning } else { Severity::Error };
    let deleter = actor(history, step.deleter(&key));
    let message = format!("{deleter} deleted {key} in step {}{}. {effect}", step.name, reason(history, step, root));
    let finding = Finding::new(CheckId::DataLoss, severity, step, &key, message)
        .remedy(remedy)
        .template(template_of(history, step, root))
        .about(Topic::Removed);
    lost.iter().fold(finding, |finding, object| finding.because(&object.key(), Topic::Removed))
}

fn came_with_last_upgrade(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let upgrade = history.steps[..step.index]
        .iter()
        .rfind(|earlier| earlier.release == step.release && earlier.kind == StepKind::Upgrade && !earlier.unchanged);
    upgrade.is_some_and(|upgrade| !upgrade.before.contains_key(key))
}

fn reason(history: &History, step: &Step, object: &Object) -> String {
    let rendered = step.rendered().map(|manifest| manifest.objects.iter().find(|own| own.object.key() == object.key()));
    match (rendered, history.provenance(object)) {
        (Some(None), Provenance::Chart { .. }) => format!(", because {} no longer renders it", chart(step)),
        (Some(Some(declared)), _) => match declared.role {
            Role::Hook => ", because it is a hook, and a hook is deleted before it runs again".into(),
            Role::CrdFolder => ", because it moved from templates/ to crds/".into(),
            Role::Resource => ", to create it anew".into(),
        },
        _ => String::new(),
    }
}

fn fate_of_volume(step: &Step, claim: &Object) -> String {
    let name = claim["spec"]["volumeName"].as_str().unwrap_or_default();
    let volume = step.before.get(&ObjectKey::new("", "PersistentVolume", None, name));
    let fate = if volume.is_some_and(|volume| volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain") {
        "Its volume is retained, but no pod can use it until someone binds it again"
    } else {
        "The data on its volume goes with it"
    };
    let is_new = |now: &&&Object| step.before.get(&now.key()).is_none_or(|old| old.uid() != now.uid());
    match list(step.after.values().filter(|now| is_claim(now)).filter(is_new).map(|now| now.key())) {
        fresh if fresh.is_empty() => format!("{fate}."),
        fresh => format!("{fate}, and the new {fresh} starts empty."),
    }
}
