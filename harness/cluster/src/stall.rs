//! Ends an engine's wait for workloads that are stuck, because that wait can only time out.

use std::time::{Duration, Instant};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Fidelity, Provider, Role, Stuck},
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
            |stuck: &&Stuck| self.wait_for(&objects, &stuck.workload).is_some_and(|wait| waited > clock.duration(wait));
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
    fn wait_for(&self, objects: &Snapshot, workload: &ObjectKey) -> Option<Wait> {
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
        let is_sure = has_reached_wait && self.simulation.fidelity == Fidelity::SimulatedPods;
        Some(if is_sure { Wait::StuckWorkload } else { Wait::StuckWorkloadUnsure })
    }
}
