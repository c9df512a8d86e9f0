//! What a trial did not put to the test, whatever the checks found.

use std::collections::{BTreeMap, BTreeSet};

use super::controls;
use crate::{
    checks::shared::list,
    history::{History, Provenance, Step},
    object::{FieldPath, ObjectKey},
    recording::{Actor, ControlPurpose, Declared, Fidelity, Role, StepKind, UnitStatus},
};

/// Stands between a kind of work that was not checked and the objects that would have done it.
pub const DID_NOT_RUN: &str = " whose containers did not run: ";

/// A sentence for each release whose every delivery was empty. A trial with one proves nothing.
pub fn empty_releases(history: &History) -> Vec<String> {
    let is_empty = |release: &&String| {
        let mut own = deliveries(history).filter(|step| step.unit.as_ref() == Some(*release)).peekable();
        let delivered_nothing = |step: &Step| {
            step.succeeded()
                && !step.units.iter().any(|unit| matches!(unit.status, UnitStatus::NotLoaded | UnitStatus::FailsInBase))
                && (!step.source_defines_units()
                    || step.chart.is_some()
                    || step.units.iter().all(|unit| unit.status == UnitStatus::LeftOut))
                && step.declared(release).is_some_and(|objects| objects.values().all(|own| own.is_hook_only_of("test")))
        };
        own.peek().is_some() && own.all(delivered_nothing)
    };
    let reason = |release| {
        format!(
            "release {release} has no object in any step, so nothing was tested; check that the values switch something on"
        )
    };
    history.header.units.keys().filter(is_empty).map(reason).collect()
}

/// Whether the trial ran without a flaw, and each of its releases delivered some object.
pub fn has_objects(history: &History) -> bool {
    history.flaws.is_empty() && empty_releases(history).is_empty()
}

/// Whether a control trial shows that the chart has objects with other values. If so, it is no flaw to have none.
pub(super) fn has_objects_with_other_values(history: &History) -> bool {
    let controls = controls::histories(history.header, &ControlPurpose::OtherValues);
    history.header.may_be_empty || controls.iter().any(has_objects)
}

/// What the trial left untested, although it may pass.
pub(super) fn not_checked(history: &History) -> Vec<String> {
    let idle = history.ran().filter(|step| wrote_nothing(step) && !history.follows_move(step)).map(|step| {
        let engine = step.engine_name();
        format!("what step {} brings: {engine} saw no reason to write anything, or to run a hook", step.name)
    });
    idle.chain(no_upgrade(history)).chain(unrun_containers(history)).collect()
}

/// Whether the step is what a trial is for, and not its set-up or its end.
pub(super) fn is_under_test(step: &Step) -> bool {
    matches!(step.kind, StepKind::Upgrade | StepKind::Interrupt | StepKind::Drift | StepKind::Platform)
}

fn deliveries<'a, 'r>(history: &'a History<'r>) -> impl Iterator<Item = &'a Step<'r>> {
    history.ran().filter(|step| step.kind.delivers())
}

/// Whether the engine took new input and did nothing, as Argo CD does when only a hook has changed.
fn wrote_nothing(step: &Step) -> bool {
    let wrote = !step.revisions.is_empty() || step.requests.iter().any(|(_, request)| request.actor == Actor::Engine);
    step.kind == StepKind::Upgrade
        && step.succeeded()
        && !step.unchanged
        && !wrote
        && (!step.source_defines_units() || step.chart.is_some())
}

/// A line for a trial that tests nothing but upgrades to what is installed already.
fn no_upgrade(history: &History) -> Option<String> {
    let is_idle = |step: &Step| step.kind == StepKind::Platform && history.header.moves.is_empty();
    let mut tested = history.steps.iter().filter(|step| is_under_test(step) && !is_idle(step)).peekable();
    let first = *tested.peek()?;
    let installed = history.previous_delivery(first)?;
    let input = if first.chart.is_some() { "chart and values" } else { "source" };
    (!installed.copied && tested.all(|step| step.unchanged)).then(|| {
        format!("an upgrade to anything new: step {} has the same {input} as step {}", first.name, installed.name)
    })
}

/// A line for each kind of Job, hook pod and test that the cluster only simulated, or that nothing set off.
fn unrun_containers(history: &History) -> Vec<String> {
    let mut ran = BTreeSet::new();
    for change in
        history.steps.iter().flat_map(|step| &step.changes).filter(|_| history.fidelity() == Fidelity::RealPods)
    {
        match history.provenance(change.object) {
            _ if !matches!(change.object.kind(), "Job" | "Pod") => {}
            Provenance::Chart { declared, .. } => ran.extend([declared.object.key()]),
            _ => ran.extend(change.object.owners().iter().filter(|owner| owner["kind"] == "CronJob").map(|owner| {
                ObjectKey::new(
                    "batch",
                    "CronJob",
                    change.object.namespace(),
                    owner["name"].as_str().unwrap_or_default(),
                )
            })),
        }
    }
    let mut groups: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (key, declared) in deliveries(history).flat_map(Step::attempted).filter(|(key, _)| !ran.contains(key)) {
        let generated = declared.object["metadata"]["generateName"].as_str().filter(|_| key.name.is_empty());
        let name = match declared.unstable.contains(&FieldPath::of(&["metadata", "name"])) {
            true => format!("the {} of {}", key.kind, declared.template),
            false => format!("{key}{}", generated.map(|prefix| format!("{prefix}*")).unwrap_or_default()),
        };
        if let Some(group) = group(key, declared) {
            groups.entry(group).or_default().insert(name);
        }
    }
    groups.iter().map(|(group, names)| format!("{group}{DID_NOT_RUN}{}", list(names))).collect()
}

/// The kind of work that the object's containers do, if it is a Job or a pod that runs to its end.
fn group(key: &ObjectKey, declared: &Declared) -> Option<&'static str> {
    match (key.group.as_str(), key.kind.as_str()) {
        ("batch", "Job") | ("", "Pod") if declared.is_hook_only_of("test") => Some("the results of `helm test` pods"),
        ("batch", "Job") | ("", "Pod") if declared.role == Role::Hook => Some("the work of hook Jobs and pods"),
        ("batch", "Job" | "CronJob") => Some("the work of Jobs"),
        _ => None,
    }
}
