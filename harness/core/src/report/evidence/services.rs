//! The ready endpoints of each Service, pass by pass.

use std::collections::BTreeMap;

use crate::{
    history::{History, Provenance},
    object::ObjectKey,
    recording::StepKind,
};

/// The lane of one Service in the timeline.
#[derive(Debug, Default)]
pub struct ServiceLane {
    pub label: String,
    /// The ready endpoints at the start of a pass, at their fewest and at its end, by the pass's place in the timeline.
    pub passes: BTreeMap<usize, [usize; 3]>,
    /// The deepest fall in an upgrade or a rollback: from how many, and to how many.
    pub fall: Option<(usize, usize)>,
}

/// The lanes of the Services that ever had a pod, those that dip first. `passes` has the step and the round of each
/// pass.
pub fn service_lanes(history: &History, passes: &[(&str, u32)]) -> Vec<ServiceLane> {
    let mut lanes: BTreeMap<ObjectKey, ServiceLane> = BTreeMap::new();
    for step in history.ran() {
        for (service, endpoints) in step.endpoints() {
            if step.after.get(&service).is_some_and(|object| matches!(history.provenance(object), Provenance::Baseline))
            {
                continue;
            }
            let lane = lanes.entry(service.clone()).or_default();
            lane.label = format!("ready in {service}");
            let mut level = endpoints.before;
            for (place, (_, round)) in passes.iter().enumerate().filter(|(_, (name, _))| *name == step.name) {
                let counts = endpoints.changes.iter().filter(|(own, _)| own == round).map(|(_, count)| *count);
                let levels = counts.fold([level; 3], |[first, fewest, _], count| [first, fewest.min(count), count]);
                lane.passes.insert(place, levels);
                level = levels[2];
            }
            let is_deeper = endpoints.fewest() < lane.fall.map_or(endpoints.before, |(_, to)| to.min(endpoints.before));
            if is_deeper && matches!(step.kind, StepKind::Upgrade | StepKind::Rollback) {
                lane.fall = Some((endpoints.before, endpoints.fewest()));
            }
        }
    }
    let mut lanes: Vec<_> =
        lanes.into_values().filter(|lane| lane.passes.values().flatten().any(|count| *count > 0)).collect();
    lanes.sort_by_key(|lane| lane.fall.is_none());
    lanes
}
