//! What an upgrade did to the cluster, in short.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    checks::shared::service_gaps,
    history::{History, Provenance, Step, edits},
    object::{FieldChange, Object, ObjectKey, Segment},
    pods::{account_of, replaced_image},
    recording::{Role, StepKind, StepRole, UnitStatus, Verb, probe::ServiceGap},
};

/// The labels that charts change with every version.
const VERSION_LABELS: [&str; 4] = ["helm.sh/chart", "app.kubernetes.io/version", "chart", "version"];

/// What one upgrade or rollback did to the cluster's objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Effect {
    pub step: String,
    pub created: Vec<ObjectKey>,
    pub deleted: Vec<ObjectKey>,
    pub recreated: Vec<ObjectKey>,
    /// Workloads whose pods were replaced.
    pub restarted: Vec<ObjectKey>,
    pub changed: Vec<ObjectKey>,
    /// How many objects changed in their version labels alone.
    pub relabelled: usize,
    /// The ready endpoints of each Service that had some before the step, and stays.
    pub endpoints: Vec<ReadyEndpoints>,
    /// The longest time for which each Service took no connection. Only kind measures it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<ServiceGap>,
    /// The images that the step replaces, or that it would have replaced if it had not failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ImageChange>,
    /// What differs in the objects that stay; after a failure, in what the source declares. Empty if `units` have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<ObjectDiff>,
    /// Whether the step delivered something new, and that changed at most version labels.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_effect: bool,
    /// The same objects again, by the unit that declares them. Empty unless the source defines its own units.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<UnitEffect>,
}

/// The part of an [`Effect`] that concerns the objects of one unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct UnitEffect {
    pub unit: String,
    pub created: Vec<ObjectKey>,
    pub deleted: Vec<ObjectKey>,
    pub recreated: Vec<ObjectKey>,
    pub restarted: Vec<ObjectKey>,
    pub changed: Vec<ObjectKey>,
    /// What differs in the objects that stay.
    pub diff: Vec<ObjectDiff>,
}

/// The fields of one object that a step changed, apart from its version labels.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectDiff {
    pub object: ObjectKey,
    pub fields: Vec<FieldChange>,
}

/// An image that takes the place of another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ImageChange {
    pub old: String,
    pub new: String,
}

/// How many ready endpoints a Service had before a step, at their fewest, and after it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReadyEndpoints {
    pub service: ObjectKey,
    pub before: usize,
    pub fewest: usize,
    pub after: usize,
}

/// The effect of each upgrade and rollback that ran. Hook Jobs, the RBAC that only they use, and what Kubernetes makes
/// by itself are left out.
pub fn effects(history: &History) -> Vec<Effect> {
    let upgrades = history.ran().filter(|step| step.kind.delivers() && step.kind != StepKind::Install);
    upgrades.map(|step| effect(history, step)).collect()
}

