//! The clusters that `--keep` holds on to after their trials.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use driftsim_cluster::{Cluster, controllers::Controllers};
use driftsim_core::{
    plan::Plan,
    recording::{Actor, StepKind},
};

/// How many clusters one run keeps. Each takes about 400 MB.
const MOST: usize = 4;

static KEPT: Mutex<Vec<Kept>> = Mutex::new(Vec::new());

/// A cluster that outlives its trial. The engine has stopped, so the objects stay as the last step left them.
pub struct Kept {
    /// The name of the trial that ran on it.
    pub trial: String,
    _controllers: Controllers,
    cluster: Arc<Cluster>,
}

impl Kept {
    pub fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig(Actor::User)
    }
}

/// How many steps run under `--keep`: all but the closing uninstalls, unless the scenario expects a finding that they may bring.
pub(super) fn steps_to_run(plan: &Plan) -> usize {
    let expected = &plan.file.scenario.expect;
    let needed = |name: &String| expected.iter().any(|entry| entry.step.as_ref().is_none_or(|step| step == name));
    plan.steps
        .iter()
        .rposition(|step| step.kind != StepKind::Uninstall || needed(&step.name))
        .map_or(0, |last| last + 1)
}

/// Keeps a cluster and its controllers running. The error says why not, as a remark for the report.
pub(super) fn hold(trial: String, cluster: &Arc<Cluster>, controllers: Controllers) -> Result<(), String> {
    let mut kept = KEPT.lock().unwrap();
    if kept.len() >= MOST {
        return Err(format!("This cluster was not kept: one run keeps at most {MOST}."));
    }
    kept.push(Kept { trial, _controllers: controllers, cluster: cluster.clone() });
    Ok(())
}

/// Whether the cluster is among those that are kept.
pub(super) fn holds(cluster: &Arc<Cluster>) -> bool {
    KEPT.lock().unwrap().iter().any(|kept| Arc::ptr_eq(&kept.cluster, cluster))
}

/// Hands over all kept clusters. Dropping one removes its cluster.
pub fn take() -> Vec<Kept> {
    std::mem::take(&mut KEPT.lock().unwrap())
}
