//! What had no ready pod at some moment between a route's first step and the end of its upgrade.

use std::collections::BTreeSet;

use driftsim_core::{
    history::{History, Step},
    object::{Object, ObjectKey, picks},
    recording::{StepRole, Verb},
};
use serde::Serialize;

/// A Service or a workload whose ready pods fell to none, with their counts before and after. How long that lasts
/// depends on the pods' real start.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DowntimeGap {
    /// A Service or a workload.
    pub object: ObjectKey,
    pub before: usize,
    pub after: usize,
}

/// The downtime in a `history` that has the route's steps within its upgrade. What the upgrade removes for good has no
/// gap.
pub fn gaps(history: &History) -> Vec<DowntimeGap> {
    let mut gaps: Vec<DowntimeGap> = Vec::new();
    for step in history.ran().filter(|step| matches!(step.role, StepRole::Hop | StepRole::Change)) {
        let services = step.endpoints().into_iter().filter(|(_, ready)| ready.fewest() == 0);
        let services =
            services.map(|(object, ready)| DowntimeGap { object, before: ready.before, after: ready.after() });
        for gap in services.chain(step.before.values().filter_map(|old| of_workload(step, old))) {
            if gap.before > 0 && step.after.contains_key(&gap.object) && !gaps.contains(&gap) {
                gaps.push(gap);
            }
        }
    }
    gaps
}

/// The gap of the workload `old`, if it had no ready pod at some moment of the step.
fn of_workload(step: &Step, old: &Object) -> Option<DowntimeGap> {
    let object = Some(old.key()).filter(|key| key.group == "apps" && key.kind != "ReplicaSet")?;
    let new = step.after.get(&object)?;
    let serves = |pod: &Object| {
        let is_picked =
            [old, new].iter().any(|workload| picks(&workload["spec"]["selector"], &pod["metadata"]["labels"]));
        pod.is_ready_pod() && pod.namespace() == old.namespace() && is_picked
    };
    let mut ready: BTreeSet<&ObjectKey> =
        step.before.iter().filter(|(_, pod)| serves(pod)).map(|(key, _)| key).collect();
    let before = ready.len();
    let mut ran_out = false;
    for change in step.changes.iter().filter(|change| change.key.is("", "Pod")) {
        ready.remove(&change.key);
        if change.verb != Verb::Deleted && serves(change.object) {
            ready.insert(&change.key);
        }
        ran_out |= ready.is_empty();
    }
    ran_out.then_some(DowntimeGap { object, before, after: ready.len() })
}