fn effect(history: &History, step: &Step) -> Effect {
    let mut effect = Effect { step: step.name.clone(), endpoints: endpoints(history, step), ..Effect::default() };
    effect.gaps = service_gaps(step).cloned().collect();
    let workloads = step.after.iter().filter(|(key, _)| key.group == "apps");
    let accounts: BTreeSet<ObjectKey> = workloads.filter_map(|(_, workload)| account_of(workload)).collect();
    let counts = |object: &&&Object| match history.provenance(object) {
        Provenance::Chart { declared, .. } => {
            declared.role != Role::Hook || !is_scaffolding(object) || accounts.contains(&object.key())
        }
        Provenance::Kubernetes => false,
        Provenance::Baseline => step.declares(&object.key()),
        _ => true,
    };
    let is_counted = |object: &&&Object| counts(object) && !object.is_terminating();
    let touched: BTreeSet<&ObjectKey> = step.changes.iter().map(|change| &change.key).collect();
    for key in touched {
        let before = step.before.get(key).filter(is_counted);
        let after = step.after.get(key).filter(is_counted);
        let list = match (before, after) {
            (None, None) => continue,
            (None, Some(_)) => &mut effect.created,
            (Some(_), None) => &mut effect.deleted,
            (Some(old), Some(new)) if old.uid() != new.uid() => &mut effect.recreated,
            (Some(old), Some(new)) => match edits(old, new) {
                edits if edits.is_empty() => continue,
                edits if restarts(new, &edits) => &mut effect.restarted,
                edits if edits.iter().all(is_version_label) => {
                    effect.relabelled += 1;
                    continue;
                }
                _ => &mut effect.changed,
            },
        };
        list.push(key.clone());
    }
    let lists = [&effect.created, &effect.deleted, &effect.recreated, &effect.restarted, &effect.changed];
    let runs_hook = || step.changes.iter().any(|change| change.verb == Verb::Added && is_scaffolding(change.object));
    effect.without_effect = step.kind == StepKind::Upgrade
        && step.succeeded()
        && !step.unchanged
        && step.role != StepRole::Redeliver
        && step.units.iter().all(|unit| !matches!(unit.status, UnitStatus::NotLoaded | UnitStatus::FailsInBase))
        && lists.iter().all(|keys| keys.is_empty())
        && !runs_hook();
    let diff = if step.succeeded() { live_diff(step, &effect) } else { declared_diff(history, step, |_| true) };
    // An earlier step may have deleted a workload so that this one creates it anew.
    let created = BTreeSet::from_iter(&effect.created);
    let created_anew = declared_diff(history, step, |key| created.contains(key));
    let fields = diff.iter().chain(&created_anew).flat_map(|object| &object.fields);
    effect.images = Vec::from_iter(BTreeSet::from_iter(fields.filter_map(image_change)));
    if step.source_defines_units() {
        effect.units = by_unit(history, step, &effect);
    } else {
        effect.diff = diff;
    }
    effect
}

impl ObjectDiff {
    /// The difference between two states of an object. `None` if it lies in the version labels at most.
    fn between(old: &Object, new: &Object) -> Option<Self> {
        let fields: Vec<FieldChange> = edits(old, new).into_iter().filter(|edit| !is_version_label(edit)).collect();
        (!fields.is_empty()).then(|| Self { object: new.key(), fields })
    }

    /// What a step has changed in the live object.
    fn in_step(step: &Step, key: &ObjectKey) -> Option<Self> {
        Self::between(step.before.get(key)?, step.after.get(key)?)
    }
}

fn live_diff(step: &Step, effect: &Effect) -> Vec<ObjectDiff> {
    let stay: BTreeSet<&ObjectKey> = effect.recreated.iter().chain(&effect.restarted).chain(&effect.changed).collect();
    stay.into_iter().filter_map(|key| ObjectDiff::in_step(step, key)).collect()
}

/// What a step was to change in the wanted objects. If it failed, the cluster shows only the part that got through.
fn declared_diff(history: &History, step: &Step, is_wanted: impl Fn(&ObjectKey) -> bool) -> Vec<ObjectDiff> {
    let Some(previous) = history.previous_delivery(step) else { return Vec::new() };
    let lasting = step.attempted().iter().filter(|(key, declared)| declared.role == Role::Resource && is_wanted(key));
    lasting.filter_map(|(key, new)| ObjectDiff::between(&previous.attempted().get(key)?.object, &new.object)).collect()
}

fn image_change(change: &FieldChange) -> Option<ImageChange> {
    let (old, new) = replaced_image(change)?;
    Some(ImageChange { old: old.into(), new: new.into() })
}

/// Splits an effect by the units that declare its objects, now or before the step.
fn by_unit(history: &History, step: &Step, effect: &Effect) -> Vec<UnitEffect> {
    type List = fn(&mut UnitEffect) -> &mut Vec<ObjectKey>;
    let lists: [(&[ObjectKey], List); 5] = [
        (&effect.created, |unit| &mut unit.created),
        (&effect.deleted, |unit| &mut unit.deleted),
        (&effect.recreated, |unit| &mut unit.recreated),
        (&effect.restarted, |unit| &mut unit.restarted),
        (&effect.changed, |unit| &mut unit.changed),
    ];
    let declared = [Some(step), history.previous_delivery(step)].map(|step| step.map(Step::attempted));
    let mut units: BTreeMap<&str, UnitEffect> = BTreeMap::new();
    for (key, list) in lists.iter().flat_map(|(keys, list)| keys.iter().map(move |key| (key, list))) {
        let name =
            declared.iter().flatten().find_map(|objects| objects.get(key)?.member.as_deref()).unwrap_or("no unit");
        let unit = units.entry(name).or_insert_with(|| UnitEffect { unit: name.into(), ..UnitEffect::default() });
        list(unit).push(key.clone());
        unit.diff.extend(ObjectDiff::in_step(step, key));
    }
    units.into_values().collect()
}

