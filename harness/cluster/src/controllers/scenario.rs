//! Runs all the controllers of one scenario.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use driftsim_core::{
    plan::Plan,
    recording::{Fidelity, Simulated},
};

use super::{declared::DeclaredController, hosted::HostedController, quiet_period::QuietPeriod};
use crate::{Cluster, Worker};

/// How many passes one settling makes at most. One behaviour can give another work, and two can undo each other for
/// ever.
const PASSES: usize = 5;

/// The scenario's controllers, at work in the background until this is dropped. On a cluster with real pods it runs
/// none, because the pods are the controllers.
pub struct Controllers {
    worker: Option<Worker>,
    controllers: Arc<Mutex<ControllerSet>>,
    quiet_period: Mutex<QuietPeriod>,
    cluster: Arc<Cluster>,
}

/// The state that the background worker and the trial share.
#[derive(Default)]
struct ControllerSet {
    declared: Vec<DeclaredController>,
    hosted: Vec<HostedController>,
    /// Whether a declared controller has changed something since the last settling.
    changed: bool,
}

impl ControllerSet {
    /// Lets each controller act once, and returns whether a declared one changed something.
    fn pass(&mut self, cluster: &Cluster) -> Result<bool> {
        self.hosted.iter_mut().try_for_each(|hosted| hosted.pass(cluster))?;
        let mut changed = false;
        for declared in &mut self.declared {
            changed |= declared.pass(cluster)?;
        }
        self.changed |= changed;
        Ok(changed)
    }
}

impl Controllers {
    pub fn start(cluster: &Arc<Cluster>, plan: &Plan) -> Result<Self> {
        let entries = if cluster.fidelity() == Fidelity::RealPods { &[][..] } else { &plan.file.scenario.controllers };
        let mut controllers = ControllerSet::default();
        for (index, entry) in entries.iter().enumerate() {
            match &entry.run {
                Some(program) => {
                    controllers.hosted.push(HostedController::new(cluster, entry, program, &plan.dir, index + 1)?)
                }
                None => controllers.declared.push(DeclaredController::new(cluster, entry, &plan.dir)?),
            }
        }
        let controllers = Arc::new(Mutex::new(controllers));
        let shared = controllers.clone();
        let worker_cluster = cluster.clone();
        let pass = move || shared.lock().unwrap().pass(&worker_cluster).map(drop);
        let worker =
            (!entries.is_empty()).then(|| Worker::on_change("the scenario's controllers", cluster.mirror(), pass));
        Ok(Self {
            worker,
            controllers,
            quiet_period: QuietPeriod::new(cluster.clock(), cluster.is_kind().then(|| cluster.mirror())).into(),
            cluster: cluster.clone(),
        })
    }

    /// Waits until each controller has acted on the cluster as it is now. Returns whether any has changed something
    /// since the last call.
    pub fn settle(&self) -> Result<bool> {
        let await_quiet = || self.quiet_period.lock().unwrap().await_in(self.cluster.mirror());
        let Some(worker) = &self.worker else {
            return Ok(self.cluster.fidelity() == Fidelity::RealPods && await_quiet()?);
        };
        worker.ensure_running()?;
        let mut controllers = self.controllers.lock().unwrap();
        for _ in 0..PASSES {
            self.cluster.mirror().barrier()?;
            controllers.declared.iter_mut().for_each(DeclaredController::forget_attempts);
            if !controllers.pass(&self.cluster)? {
                break;
            }
        }
        let mut any_real = false;
        for hosted in &controllers.hosted {
            any_real |= hosted.await_listening(&self.cluster)?;
        }
        drop(controllers);
        let has_real_changes = any_real && await_quiet()?;
        worker.ensure_running()?;
        Ok(std::mem::take(&mut self.controllers.lock().unwrap().changed) || has_real_changes)
    }

    /// Describes each controller for the report.
    pub fn simulated(&self) -> Vec<Simulated> {
        let controllers = self.controllers.lock().unwrap();
        controllers
            .declared
            .iter()
            .map(DeclaredController::simulated)
            .chain(controllers.hosted.iter().map(HostedController::simulated))
            .collect()
    }

    /// Says why the trial did not test what the scenario states, such as a controller whose workload never had a ready
    /// pod.
    pub fn shortcomings(&self) -> Vec<String> {
        let controllers = self.controllers.lock().unwrap();
        let declared = controllers.declared.iter().flat_map(DeclaredController::shortcomings);
        declared.chain(controllers.hosted.iter().flat_map(HostedController::shortcomings)).collect()
    }
}
