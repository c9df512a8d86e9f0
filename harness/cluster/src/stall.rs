//! Ends an engine's wait for workloads that are stuck, because that wait can only time out.

use std::time::{Duration, Instant};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Fidelity, Obstacle, Provider, Role, Stuck},
};
use driftsim_host::clock::Wait;

use crate::{mirror::Snapshot, node, simulation::Simulation, stuck::ObstacleSearch, unchanged::Unchanged};

/// The time between two looks at the cluster.
const LOOK: Duration = Duration::from_millis(300);

/// What an engine waits for beside its hooks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Awaited {
    pub workloads: bool,
    pub jobs: bool,
}

/// Watches the cluster during one of an engine's commands.
pub struct StallWatch<'a> {
    simulation: &'a Simulation,
    foreign_objects: Box<dyn Fn() -> Vec<Object> + Send + Sync + 'a>,
    awaited: Awaited,
    /// The cluster as it was when the command started.
    start: Snapshot,
    last_look: Instant,
    standstill: Unchanged<Standstill>,
}

/// What must stay the same for a whole wait before the engine counts as stalled.
#[derive(PartialEq)]
struct Standstill {
    stuck: Vec<Stuck>,
    /// See [`Simulation::engine_progress`].
    engine_progress: u64,
}

impl<'a> StallWatch<'a> {
    pub(crate) fn new(
        simulation: &'a Simulation,
        awaited: Awaited,
        foreign_objects: impl Fn() -> Vec<Object> + Send + Sync + 'a,
    ) -> Self {
        Self {
            simulation,
            foreign_objects: Box::new(foreign_objects),
            awaited,
            start: simulation.mirror.snapshot(),
            last_look: simulation.clock.now(),
            standstill: Unchanged::new(&simulation.clock),
        }
    }

    /// Once nothing can change any more, records what is stuck and returns the error that stands for the engine's
    /// time-out. Time alone never ends the wait. This is cheap enough to call in a loop.
    pub fn poll(&mut self) -> Result<Option<String>> {
        let simulation = self.simulation;
        let clock = &simulation.clock;
        if clock.since(self.last_look) < LOOK {
            return Ok(None);
        }
        self.last_look = clock.now();
        let objects = simulation.mirror.snapshot();
        let stuck = self.stuck_for_good(&objects)?;
        let engine_progress = if stuck.is_empty() { 0 } else { simulation.engine_progress(&objects) };
        let waited = self.standstill.observe(Standstill { stuck: stuck.clone(), engine_progress });
        let is_overdue =
            |stuck: &&Stuck| self.wait_for(&objects, stuck).is_some_and(|wait| waited > clock.duration(wait));
        let Some(Stuck { workload, .. }) = stuck.iter().find(is_overdue) else { return Ok(None) };
        let error = format!("timed out waiting for {workload}: driftsim ended the wait, because its pods cannot start");
        *simulation.stalled.lock().unwrap() = stuck;
        Ok(Some(error))
    }

    /// Returns every unfinished workload if all of them are stuck, and none while any may still get on.
    fn stuck_for_good(&self, objects: &Snapshot) -> Result<Vec<Stuck>> {
        if !node::actions(self.simulation, objects).is_empty() {
            return Ok(Vec::new());
        }
        let search = ObstacleSearch { simulation: self.simulation, objects, foreign_objects: &self.foreign_objects };
        let is_lasting = |stuck: &Stuck| stuck.evidence.provider() != Provider::Environment;
        let unfinished = search.unfinished(false)?.into_iter();
        let all_stuck: Option<Vec<Stuck>> = unfinished.map(|stuck| stuck.filter(is_lasting)).collect();
        Ok(all_stuck.unwrap_or_default())
    }

