use std::sync::{Arc, Mutex};

use anyhow::Result;
use driftsim_core::{
    plan::Plan,
    recording::{Fidelity, Simulated},
};

use super::{declared::Declared, hosted::Hosted, quiet_period::QuietPeriod};
use crate::{Cluster, Worker};

/// One behaviour can give another work, and two can undo each other for ever.
const PASSES: usize = 5;

/// The scenario's controllers, at work in the background until dropped. Where pods run, those are the controllers.
pub struct Controllers {
    worker: Option<Worker>,
    members: Arc<Mutex<Members>>,
    quiet_period: Mutex<QuietPeriod>,
    cluster: Arc<Cluster>,
}

#[derive(Default)]
struct Members {
    declared: Vec<Declared>,
    hosted: Vec<Hosted>,
    changed: bool,
}

impl Members {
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
        let mut members = Members::default();
        for (index, entry) in entries.iter().enumerate() {
            match &entry.run {
                Some(program) => members.hosted.push(Hosted::new(cluster, entry, program, &plan.dir, index + 1)?),
                None => members.declared.push(Declared::new(cluster, entry, &plan.dir)?),
            }
        }
        let members = Arc::new(Mutex::new(members));
        let shared = members.clone();
        let place = cluster.clone();
        let pass = move || shared.lock().unwrap().pass(&place).map(drop);
        let worker =
            (!entries.is_empty()).then(|| Worker::on_change("the scenario's controllers", cluster.mirror(), pass));
        Ok(Self { worker, members, quiet_period: Mutex::default(), cluster: cluster.clone() })
    }

    /// Waits until each has acted on the cluster as it is now. True if any changed something since the last call.
    pub fn settle(&self) -> Result<bool> {
        let await_quiet = || self.quiet_period.lock().unwrap().await_in(self.cluster.mirror());
        let Some(worker) = &self.worker else {
            return Ok(self.cluster.fidelity() == Fidelity::RealPods && await_quiet()?);
        };
        worker.ensure_running()?;
        let mut members = self.members.lock().unwrap();
        for _ in 0..PASSES {
            self.cluster.mirror().barrier()?;
            members.declared.iter_mut().for_each(Declared::forget_attempts);
            if !members.pass(&self.cluster)? {
                break;
            }
        }
        let mut any_real = false;
        for hosted in &members.hosted {
            any_real |= hosted.await_listening(&self.cluster)?;
        }
        drop(members);
        let stirred = any_real && await_quiet()?;
        worker.ensure_running()?;
        Ok(std::mem::take(&mut self.members.lock().unwrap().changed) || stirred)
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        let members = self.members.lock().unwrap();
        members.declared.iter().map(Declared::simulated).chain(members.hosted.iter().map(Hosted::simulated)).collect()
    }

    /// Why the trial did not test what the scenario says, such as a controller whose workload never had a ready pod.
    pub fn shortcomings(&self) -> Vec<String> {
        let members = self.members.lock().unwrap();
        let declared = members.declared.iter().flat_map(Declared::shortcomings);
        declared.chain(members.hosted.iter().flat_map(Hosted::shortcomings)).collect()
    }
}
