//! The thread that stands for the operator's process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_cluster::{Stop, Worker};
use driftsim_core::recording::Actor;
use driftsim_host::process::pause;

use super::{commands::HelmCommands, pass::OperatorPass, schedule::PassSchedule};
use crate::helm_operator::{
    log::OperatorLog,
    setup::{OperatorHost, WatchEntry},
};

/// The pause between two looks at the schedule.
const TICK: Duration = Duration::from_millis(20);

/// A running model of the operator. Dropping it kills the helm command in progress.
pub struct OperatorModel {
    worker: Worker,
    /// Once this is set, no further pass starts.
    draining: Arc<Stop>,
}

impl OperatorModel {
    pub fn start(host: &OperatorHost, watch: &WatchEntry, log: &OperatorLog) -> Result<Self> {
        log.record("Starting the model of helm-operator", None)?;
        let draining = Arc::<Stop>::default();
        let host = host.clone();
        let watch = watch.clone();
        let log = log.clone();
        let drain = draining.clone();
        let worker = Worker::spawn("the model of helm-operator", move |stop| serve(&host, &watch, &log, stop, &drain));
        Ok(Self { worker, draining })
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.worker.ensure_running()
    }

    /// Stops the model, and gives the pass in progress `limit` to finish.
    pub fn stop(self, limit: Duration) {
        self.draining.set();
        let started = Instant::now();
        while !self.worker.has_ended() && started.elapsed() < limit && pause(TICK / 4).is_ok() {}
    }
}

/// Makes each pass that is due, until the model is stopped or drained.
fn serve(host: &OperatorHost, watch: &WatchEntry, log: &OperatorLog, stop: &Stop, draining: &Stop) -> Result<()> {
    let helm = HelmCommands { helm: &host.helm, watch, stop };
    let mut schedule = PassSchedule::new(watch);
    while !stop.is_set() && !draining.is_set() {
        if schedule.is_due(host.cluster.mirror())
            && let Some(resource) = host.cluster.api(Actor::Engine).get(&watch.resource)?
        {
            schedule.after(&resource, OperatorPass::new(host, log, &helm, &resource).run()?);
        }
        pause(TICK)?;
    }
    Ok(())
}
