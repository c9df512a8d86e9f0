//! What the parts of the simulated nodes share during one look at the cluster.

use std::{cell::OnceCell, collections::BTreeSet};

use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Need, Obstacle, ProviderEvidence, StandIn},
};

use super::action::NodeAction;
use crate::{
    mirror::Snapshot,
    objects::{deployments_stopping_old_pods, workload_of},
    simulation::Simulation,
};

/// One snapshot, with the answers about it that are worth computing only once.
pub struct NodePass<'a> {
    pub(super) simulation: &'a Simulation,
    pub(super) objects: &'a Snapshot,
    stopping_old_pods: OnceCell<BTreeSet<ObjectKey>>,
    engine_progress: OnceCell<u64>,
}

/// What comes next for a pod.
pub(super) enum PodStep {
    /// The nodes have something to do for the pod.
    Act(NodeAction),
    /// The pod stays as it is, unless the provider of what it lacks turns up.
    Stuck(Obstacle, ProviderEvidence),
}

impl<'a> NodePass<'a> {
    pub fn new(simulation: &'a Simulation, objects: &'a Snapshot) -> Self {
        Self { simulation, objects, stopping_old_pods: OnceCell::new(), engine_progress: OnceCell::new() }
    }

    /// Returns the workload or Job that controls a pod, or else the pod.
    pub(super) fn workload_of(&self, pod: &Object) -> ObjectKey {
        workload_of(self.objects, pod)
    }

    /// Describes the stand-in for a need of a pod or workload, with the evidence on who would meet it.
    pub(super) fn stand_in(&self, of: &Object, need: Need, after_init: bool) -> StandIn {
        let object = self.workload_of(of);
        let evidence = self.simulation.needs().evidence(self.objects, &need, &object, after_init);
        StandIn { object, need, evidence }
    }

    /// Returns the Deployments whose controller is about to stop an old pod.
    pub(super) fn stopping_old_pods(&self) -> &BTreeSet<ObjectKey> {
        self.stopping_old_pods.get_or_init(|| deployments_stopping_old_pods(self.objects))
    }

    /// See [`Simulation::engine_progress`].
    pub(super) fn engine_progress(&self) -> u64 {
        *self.engine_progress.get_or_init(|| self.simulation.engine_progress(self.objects))
    }
}