fn endpoints(history: &History, step: &Step) -> Vec<ReadyEndpoints> {
    let stays = |key: &ObjectKey| {
        step.after.get(key).is_some_and(|service| !matches!(history.provenance(service), Provenance::Baseline))
    };
    (step.endpoints().into_iter().filter(|(service, own)| own.before > 0 && stays(service)))
        .map(|(service, own)| ReadyEndpoints { service, before: own.before, fewest: own.fewest(), after: own.after() })
        .collect()
}

/// Whether a hook is of a kind that only runs a task, or gives a task its rights.
fn is_scaffolding(hook: &Object) -> bool {
    ["Job", "Pod", "ServiceAccount"].contains(&hook.kind()) || hook.group() == "rbac.authorization.k8s.io"
}

/// Whether the edits replace the workload's pods. Any change to the pod template does, a version label too.
fn restarts(workload: &Object, edits: &[FieldChange]) -> bool {
    workload.group() == "apps"
        && ["Deployment", "StatefulSet", "DaemonSet"].contains(&workload.kind())
        && workload["spec"]["updateStrategy"]["type"] != "OnDelete"
        && edits.iter().any(|edit| edit.path.is_under(&["spec", "template"]))
}

fn is_version_label(edit: &FieldChange) -> bool {
    matches!(&edit.path.0[..], [.., Segment::Key(map), Segment::Key(label)] if map == "labels" && VERSION_LABELS.contains(&label.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        history::fixture::{Fixture, key, namespaced},
        recording::Actor,
    };

    #[test]
    fn an_upgrade_is_summed_up_with_version_labels_folded_and_hooks_left_out() {
        let map = |name: &str, rest| namespaced("v1", "ConfigMap", name, rest);
        let version = |number: &str| {
            let labels = json!({"metadata": {"labels": {"helm.sh/chart": number}}});
            [
                map("labelled", labels.clone()),
                map("edited", json!({"data": {"a": number}})),
                namespaced("apps/v1", "Deployment", "web", json!({"spec": {"template": labels}})),
                map("replaced", json!({})),
                map(number, json!({})),
                map("same", json!({})),
                namespaced(
                    "batch/v1",
                    "Job",
                    "hook",
                    json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}, "spec": {"a": number}}),
                ),
            ]
        };
        let old = version("1");
        let new = version("2");
        let mut fixture = Fixture::helm();
        fixture.install(&old.each_ref()).deliver(StepKind::Upgrade, "upgrade", &new.each_ref());
        fixture.delete(Actor::Engine, "helm", &old[4]).delete(Actor::Engine, "helm", &old[3]);
        fixture.write(Actor::Engine, "helm", &new[3]).end();
        let expected = Effect {
            step: "upgrade".into(),
            created: vec![key(&new[4])],
            deleted: vec![key(&old[4])],
            recreated: vec![key(&new[3])],
            restarted: vec![key(&new[2])],
            changed: vec![key(&new[1])],
            relabelled: 1,
            diff: vec![ObjectDiff::between(&old[1].clone().into(), &new[1].clone().into()).unwrap()],
            ..Effect::default()
        };
        assert_eq!(effects(&History::new(&fixture.finished())), [expected]);
    }

    #[test]
    fn an_image_is_replaced_also_where_its_workload_was_deleted_beforehand() {
        let web = |image: &str| {
            let pod = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
            namespaced("apps/v1", "Deployment", "web", json!({"spec": {"template": pod}}))
        };
        let mut fixture = Fixture::helm();
        fixture.install(&[&web("web:1")]);
        fixture.begin(StepKind::Delete, "delete").delete(Actor::User, "kubectl", &web("web:1")).end();
        fixture.deliver(StepKind::Upgrade, "upgrade", &[&web("web:2")]).end();
        let effects = effects(&History::new(&fixture.finished()));
        assert_eq!(effects.last().unwrap().images, [ImageChange { old: "web:1".into(), new: "web:2".into() }]);
    }
}