    /// Returns how long a stuck workload gets, or `None` if the engine does not wait for it.
    fn wait_for(&self, objects: &Snapshot, Stuck { workload, obstacle, .. }: &Stuck) -> Option<Wait> {
        let edition = |object: &Object| (object.uid().to_string(), object["metadata"]["generation"].as_u64());
        let object = objects.get(workload)?;
        let is_written_by_command = self.start.get(workload).map(edition) != Some(edition(object));
        let has_reached_wait = if object.annotation("helm.sh/hook").is_some() {
            if !is_written_by_command {
                return None;
            }
            true
        } else {
            let needs = self.simulation.needs();
            let resources = needs.current()?.declared().iter().filter(|declared| declared.role == Role::Resource);
            let resources: Vec<ObjectKey> = resources.map(|declared| declared.object.key()).collect();
            let is_awaited_kind = self.awaited.workloads && (self.awaited.jobs || workload.kind != "Job");
            if !is_awaited_kind || !resources.contains(workload) {
                return None;
            }
            is_written_by_command && resources.iter().all(|key| objects.get(key).is_some())
        };
        let is_sure = has_reached_wait
            && (self.simulation.fidelity == Fidelity::SimulatedPods || matches!(obstacle, Obstacle::Fails { .. }));
        Some(if is_sure { Wait::StuckWorkload } else { Wait::StuckWorkloadUnsure })
    }
}

#[cfg(test)]
mod tests {
    use driftsim_core::recording::Obstacle;
    use serde_json::json;

    use super::*;
    use crate::testing::{OfflineSimulation, SCALES, changed, deployment, object, pod_of};

    const WORKLOADS: Awaited = Awaited { workloads: true, jobs: false };

    /// Writes the Deployment `web`, with a pod on which the kubelet has reported that it must not run as root.
    fn put_stuck_workload(test: &OfflineSimulation) {
        let web = deployment("web");
        let as_root = json!({"spec": {"securityContext": {"runAsNonRoot": true, "runAsUser": 0}}});
        let pod = changed(&pod_of(&web, "web-1"), as_root);
        test.put(&[&web, &pod]);
        let objects = test.0.mirror.snapshot();
        let status = node::actions(&test.0, &objects)[0].reported_status();
        test.put(&[&changed(&pod, json!({"status": status}))]);
    }

    #[test]
    fn a_stuck_workload_ends_only_a_wait_for_it_and_never_before_helm_has_looked_again() {
        let missing = object("v1", "ConfigMap", "later", json!({}));
        for scale in SCALES {
            for (awaited, unwritten, expected) in [
                (WORKLOADS, None, Some(Wait::StuckWorkload)),
                (WORKLOADS, Some(&missing), Some(Wait::StuckWorkloadUnsure)),
                (Awaited::default(), None, None),
            ] {
                let test = OfflineSimulation::new(scale);
                test.expect(&Vec::from_iter([&deployment("web")].into_iter().chain(unwritten)));
                let mut watch = StallWatch::new(&test.0, awaited, Vec::new);
                put_stuck_workload(&test);
                let waited = test.time_until(|| watch.poll().unwrap().is_some());
                let stalled = test.0.stalled.lock().unwrap();
                let Some(wait) = expected else {
                    assert_eq!((waited, stalled.len()), (None, 0));
                    continue;
                };
                let length = test.0.clock.duration(wait).max(Duration::from_secs(2));
                assert!((length..=length + 2 * LOOK).contains(&waited.unwrap()), "{wait:?} at {scale}: {waited:?}");
                assert_eq!(stalled[0].obstacle, Obstacle::RunsAsRoot { container: "main".into() });
            }
        }
    }

    #[test]
    fn an_engine_that_still_writes_has_not_stalled() {
        let test = OfflineSimulation::new(0.25);
        let settings =
            Vec::from_iter((0..20).map(|index| object("v1", "ConfigMap", &format!("map-{index}"), json!({}))));
        test.expect(&Vec::from_iter(settings.iter().chain([&deployment("web")])));
        let mut watch = StallWatch::new(&test.0, WORKLOADS, Vec::new);
        put_stuck_workload(&test);
        for map in &settings {
            test.0.clock.advance(Duration::from_secs(1));
            assert_eq!(watch.poll().unwrap(), None);
            test.put(&[map]);
        }
        assert!(test.time_until(|| watch.poll().unwrap().is_some()).is_some());
    }
}
